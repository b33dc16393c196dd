/* Functions that loop for ever under unusual or broken call-frame rules. Each takes the address of
 * an unreadable page, which lies just above the stack. */
    .text
.macro FUNCTION name
    .globl \name
    .type \name, @function
\name:
.endm

.macro SPIN_AND_END name
1:  jmp 1b
    .size \name, . - \name
.endm

/* A function with rules; `code` sets up its frame. */
.macro WITH_RULES name, code:vararg
    FUNCTION \name
    .cfi_startproc
    .irp line, \code
        \line
    .endr
    SPIN_AND_END \name
    .cfi_endproc
.endm

/* Calls its second argument from a frame that only the frame pointer finds. */
FUNCTION frame_by_fp
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    call *%rsi
    .cfi_endproc
    .size frame_by_fp, . - frame_by_fp

/* The same with a register that BPF does not follow, as the dynamic loader's resolver has it. */
FUNCTION frame_by_rbx
    .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-64, %rsp
    call *%rsi
    .cfi_endproc
    .size frame_by_rbx, . - frame_by_rbx

/* These are sound. */
WITH_RULES saves_rbx, "push %rbx", ".cfi_def_cfa_offset 16", ".cfi_offset %rbx, -16", "xor %ebx, %ebx"
WITH_RULES fp_in_register, "mov %rbp, %r8", ".cfi_register %rbp, %r8", "xor %ebp, %ebp"
WITH_RULES cfa_in_register, "mov %rsp, %r11", ".cfi_def_cfa_register %r11", "and $-256, %rsp"
/* CFA = *(rsp + r9 * 8) + 8, as in OpenSSL's bn_mul_mont. */
WITH_RULES cfa_by_expression, "mov %rsp, %rax", "sub $64, %rsp", "mov $3, %r9", \
    "mov %rax, (%rsp, %r9, 8)", ".cfi_escape 0x0f, 10, 0x77, 0, 0x79, 0, 0x38, 0x1e, 0x22, 6, 0x23, 8"

/* These fail, for the reason that each is named after. */
WITH_RULES mapping_not_found, "movq $0x1234, (%rsp)"
WITH_RULES null_unwind_table, "xor %ebp, %ebp", ".cfi_escape 0x0b"
WITH_RULES unsupported_fp_action, "xor %ebp, %ebp", ".cfi_undefined %rbp"
WITH_RULES unsupported_cfa, "nop", ".cfi_escape 0x0f, 1, 0x97"
WITH_RULES previous_rsp_zero, "xor %r12d, %r12d", ".cfi_def_cfa %r12, 0"
WITH_RULES previous_rip_zero, "nop", ".cfi_def_cfa %rdi, 64"
WITH_RULES previous_rbp_zero, "nop", ".cfi_offset %rbp, 2048"
WITH_RULES no_progress, "lea -64(%rsp), %r12", ".cfi_def_cfa %r12, 0"

/* As previous_rbp_zero, with a frame so large that BPF restarts in its caller. */
WITH_RULES far_rbp, "sub $300000, %rsp", ".cfi_adjust_cfa_offset 300000", ".cfi_offset %rbp, 2048"

FUNCTION internal_error
    .cfi_startproc
    xor %ebp, %ebp
    .rept 100
        .cfi_remember_state
    .endr
    SPIN_AND_END internal_error
    .cfi_endproc

/* From here on there are no rules, over too long a stretch to be taken for stubs. */
    .fill 1024, 1, 0xcc

FUNCTION table_not_found
    xor %ebp, %ebp
    SPIN_AND_END table_not_found

FUNCTION rbp_failed
    mov %rdi, %rbp
    SPIN_AND_END rbp_failed

FUNCTION ra_failed
    lea -8(%rdi), %rbp
    SPIN_AND_END ra_failed

FUNCTION jumps_by_register
    lea 1f(%rip), %rdx
1:  jmp *%rdx
    .size jumps_by_register, . - jumps_by_register

FUNCTION keeps_frame_pointer
    push %rbp
    mov %rsp, %rbp
    SPIN_AND_END keeps_frame_pointer

    .section .note.GNU-stack, "", @progbits

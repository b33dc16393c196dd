/* A whole program with no rules and no frame pointer, for 32 or 64 bits. */
    .globl _start
_start:
    xor %ebp, %ebp
    call spin
    .type spin, @function
spin:
    jmp spin
    .size spin, . - spin

    .section .note.GNU-stack, "", @progbits

/* Splits an x86-64 instruction into its fields. It knows the length of all that user code runs. */
#pragma once

#include "aggregate/binary/cursor.h"

enum { X86_NO_REGISTER = -1, X86_RIP = -2 };

/* Registers are numbered as in instructions. */
struct x86_instruction {
    unsigned map; /* 0 for the one-byte opcodes; 1 after 0F; and so on */
    uint8_t opcode;
    bool is_vector, is_wide; /* VEX or EVEX; REX.W */
    int in_opcode;           /* the register that the opcode's low bits name */
    int reg;                 /* a register, or more of the opcode */
    int rm;                  /* X86_NO_REGISTER if the operand is in memory, */
    int base;                /* at this plus `displacement`; X86_NO_REGISTER if it is indexed */
    int64_t displacement, immediate;
};

/* Moves `code` past it. False if it is invalid, privileged or a trap. */
bool x86_decode(struct cursor *code, struct x86_instruction *instruction);

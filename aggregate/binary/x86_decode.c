#include "aggregate/binary/x86_decode.h"

/* What follows each opcode: nothing (-); a ModRM operand (m); a constant of one byte (b), of the
 * operand's size up to four (z) or eight (v), of four (d) or of eight (q); or ModRM and then b or z
 * (B, Z). `p` marks a prefix, and `.` what is refused. */
/* clang-format off */
static const char one_byte_forms[] =
    "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbzp.mmmmbzp." "mmmmbzp.mmmmbzp."
    "................" "----------------" "...mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZ.Bmmmmmmmmmmmm" "----------.-----" "qqqq----bz------" "bbbbbbbbvvvvvvvv"
    "BB.-..BZ.-......" "mmmm...-mmmmmmmm" "bbbb....dd.b...." "p.pp.-mm--..--mm";
static const char two_byte_forms[] =
    "mm...-.......m.." "mmmmmmmmmmmmmmmm" "........mmmmmmmm" ".-.............."
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm-mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "..-mBm.....mBmmm" "mmmmmmmmm.Bmmmmm"
    "mmBmBBBm--------" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmm.";
/* clang-format on */

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

static void read_operands(struct cursor *code, unsigned rex, struct x86_instruction *instruction)
{
    unsigned modrm = cursor_byte(code);
    unsigned mode = modrm >> 6;
    unsigned low = modrm & 7;
    bool is_indexed = false;
    instruction->reg = (int)((modrm >> 3 & 7) | (rex & REX_R) << 1);
    if (mode == 3) {
        instruction->rm = (int)(low | (rex & REX_B) << 3);
        return;
    }
    if (low == 4) {
        unsigned sib = cursor_byte(code);
        low = sib & 7;
        is_indexed = (sib >> 3 & 7) != 4 || rex & REX_X || (!mode && low == 5);
    }
    if (mode || low == 5)
        instruction->displacement = cursor_signed(code, mode == 1 ? 1 : 4);
    if (!is_indexed)
        instruction->base = !mode && low == 5 ? X86_RIP : (int)(low | (rex & REX_B) << 3);
}

/* Reads on from the byte after the prefixes. */
static void read_opcode(struct cursor *code, uint8_t first, struct x86_instruction *instruction)
{
    instruction->opcode = first;
    instruction->is_vector = first == 0xc4 || first == 0xc5 || first == 0x62;
    if (instruction->is_vector) {
        unsigned map = cursor_byte(code) & 7U;
        instruction->map = first == 0xc5 ? 1 : map;
        if (first != 0xc5)
            cursor_take(code, first == 0x62 ? 2 : 1);
        instruction->opcode = cursor_byte(code);
    } else if (first == 0x0f) {
        uint8_t second = cursor_byte(code);
        bool is_longer = second == 0x38 || second == 0x3a;
        instruction->map = is_longer ? 2U + (second == 0x3a) : 1;
        instruction->opcode = is_longer ? cursor_byte(code) : second;
    }
}

static int form_of(const struct x86_instruction *instruction)
{
    if (instruction->map > 1)
        return instruction->map == 3 ? 'B' : 'm';
    return (instruction->map ? two_byte_forms : one_byte_forms)[instruction->opcode];
}

static size_t constant_bytes(const struct x86_instruction *instruction, size_t word)
{
    bool is_test =
        !instruction->map && (instruction->opcode | 1) == 0xf7 && instruction->reg % 8 < 2;
    if (is_test)
        return instruction->opcode & 1 ? word : 1;
    switch (form_of(instruction)) {
        /* clang-format off */
    case 'b': case 'B': return 1;
    case 'z': case 'Z': return word;
    case 'v': return instruction->is_wide ? 8 : word;
    case 'd': return 4;
    case 'q': return 8;
    default: return 0;
        /* clang-format on */
    }
}

bool x86_decode(struct cursor *code, struct x86_instruction *instruction)
{
    bool is_short = false;
    uint8_t byte = cursor_byte(code);
    for (; one_byte_forms[byte] == 'p'; byte = cursor_byte(code))
        is_short |= byte == 0x66;
    unsigned rex = (byte & 0xf0) == 0x40 ? byte : 0;
    *instruction = (struct x86_instruction){
        .is_wide = rex & REX_W, .rm = X86_NO_REGISTER, .base = X86_NO_REGISTER};
    read_opcode(code, rex ? cursor_byte(code) : byte, instruction);
    instruction->in_opcode = (int)((instruction->opcode & 7U) | (rex & REX_B) << 3);

    int form = form_of(instruction);
    if (form == 'm' || form == 'B' || form == 'Z')
        read_operands(code, rex, instruction);
    size_t size = constant_bytes(instruction, is_short && !instruction->is_wide ? 2 : 4);
    if (size)
        instruction->immediate = cursor_signed(code, size);
    return form != '.' && form != 'p' && !code->failed;
}

/* Gives the code of a Python frame an ID, and sends its names and line table on first sight. */
#pragma once

#include "bpf/python_text.bpf.h"

#define PYTHON_MAX_CELLS 32
#define PYTHON_TYPE_SUBCLASS_FLAG (1UL << 31)

/* An argument that a nested function uses is moved to a cell, and its own slot is emptied. */
__noinline int find_first_argument_in_cell(void)
{
    struct python_scratch *python = this_python();
    if (!python)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    uint64_t arguments = code_field(python, layout->code_cell_arguments);
    uint64_t cells = python->frame + layout->frame_locals +
                     8ULL * (uint32_t)code_field(python, layout->code_local_count);
    uint64_t count = 0;
    if (!arguments)
        return 1;
    if (!read_word(code_field(python, layout->code_cell_names) + PYTHON_TUPLE_SIZE, &count))
        return 0;
    FOR_BOUNDED (i, PYTHON_MAX_CELLS, count) {
        uint64_t word = 0;
        if (!read_word(arguments + 8 * i, &word))
            return 0;
        if (!word)
            return read_word(cells + 8 * i, &word) &&
                   (!word || read_word(word + PYTHON_CELL_VALUE, &python->first_argument));
    }
    return 1;
}

/* Before 3.11 code does not know its class, so that of `self` or `cls` stands in. Sets class_name,
 * mixes it into the hash, and returns an enum python_error. */
__noinline int find_class(void)
{
    enum { SELF = 0x666c6573, CLS = 0x736c63 };
    struct python_scratch *python = this_python();
    if (!python)
        return PYTHON_GENERIC;
    const struct python_layout *layout = &python->target.layout;
    uint64_t object = 0;
    uint32_t name = 0;
    if (!(uint32_t)code_field(python, layout->code_argument_count))
        return PYTHON_OK;
    if (!read_word(code_field(python, layout->code_local_names) + PYTHON_TUPLE_ITEMS, &object) ||
        !locate_text(python, object, 8))
        return PYTHON_FIRST_ARG;
    if (python->text.width != 1 || python->text.bytes - 3 > 1)
        return PYTHON_OK;
    if (!unwind_read(NULL, python->text.address, &name, sizeof name))
        return PYTHON_FIRST_ARG;
    if (name != SELF && name != CLS)
        return PYTHON_OK;

    if (!read_word(python->frame + layout->frame_locals, &python->first_argument) ||
        (!python->first_argument && !find_first_argument_in_cell()))
        return PYTHON_CLASS_NAME;
    object = python->first_argument;
    uint64_t type = 0;
    uint64_t flags = 0;
    if (!object)
        return PYTHON_OK;
    if (!read_word(object + layout->object_type, &type) ||
        (name == CLS && !read_word(type + PYTHON_TYPE_FLAGS, &flags)) ||
        !read_word((flags & PYTHON_TYPE_SUBCLASS_FLAG ? object : type) + PYTHON_TYPE_NAME, &object))
        return PYTHON_CLASS_NAME;
    uint8_t *text = python->record.data;
    long length = bpf_probe_read_user_str(text, PYTHON_MAX_CLASS_BYTES, (void *)object);
    if (length <= 0)
        return PYTHON_CLASS_NAME;
    python->class_name = object;
    python->hash = hash_bytes(python->hash, text, (uint64_t)length);
    return PYTHON_OK;
}

/* A freed code object's address, and those of its strings, are soon used again. From 3.12 each has
 * a serial number; before that, only the contents tell. Returns an enum python_error. */
static __always_inline int hash_code(struct python_scratch *python)
{
    const struct python_layout *layout = &python->target.layout;
    uint64_t name = code_field(python, layout->code_name);
    uint64_t file = code_field(python, layout->code_file);
    uint64_t lines = code_field(python, layout->code_lines);
    uint32_t serial = layout->code_serial ? code_field(python, layout->code_serial) : 0;
    uint64_t hash = hash_mix(hash_mix(hash_mix(python->hash, name), file), lines);
    hash = hash_mix(hash,
                    (uint64_t)serial << 32 | (uint32_t)code_field(python, layout->code_first_line));
    python->hash = hash;
    if (serial)
        return PYTHON_OK;

    /* Code of the same name may differ in its lines. In 3.11 it states its own size. Before, the
     * table's size and first bytes tell: every bytes object is allocated at least that long. */
    if (layout->code_bytecode) {
        python->hash = hash_mix(hash, code_field(python, layout->bytes_size));
    } else {
        uint64_t words[4];
        unwind_read(NULL, lines + layout->bytes_size, words, sizeof words);
        python->hash = hash_mix(hash_mix(hash_mix(hash, words[0]), words[2]), words[3]);
    }
    if (!hash_text(python, file))
        return PYTHON_FILE_NAME;
    return hash_text(python, name) ? PYTHON_OK : PYTHON_NAME;
}

/* Appends the located text to the record. `start_limit` and `limit` are constants. */
static __always_inline bool append_text(struct python_scratch *python, uint64_t start,
                                        uint64_t start_limit, uint64_t limit)
{
    return index_below(&start, start_limit + 1) &&
           read_at_most(python->record.data + start, python->text.bytes, limit,
                        python->text.address);
}

/* Returns an enum python_error. */
__noinline int send_code(uint32_t pid)
{
    enum { NAME = PYTHON_MAX_NAME_BYTES, FILE = PYTHON_MAX_FILE_BYTES };
    enum { CLASS = PYTHON_MAX_CLASS_BYTES, LINES = PYTHON_MAX_LINES_BYTES };
    struct python_scratch *python = this_python();
    if (!python)
        return PYTHON_GENERIC;
    const struct python_layout *layout = &python->target.layout;
    struct python_code_record *record = &python->record;
    struct python_text *text = &python->text;
    record->header = (struct record_header){RECORD_RUNTIME + RUNTIME_CPYTHON, 0};
    record->code_id = python->hash;
    record->pid = pid;
    record->minor = layout->minor;
    record->first_line = (int32_t)code_field(python, layout->code_first_line);

    if (!locate_text(python, code_field(python, layout->code_name), NAME) ||
        !append_text(python, 0, 0, NAME))
        return PYTHON_NAME;
    record->name_width = text->width;
    uint64_t size = record->name_bytes = text->bytes;

    if (!locate_text(python, code_field(python, layout->code_file), FILE) ||
        !append_text(python, size, NAME, FILE))
        return PYTHON_FILE_NAME;
    record->file_width = text->width;
    size += record->file_bytes = text->bytes;

    long length = 0;
    if (python->class_name && index_below(&size, NAME + FILE + 1))
        length = bpf_probe_read_user_str(record->data + size, CLASS, (void *)python->class_name);
    size += record->class_bytes = length > 0 ? length - 1 : 0;

    /* Without its table, or beyond what is sent of it, code still has a name. */
    uint64_t lines = code_field(python, layout->code_lines);
    read_word(lines + layout->bytes_size, &text->bytes);
    text->bytes = lesser(text->bytes, LINES);
    text->address = lines + layout->bytes_data;
    record->lines_bytes = append_text(python, size, NAME + FILE + CLASS, LINES) ? text->bytes : 0;
    size += record->lines_bytes;

    if (!index_below(&size, PYTHON_MAX_DATA_BYTES + 1) ||
        bpf_ringbuf_output(&ring, record, sizeof *record + size, BPF_RB_NO_WAKEUP))
        return PYTHON_SYMBOL;
    python_shared.sent[record->code_id % PYTHON_SENT_SLOTS] = record->code_id;
    return PYTHON_OK;
}

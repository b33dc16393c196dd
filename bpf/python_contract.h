/* What the CPython walker and user space exchange. */
#pragma once

#include "bpf/contract.h"

/* The first twelve are the names that Pyroscope's eBPF profiler uses. */
#define PYTHON_ERRORS(X)                                                                           \
    X(GENERIC, generic)                                                                            \
    X(TLSBASE, tlsbase)                                                                            \
    X(THREAD_STATE, thread_state)                                                                  \
    X(THREAD_STATE_NULL, thread_state_null)                                                        \
    X(TOP_FRAME, top_frame)                                                                        \
    X(FRAME_CODE, frame_code)                                                                      \
    X(FRAME_PREV, frame_prev)                                                                      \
    X(SYMBOL, symbol)                                                                              \
    X(FIRST_ARG, first_arg)                                                                        \
    X(CLASS_NAME, class_name)                                                                      \
    X(FILE_NAME, file_name)                                                                        \
    X(NAME, name)                                                                                  \
    X(NOT_ATTACHED, not_attached)                                                                  \
    X(UNSUPPORTED_VERSION, unsupported_version)

enum python_error {
    PYTHON_OK,
#define X(constant, name) PYTHON_##constant,
    PYTHON_ERRORS(X)
#undef X
        PYTHON_ERROR_COUNT
};

/* Offsets in CPython's structures, each named after its structure. 0 marks what a version lacks,
 * where that can be. A test checks every one against each version's headers. */
#define PYTHON_LAYOUT(X)                                                                           \
    X(minor)                                                                                       \
    X(runtime_interpreters)                                                                        \
    X(interpreter_next)                                                                            \
    X(interpreter_threads)                                                                         \
    X(thread_next)                                                                                 \
    X(thread_interpreter)                                                                          \
    X(thread_id)                                                                                   \
    X(thread_frame)  /* 0 if the frame is in the cframe */                                         \
    X(thread_cframe) /* 3.10 to 3.12: a chain on the C stack, one for each run of the loop */      \
    X(cframe_frame)                                                                                \
    X(cframe_previous)                                                                             \
    X(frame_previous)                                                                              \
    X(frame_code)                                                                                  \
    X(frame_instruction) /* an index before 3.11, then a pointer */                                \
    X(frame_entry)       /* is_entry in 3.11, then owner */                                        \
    X(frame_copy)        /* which thread's copy of the bytecode it runs */                         \
    X(frame_locals)                                                                                \
    X(object_type)                                                                                 \
    X(code_name) /* the qualified one, from 3.11 */                                                \
    X(code_file)                                                                                   \
    X(code_lines)                                                                                  \
    X(code_first_line)                                                                             \
    X(code_serial) /* co_version */                                                                \
    X(code_bytecode)                                                                               \
    X(code_copies)                                                                                 \
    X(code_argument_count)                                                                         \
    X(code_local_count)                                                                            \
    X(code_local_names)                                                                            \
    X(code_cell_names)                                                                             \
    X(code_cell_arguments)                                                                         \
    X(bytes_size)                                                                                  \
    X(bytes_data)                                                                                  \
    X(text_length) /* the hash and the state follow */                                             \
    X(text_kind_shift)                                                                             \
    X(text_ascii_data)                                                                             \
    X(text_compact_data) /* also where a string that is not compact points to its data */

struct python_layout {
#define X(name) uint16_t name;
    PYTHON_LAYOUT(X)
#undef X
};

/* The same in every version that needs them. */
enum {
    PYTHON_TUPLE_SIZE = 16,
    PYTHON_TUPLE_ITEMS = 24,
    PYTHON_TYPE_NAME = 24,
    PYTHON_TYPE_FLAGS = 168,
    PYTHON_CELL_VALUE = 16,
    PYTHON_COPIES_ENTRIES = 8,
    PYTHON_OWNER_C_STACK = 3, /* and above */
};

#define PYTHON_OBJECT_BYTES                                                                        \
    256 /* the fields that we read of a frame or a code object lie within                          \
         */

/* The value of the `interpreters` map, whose key is program_key(). */
struct python_interpreter {
    uint64_t runtime_address, code_type_address;
    struct python_layout layout;
    uint32_t frame_bytes, code_bytes;
};

/* A sample's runtime words are these, leaf first. If `code_id` is 0, the frames before this one
 * were run by the C frame that holds the address in `position`. */
struct python_frame {
    uint64_t code_id;
    uint64_t position; /* a byte offset in the bytecode; negative before the first instruction */
};

#define PYTHON_MAX_NAME_BYTES 512
#define PYTHON_MAX_FILE_BYTES 1024
#define PYTHON_MAX_CLASS_BYTES 128
#define PYTHON_MAX_LINES_BYTES 16384

/* Sent before the first sample that has this code, so that even a script that has exited has names.
 * BPF remembers the IDs that it has sent, until user space forgets one and clears its slot. */
#define PYTHON_SENT_SLOTS 16384

struct python_code_record {
    struct record_header header;
    uint64_t code_id;
    uint32_t pid;
    int32_t first_line;
    uint16_t name_bytes, file_bytes, class_bytes, lines_bytes;
    uint8_t name_width, file_width; /* of a character */
    uint8_t minor;
    uint8_t padding[5];
    uint8_t data[]; /* the four, in that order */
};

struct python_shared {
    uint64_t sent[PYTHON_SENT_SLOTS];
};

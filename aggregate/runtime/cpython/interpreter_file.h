/* Recognises CPython by what it exports, whatever its file is called, and works out its layout from
 * the file alone: from _Py_DebugOffsets since 3.13, and from a table before that. */
#pragma once

#include "aggregate/runtime/runtime.h"

struct interpreter_file {
    struct runtime_file base;
    bool is_supported;
    struct python_layout layout;
    struct elf_extent loops[2]; /* before 3.10: _PyEval_EvalFrameDefault, and its cold part */
};

/* NULL if the file holds no CPython. The caller frees it. Reads. */
struct interpreter_file *interpreter_file_read(const struct elf_file *file);

static inline const struct interpreter_file *region_interpreter(const struct code_region *region)
{
    const struct runtime_file *file = region ? region_runtime_file(region) : NULL;
    return file && file->runtime == RUNTIME_CPYTHON ? (const struct interpreter_file *)file : NULL;
}

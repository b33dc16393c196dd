/* Prints the offsets that the exporter needs, according to one version's own headers. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION

#if MINOR == 7
#include <internal/pystate.h>
#elif MINOR == 8
#include <internal/pycore_pystate.h>
#else
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) printf(#name " %d\n", (int)(value))
#define OFFSET(name, type, member) VALUE(name, offsetof(type, member))

static void print_threads(void)
{
    OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
    OFFSET(interpreter_next, PyInterpreterState, next);
    OFFSET(thread_next, PyThreadState, next);
    OFFSET(thread_interpreter, PyThreadState, interp);
    OFFSET(thread_id, PyThreadState, thread_id);
#if MINOR <= 10
    OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
    OFFSET(thread_frame, PyThreadState, frame);
#else
    OFFSET(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if MINOR == 10
    OFFSET(thread_cframe, PyThreadState, cframe);
    OFFSET(cframe_previous, CFrame, previous);
#elif MINOR == 11 || MINOR == 12
    OFFSET(thread_cframe, PyThreadState, cframe);
    OFFSET(cframe_frame, _PyCFrame, current_frame);
    OFFSET(cframe_previous, _PyCFrame, previous);
#elif MINOR >= 13
    OFFSET(thread_frame, PyThreadState, current_frame);
#endif
}

static void print_frames(void)
{
#if MINOR <= 10
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
    OFFSET(frame_locals, PyFrameObject, f_localsplus);
#else
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
#endif
#if MINOR == 11 || MINOR == 12
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif MINOR >= 13
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR == 11
    OFFSET(frame_entry, _PyInterpreterFrame, is_entry);
#elif MINOR >= 12
    OFFSET(frame_entry, _PyInterpreterFrame, owner);
    VALUE(owner_c_stack, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#if MINOR >= 14 && defined Py_GIL_DISABLED
    OFFSET(frame_copy, _PyInterpreterFrame, tlbc_index);
    OFFSET(code_copies, PyCodeObject, co_tlbc);
    OFFSET(copies_entries, _PyCodeArray, entries);
#endif
}

static void print_code(void)
{
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR <= 9
    OFFSET(code_lines, PyCodeObject, co_lnotab);
#else
    OFFSET(code_lines, PyCodeObject, co_linetable);
#endif
#if MINOR <= 10
    OFFSET(code_name, PyCodeObject, co_name);
    OFFSET(code_argument_count, PyCodeObject, co_argcount);
    OFFSET(code_local_count, PyCodeObject, co_nlocals);
    OFFSET(code_local_names, PyCodeObject, co_varnames);
    OFFSET(code_cell_names, PyCodeObject, co_cellvars);
    OFFSET(code_cell_arguments, PyCodeObject, co_cell2arg);
    OFFSET(tuple_size, PyVarObject, ob_size);
    OFFSET(tuple_items, PyTupleObject, ob_item);
    OFFSET(type_name, PyTypeObject, tp_name);
    OFFSET(type_flags, PyTypeObject, tp_flags);
    OFFSET(cell_value, PyCellObject, ob_ref);
#else
    OFFSET(code_name, PyCodeObject, co_qualname);
    OFFSET(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
#if MINOR >= 12
    OFFSET(code_serial, PyCodeObject, co_version);
#endif
}

static void print_objects(void)
{
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(bytes_size, PyVarObject, ob_size);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(text_length, PyASCIIObject, length);
    VALUE(text_ascii_data, sizeof(PyASCIIObject));
    VALUE(text_compact_data, sizeof(PyCompactUnicodeObject));
    _Static_assert(offsetof(PyUnicodeObject, data) == sizeof(PyCompactUnicodeObject), "");

    PyASCIIObject text;
    memset(&text, 0, sizeof text);
    text.state.kind = text.state.compact = text.state.ascii = 1;
    unsigned state = 0;
    memcpy(&state, (char *)&text.length + 16, sizeof state);
    VALUE(text_kind_shift,
          state >> __builtin_ctz(state) == (1 | 8 | 16) ? __builtin_ctz(state) : -1);
}

int main(void)
{
    VALUE(minor, MINOR);
    print_threads();
    print_frames();
    print_code();
    print_objects();
    return 0;
}

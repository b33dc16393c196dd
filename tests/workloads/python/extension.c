/* An extension module that calls back into Python, or loops with the GIL released. */
#include <Python.h>

#include "../workload.h"

FRAME static PyObject *call_back(PyObject *module, PyObject *callable)
{
    (void)module;
    return PyObject_CallObject(callable, NULL);
}

FRAME static PyObject *spin_without_gil(PyObject *module, PyObject *ms)
{
    (void)module;
    double duration = PyFloat_AsDouble(ms);
    PyThreadState *state = PyEval_SaveThread();
    burn(duration);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_extension(void)
{
    static PyMethodDef methods[] = {{"call_back", call_back, METH_O, NULL},
                                    {"spin_without_gil", spin_without_gil, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "extension", .m_size = -1, .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}

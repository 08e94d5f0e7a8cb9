// Hands a call of the stand-in to entry.py. Every argument in the API is an integer or a pointer.
#include <stdlib.h>

// From Python's stable ABI. The process that loads this is always Python.
int PyGILState_Ensure(void);
void PyGILState_Release(int), PyErr_Print(void), Py_DecRef(void *);
void *PyImport_ImportModule(const char *), *PyBytes_FromStringAndSize(const void *, long);
void *PyObject_CallMethod(void *, const char *, const char *, ...);
long PyLong_AsLong(void *);

static long forward(const char *name, int count, const long *arguments) {
    const int state = PyGILState_Ensure();
    void *entry = PyImport_ImportModule("tests.amd.stand_in.entry");
    void *bytes = entry ? PyBytes_FromStringAndSize(arguments, 8 * count) : NULL;
    void *result = bytes ? PyObject_CallMethod(entry, "call", "sN", name, bytes) : NULL;
    if (!result) {
        PyErr_Print();
        abort();
    }
    const long status = PyLong_AsLong(result);
    Py_DecRef(result);
    Py_DecRef(entry);
    PyGILState_Release(state);
    return status;
}

#include <Python.h>

__managed__ long value;

__global__ void multiply() { value *= 3; }

static PyObject* triple(PyObject*, PyObject* number) {
  value = PyLong_AsLong(number);
  multiply<<<1, 1>>>();
  cudaDeviceSynchronize();
  return PyLong_FromLong(value);
}

static PyMethodDef methods[] = {{"triple", triple, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "triple", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_triple() { return PyModule_Create(&module); }

"""Uses libcuhash from Python, passing arrays both ways through DLPack with no copy.

Usage: python3 dlpack_client.py PATH/libcuhash.so
It runs on NumPy arrays, and on PyTorch's CUDA tensors too where there are both. It uses DLPack 1.0
with libraries that have it, and the unversioned tensor with older ones.
"""
import ctypes as c
import importlib.util
import sys

import numpy

lib = c.CDLL(sys.argv[1])
python = c.pythonapi
python.PyCapsule_GetPointer.restype = c.c_void_p
python.PyCapsule_New.restype = c.py_object
# A capsule keeps only a pointer to its name.
NAME, USED_NAME = b"dltensor", b"used_dltensor"
VERSIONED_NAME, USED_VERSIONED_NAME = b"dltensor_versioned", b"used_dltensor_versioned"
DL_CPU, DL_CUDA = 1, 2


class Array(c.Structure):
    _fields_ = [("data", c.c_void_p), ("dtype", c.c_int), ("device", c.c_int), ("rank", c.c_int),
                ("shape", c.c_int64 * 8), ("owner", c.c_void_p)]

    def __dlpack_device__(self):
        return (DL_CUDA, self.device - 1) if self.device else (DL_CPU, 0)

    def __dlpack__(self, stream=None, max_version=None, **_):
        is_versioned = max_version is not None and max_version[0] >= 1
        export = lib.cuhash_to_dlpack_versioned if is_versioned else lib.cuhash_to_dlpack
        tensor = c.c_void_p()
        call_checked(export, c.byref(self), c.c_ssize_t(stream or 1), c.byref(tensor))
        return python.PyCapsule_New(tensor, VERSIONED_NAME if is_versioned else NAME, None)


class Error(c.Structure):
    _fields_ = [("status", c.c_int), ("message", c.c_char * 1024)]


class WritableAlias:
    """Presents a read-only NumPy array as writable, and keeps it alive."""

    def __init__(self, array):
        self.array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def call_checked(function, *arguments):
    error = Error()
    if function(*arguments, c.byref(error)):
        raise RuntimeError(error.message.decode())


def export_capsule(tensor):
    """The producer is told the context's stream: here the legacy default, which DLPack calls 1."""
    options = {"stream": 1} if tensor.__dlpack_device__()[0] == DL_CUDA else {}
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # the producer predates DLPack 1.0
        # Such a NumPy exports no read-only array. An alias is safe for an operand, which cuhash
        # only reads.
        if isinstance(tensor, numpy.ndarray) and not tensor.flags.writeable:
            tensor = numpy.asarray(WritableAlias(tensor))
        return tensor.__dlpack__(**options)


def borrow_operand(context, tensor):
    capsule = c.py_object(export_capsule(tensor))
    if python.PyCapsule_IsValid(capsule, VERSIONED_NAME):
        borrow = lib.cuhash_from_dlpack_versioned
        name, used_name = VERSIONED_NAME, USED_VERSIONED_NAME
    else:
        borrow, name, used_name = lib.cuhash_from_dlpack, NAME, USED_NAME
    array = Array()
    pointer = c.c_void_p(python.PyCapsule_GetPointer(capsule, name))
    call_checked(borrow, context, pointer, c.byref(array))
    python.PyCapsule_SetName(capsule, used_name)
    return array


def run_query(library, device, keys, queries, get_address):
    context, table, result, hit_keys = c.c_void_p(), c.c_void_p(), Array(), Array()
    call_checked(lib.cuhash_context_new, device, None, c.byref(context))
    coords, query_coords = borrow_operand(context, keys), borrow_operand(context, queries)
    call_checked(lib.cuhash_build, context, c.byref(coords), False, c.byref(table))
    call_checked(lib.cuhash_query, table, c.byref(query_coords), 0, c.byref(result))
    rows = library.from_dlpack(result)
    # The result is passed back as an operand.
    row_operand = borrow_operand(context, rows)
    call_checked(lib.cuhash_gather, context, c.byref(coords), c.byref(row_operand), 0, None,
                 c.byref(hit_keys))
    gathered = library.from_dlpack(hit_keys)
    is_shared = (coords.data == get_address(keys)
                 and result.data == get_address(rows) == row_operand.data)
    for array in (coords, query_coords, result, row_operand, hit_keys):
        lib.cuhash_release(c.byref(array))
    lib.cuhash_table_free(table)
    lib.cuhash_context_free(context)
    print(f"{library.__name__}: rows {rows.tolist()}, {'no copy' if is_shared else 'copied'},",
          f"keys {gathered.tolist()}")


keys = numpy.array([[0, 0, 0], [5, -2, 7], [0, 0, 0], [1, 0, 0]], dtype=numpy.int32)
queries = numpy.array([[1, 0, 0], [9, 9, 9], [0, 0, 0]], dtype=numpy.int32)
keys.flags.writeable = False
run_query(numpy, 0, keys, queries, lambda array: array.ctypes.data)

gpu = lib.cuhash_gpu_device(0)
if gpu and importlib.util.find_spec("torch"):
    import torch

    run_query(torch, gpu, torch.tensor(keys).cuda(gpu - 1), torch.tensor(queries).cuda(gpu - 1),
              torch.Tensor.data_ptr)

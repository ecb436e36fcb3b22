"""Times a prepared five-tensor contraction against a compiled opt_einsum expression.

usage: prepared.py build/libtnc.so

Both are called from Python, so tnc's time includes the overhead of a ctypes call.
"""

import ctypes
import sys
import timeit
from ctypes import POINTER, byref, c_bool, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
import opt_einsum

EXPRESSION = "abc,cde,bfd,afg,geh->h"
EXTENTS = dict(zip("abcdefgh", [8, 4, 9, 5, 7, 3, 6, 9]))
DTYPES = ["float32", "float64", "complex64", "complex128"]
CALL_COUNT, REPEAT_COUNT = 2000, 15


class TensorDescriptor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("extents", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("data", c_void_p),
        ("log2_scale", c_int64),
        ("is_on_gpu", c_bool),
        ("gpu_index", c_int),
    )


def create_object(function: Any, *arguments: Any) -> c_void_p:
    handle, error = c_void_p(), ctypes.create_string_buffer(1024)
    assert function(*arguments, byref(handle), error) == 0, error.value
    return handle


def measure_microseconds(tnc: ctypes.CDLL, dtype: str) -> tuple[float, float]:
    context = create_object(tnc.tnc_context_create, None)
    terms = EXPRESSION.replace("->", ",").split(",")
    rng = np.random.default_rng(0)
    arrays = [rng.random([EXTENTS[m] for m in term]).astype(dtype) for term in terms]
    tensors = []
    for array in arrays:
        extents = (c_int64 * array.ndim)(*array.shape)
        descriptor = TensorDescriptor(
            DTYPES.index(dtype), array.ndim, extents, None, array.ctypes.data
        )
        tensors.append(create_object(tnc.tnc_tensor_wrap, context, byref(descriptor)))
    operands = (c_void_p * 5)(*tensors[:5]), 5, (c_void_p * 1)(tensors[5]), 1
    network = create_object(tnc.tnc_network_parse_einsum, EXPRESSION.encode(), *operands[:2])
    plan = create_object(tnc.tnc_plan_create, context, network, None)
    contraction = create_object(tnc.tnc_contraction_create, plan, *operands)
    *inputs, output = arrays
    compiled = opt_einsum.contract_expression(
        EXPRESSION, *(array.shape for array in inputs), optimize="optimal"
    )
    execute = tnc.tnc_contraction_execute
    timers = (
        timeit.Timer(lambda: execute(contraction, *operands, None)),
        timeit.Timer(lambda: compiled(*inputs)),
    )
    seconds = [[timer.timeit(CALL_COUNT) for timer in timers] for _ in range(REPEAT_COUNT)]
    np.testing.assert_allclose(output, compiled(*inputs), rtol=1e-4)
    tnc_time, opt_einsum_time = np.min(seconds, axis=0) * 1e6 / CALL_COUNT
    return tnc_time, opt_einsum_time


def main() -> None:
    tnc = ctypes.CDLL(sys.argv[1])
    print(f"{'dtype':12}{'tnc':>10}{'opt_einsum':>14}{'ratio':>8}")
    for dtype in DTYPES:
        tnc_time, opt_einsum_time = measure_microseconds(tnc, dtype)
        print(f"{dtype:12}{tnc_time:7.2f} us{opt_einsum_time:11.2f} us", end="")
        print(f"{tnc_time / opt_einsum_time:8.3f}")


if __name__ == "__main__":
    main()

"""Calls libtnc through ctypes on PyTorch's tensors. The structures mirror include/tnc.h."""

import contextlib
import ctypes
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch
from gpu_cases import ContractionCase

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]
DEVICE_KINDS = {"cpu": 1, "cuda": 2}
IntPointer, Int64Pointer = ctypes.POINTER(c_int), ctypes.POINTER(c_int64)


def define_structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


def make_array(element_type: Any, values: Sequence[Any]) -> Any:
    return (element_type * len(values))(*values)


ContextOptions = define_structure(
    device=define_structure(kind=c_int, indices=c_int * 64, count=c_int),
    thread_count=c_int,
    memory_bytes=c_double,
    allow_tf32=c_bool,
    may_set_blas_threads=c_bool,
    callbacks=c_void_p * 5,
    communicator=c_void_p,
)
TensorDescriptor = define_structure(
    dtype=c_int,
    rank=c_int,
    extents=Int64Pointer,
    strides=Int64Pointer,
    data=c_void_p,
    log2_scale=c_int64,
    is_on_gpu=c_bool,
    gpu_index=c_int,
)
OperandDescriptor = define_structure(rank=c_int, labels=IntPointer, apply=c_int, conj=c_bool)
NetworkDescriptor = define_structure(
    dtype=c_int,
    label_count=c_int,
    extents=Int64Pointer,
    input_count=c_int,
    inputs=ctypes.POINTER(OperandDescriptor),
    output_count=c_int,
    outputs=ctypes.POINTER(OperandDescriptor),
)
PlanOptions = define_structure(
    semiring=c_int,
    gradient_inputs=IntPointer,
    gradient_count=c_int,
    has_cotangent=c_bool,
    column_major_outputs=c_bool,
    objective=c_int,
    method=c_int,
    seconds=c_double,
    effort=c_int64,
    seed=c_uint64,
    max_width=define_structure(is_set=c_bool, value=c_double),
    min_slices=c_double,
    initial_plan_file=c_char_p,
    initial_path=Int64Pointer,
    initial_step_count=c_int,
    allow_missing_gpu=c_bool,
    keep_best_on_cancel=c_bool,
)
DecompositionResult = define_structure(
    factors=c_void_p * 2,
    singular_values=c_void_p,
    full_extent=c_int64,
    reduced_extent=c_int64,
    discarded_weight=c_double,
    svd_algorithm=c_int,
    gate_algorithm=c_int,
)


class Library:
    """One tnc_context. Each `prepare` method yields a function that runs the operation."""

    def __init__(self, path: Path, device: str) -> None:
        self.library = ctypes.CDLL(str(path))
        self.error = ctypes.create_string_buffer(1024)
        self.context = c_void_p()
        options = ContextOptions()
        options.device.kind = DEVICE_KINDS[device]
        self.call("tnc_context_create", byref(options), byref(self.context))

    def call(self, function_name: str, *arguments: Any) -> None:
        if getattr(self.library, function_name)(*arguments, self.error):
            raise RuntimeError(f"{function_name}: {self.error.value.decode()}")

    def create_object(
        self, stack: contextlib.ExitStack, function_name: str, *arguments: Any
    ) -> Any:
        handle = c_void_p()
        self.call(function_name, *arguments, byref(handle))
        stack.callback(getattr(self.library, function_name.rpartition("_")[0] + "_destroy"), handle)
        return handle

    def wrap_tensor(self, stack: contextlib.ExitStack, tensor: torch.Tensor) -> c_void_p:
        descriptor = TensorDescriptor(
            dtype=DTYPES.index(tensor.dtype),
            rank=tensor.ndim,
            extents=make_array(c_int64, tensor.shape),
            strides=make_array(c_int64, tensor.stride()),
            data=tensor.data_ptr(),
            is_on_gpu=tensor.is_cuda,
        )
        return self.create_object(stack, "tnc_tensor_wrap", self.context, byref(descriptor))

    def create_plan(
        self, stack: contextlib.ExitStack, case: ContractionCase, dtype: torch.dtype
    ) -> c_void_p:
        def describe_operands(terms: list[list[int]]) -> Any:
            operands = [OperandDescriptor(len(modes), make_array(c_int, modes)) for modes in terms]
            return make_array(OperandDescriptor, operands)

        descriptor = NetworkDescriptor(
            dtype=DTYPES.index(dtype),
            label_count=len(case.extents),
            extents=make_array(c_int64, case.extents),
            input_count=len(case.inputs),
            inputs=describe_operands(case.inputs),
            output_count=1,
            outputs=describe_operands([case.output]),
        )
        network = self.create_object(stack, "tnc_network_create", byref(descriptor))
        gradient_inputs = range(len(case.inputs) if case.has_gradients else 0)
        slicing = [{"mode": mode, "sliced_extent": 1} for mode in case.sliced_modes]
        with tempfile.NamedTemporaryFile("w", suffix=".json") as plan_file:
            json.dump({"path": case.path, "slicing_config": slicing}, plan_file)
            plan_file.flush()
            options = PlanOptions(
                gradient_inputs=make_array(c_int, gradient_inputs),
                gradient_count=len(gradient_inputs),
                has_cotangent=case.has_gradients,
                initial_plan_file=os.fsencode(plan_file.name),
            )
            arguments = self.context, network, byref(options)
            return self.create_object(stack, "tnc_plan_create", *arguments)

    @contextlib.contextmanager
    def prepare_contraction(
        self, case: ContractionCase, inputs: list[torch.Tensor]
    ) -> Iterator[Callable[[], list[torch.Tensor]]]:
        terms = [case.output, *(case.inputs if case.has_gradients else [])]
        outputs = [inputs[0].new_full(case.get_shape(modes), torch.nan) for modes in terms]
        if outputs[0].is_cuda:
            torch.cuda.synchronize()  # tnc's stream does not wait for PyTorch's
        with contextlib.ExitStack() as stack:
            arguments = []
            for tensors in (inputs, outputs):
                handles = [self.wrap_tensor(stack, tensor) for tensor in tensors]
                arguments += [make_array(c_void_p, handles), len(handles)]
            plan = self.create_plan(stack, case, inputs[0].dtype)
            contraction = self.create_object(stack, "tnc_contraction_create", plan, *arguments)

            def execute() -> list[torch.Tensor]:
                self.call("tnc_contraction_execute", contraction, *arguments)
                return outputs

            yield execute

    @contextlib.contextmanager
    def prepare_svd(self, matrix: torch.Tensor) -> Iterator[Callable[[], Iterator[torch.Tensor]]]:
        row_count, column_count = matrix.shape
        rank = min(matrix.shape)
        u, v = matrix.new_empty(row_count, rank), matrix.new_empty(rank, column_count)
        singular_values = matrix.new_empty(rank, dtype=torch.float64)
        result = DecompositionResult()
        with contextlib.ExitStack() as stack:
            handle = self.wrap_tensor(stack, matrix)
            stack.callback(self.library.tnc_decomposition_result_free, byref(result))

            # A generator, so that the copies into PyTorch's memory are not timed.
            def copy_factors() -> Iterator[torch.Tensor]:
                sources = result.factors[0], result.singular_values, result.factors[1]
                for tensor, source in zip((u, singular_values, v), sources, strict=True):
                    self.call("tnc_tensor_copy", self.wrap_tensor(stack, tensor), c_void_p(source))
                    yield tensor

            def execute() -> Iterator[torch.Tensor]:
                self.library.tnc_decomposition_result_free(byref(result))
                self.call("tnc_tensor_svd", b"ij->ik,kj", handle, None, byref(result))
                return copy_factors()

            yield execute

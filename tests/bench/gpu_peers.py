"""PyTorch and cuTensorNet, with the same `prepare` interface as gpu_library.Library."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import opt_einsum
import torch
from gpu_cases import ContractionCase

Operation = Callable[[], Iterable[torch.Tensor]]


@contextlib.contextmanager
def prepare_pytorch_contraction(
    case: ContractionCase, inputs: list[torch.Tensor]
) -> Iterator[Operation]:
    terms = [[mode for mode in modes if mode not in case.sliced_modes] for modes in case.inputs]
    *subscripts, output = ("".join(map(opt_einsum.get_symbol, t)) for t in [*terms, case.output])
    expression = opt_einsum.contract_expression(
        ",".join(subscripts) + "->" + output, *map(case.get_shape, terms), optimize=case.path
    )
    operands = [t.detach().requires_grad_(case.has_gradients) for t in inputs[: len(terms)]]

    def select_slice(values: tuple[int, ...]) -> list[torch.Tensor]:
        indices = dict(zip(case.sliced_modes, values, strict=True))
        return [
            tensor[tuple(indices.get(mode, slice(None)) for mode in modes)] if indices else tensor
            for tensor, modes in zip(operands, case.inputs, strict=True)
        ]

    ranges = map(range, case.get_shape(case.sliced_modes))
    slices = [select_slice(values) for values in itertools.product(*ranges)]

    def execute() -> list[torch.Tensor]:
        parts = (expression(*tensors, backend="torch") for tensors in slices)
        result = functools.reduce(torch.add, parts).contiguous()
        gradients = torch.autograd.grad(result, operands, inputs[-1]) if case.has_gradients else ()
        return [result.detach(), *gradients]

    yield execute


def prepare_pytorch_svd(matrix: torch.Tensor, driver: str | None) -> Any:
    svd = functools.partial(torch.linalg.svd, matrix, full_matrices=False, driver=driver)
    return contextlib.nullcontext(svd)


@functools.cache
def get_cutensornet_options(dtype: torch.dtype) -> dict[str, Any]:
    from cuquantum import ComputeType
    from cuquantum.bindings import cutensornet

    is_single = dtype.to_real() == torch.float32
    compute_type = ComputeType.COMPUTE_32F if is_single else ComputeType.COMPUTE_64F
    return {"handle": cutensornet.create(), "compute_type": compute_type, "blocking": "auto"}


@contextlib.contextmanager
def prepare_cutensornet_contraction(
    case: ContractionCase, inputs: list[torch.Tensor]
) -> Iterator[Operation]:
    import numpy as np
    from cuquantum.tensornet import Network, tensor_qualifiers_dtype

    operands = itertools.chain.from_iterable(zip(inputs, case.inputs, strict=False))
    qualifiers = np.zeros(len(case.inputs), dtype=tensor_qualifiers_dtype)
    qualifiers["requires_gradient"] = case.has_gradients
    optimize: dict[str, Any] = {"path": case.path} if len(case.inputs) > 1 else {}
    if case.sliced_modes:
        optimize["slicing"] = [(mode, 1) for mode in case.sliced_modes]
    options = get_cutensornet_options(case.dtype)
    with Network(*operands, case.output, qualifiers=qualifiers, options=options) as network:
        network.contract_path(optimize=optimize)
        network.autotune()

        def execute() -> list[torch.Tensor]:
            result = network.contract()
            if not case.has_gradients:
                return [result]
            gradients = network.gradients(inputs[-1])
            return [result, *(gradients[index] for index in range(len(case.inputs)))]

        yield execute


def prepare_cutensornet_svd(matrix: torch.Tensor, algorithm: str) -> Any:
    from cuquantum.tensornet import tensor

    method = tensor.SVDMethod(algorithm=algorithm)
    options = {"handle": get_cutensornet_options(matrix.dtype)["handle"]}
    svd = functools.partial(tensor.decompose, "ij->ik,kj", matrix, method=method, options=options)
    return contextlib.nullcontext(svd)

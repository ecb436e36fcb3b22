"""The contractions and SVDs that gpu.py times."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cases
import torch

MEMORY_BOUND_FLOPS_PER_BYTE = 8  # below the machine balance of every data-center GPU
VARYING_SLICED_MODE_COUNT, MAX_IGNORED_SLICED_MODE_COUNT = 2, 6


@dataclass
class ContractionCase:
    """Modes are indices into `extents`. With `has_gradients`, a cotangent follows the inputs."""

    name: str
    dtype: torch.dtype
    inputs: list[list[int]]
    output: list[int]
    extents: list[int]
    path: list[tuple[int, ...]]
    sliced_modes: list[int] = field(default_factory=list)
    has_gradients: bool = False

    def get_shape(self, modes: list[int]) -> list[int]:
        return [self.extents[mode] for mode in modes]

    def count_flops(self) -> float:
        """NaN unless the case is a single step, as for count_bytes."""
        flops_per_term = 8.0 if self.dtype.is_complex else 2.0
        return flops_per_term * math.prod(self.extents) if len(self.inputs) == 2 else math.nan

    def count_bytes(self) -> float:
        sizes = (math.prod(self.get_shape(modes)) for modes in [*self.inputs, self.output])
        return sum(sizes) * self.dtype.itemsize if len(self.inputs) <= 2 else math.nan

    def is_memory_bound(self) -> bool:
        threshold = MEMORY_BOUND_FLOPS_PER_BYTE * self.count_bytes()
        return len(self.inputs) == 1 or self.count_flops() < threshold

    def generate_inputs(self, device: str) -> list[torch.Tensor]:
        """Scales normal variates so that every intermediate stays within the range of float32."""
        degrees = Counter(mode for modes in self.inputs for mode in modes)
        inputs = []
        for modes in self.inputs:
            summed = (mode for mode in modes if mode not in self.output)
            scale = math.prod(self.extents[mode] ** (-0.5 / degrees[mode]) for mode in summed)
            inputs.append(
                scale * torch.randn(self.get_shape(modes), dtype=self.dtype, device=device)
            )
        if self.has_gradients:
            inputs.append(torch.randn(self.get_shape(self.output), dtype=self.dtype, device=device))
        return inputs


@dataclass
class SvdCase:
    name: str
    dtype: torch.dtype
    shape: tuple[int, int]

    def generate_inputs(self, device: str) -> list[torch.Tensor]:
        return [torch.randn(self.shape, dtype=self.dtype, device=device)]


def convert_case(case: cases.Case, sliced_labels: Iterable[Any] = ()) -> ContractionCase:
    labels = dict.fromkeys(label for modes in case.inputs for label in modes)
    indices = {label: index for index, label in enumerate(labels)}
    return ContractionCase(
        case.name,
        getattr(torch, case.dtype),
        [[indices[label] for label in modes] for modes in case.inputs],
        [indices[label] for label in case.output],
        [case.extents[label] for label in labels],
        [tuple(step) for step in case.path],
        [indices[label] for label in sliced_labels],
    )


def fold_invariant_steps(
    inputs: list[list[int]], path: list[list[int]], sliced_modes: set[int]
) -> tuple[list[list[int]], list[list[int]]]:
    """Replaces each subtree that has no sliced mode by an input, in a network with no output.

    A full run computes those subtrees once, so they are no part of the cost of a slice.
    """
    degrees = Counter(mode for modes in inputs for mode in modes)
    invariant = {
        node: Counter(modes) for node, modes in enumerate(inputs) if sliced_modes.isdisjoint(modes)
    }
    leaves = dict(enumerate(inputs))
    nodes, steps = list(leaves), {}
    for node, step in enumerate(path, len(inputs)):
        left, right = (nodes.pop(position) for position in sorted(step, reverse=True))
        nodes.append(node)
        if left in invariant and right in invariant:
            invariant[node] = invariant[left] + invariant[right]
            del leaves[left], leaves[right]
            leaves[node] = [
                mode for mode, count in invariant[node].items() if count < degrees[mode]
            ]
        else:
            steps[node] = left, right
    nodes, folded_path = list(leaves), []
    for node, children in steps.items():
        folded_path.append([nodes.index(child) for child in children])
        nodes = [other for other in nodes if other not in children] + [node]
    return list(leaves.values()), folded_path


def make_circuit_case(
    name: str, dtype: str, network: dict[str, Any], plan: dict[str, Any]
) -> ContractionCase:
    """Ignores a plan's slices if they are few. Otherwise fixes all but the last sliced modes."""
    inputs, path = [tensor["modes"] for tensor in network["tensors"]], plan["path"]
    sliced_modes = [entry["mode"] for entry in plan["slicing_config"]]
    if len(sliced_modes) <= MAX_IGNORED_SLICED_MODE_COUNT:
        sliced_modes = []
    else:
        inputs, path = fold_invariant_steps(inputs, path, set(sliced_modes))
    fixed_modes = sliced_modes[:-VARYING_SLICED_MODE_COUNT]
    inputs = [[mode for mode in modes if mode not in fixed_modes] for modes in inputs]
    extents = {mode: 2 for modes in inputs for mode in modes}
    case = cases.Case(name, dtype, inputs, [], extents, path)
    return convert_case(case, sliced_modes[-VARYING_SLICED_MODE_COUNT:])


def make_tensor_core_cases() -> list[ContractionCase]:
    """complex64 steps with 64 terms and 64 columns: a plain GEMM, and one with interleaved modes."""
    interleaved = "aibjck,ijkIJK->aIbJcK", {"a": 256, "b": 256, "c": 16, "*": 4}
    return [
        convert_case(
            cases.make_pair("gemm_64x64", "complex64", "mk,kn->mn", {"m": 1 << 20, "*": 64})
        ),
        convert_case(cases.make_pair("stem_64x64", "complex64", *interleaved)),
    ]


def make_svd_cases() -> list[SvdCase]:
    problems = [
        ("complex128", 256, 256),
        ("float64", 4096, 256),
        ("complex64", 1024, 1024),
        ("complex128", 1024, 1024),
    ]
    return [
        SvdCase(f"svd_{dtype}_{rows}x{columns}", getattr(torch, dtype), (rows, columns))
        for dtype, rows, columns in problems
    ]

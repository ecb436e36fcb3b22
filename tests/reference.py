"""Compares tnc with NumPy on seeded random networks.

The reference is independent of tnc's method: it broadcasts every tensor over all labels, multiplies
them, and reduces. A gradient is the same computation with one factor omitted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

DTYPES = ["float32", "float64", "complex64", "complex128"]
# The product, the sum and the zero of each semiring.
SEMIRINGS: dict[str, tuple[np.ufunc, np.ufunc, float]] = {
    "sum-product": (np.multiply, np.add, 0),
    "max-plus": (np.add, np.maximum, -np.inf),
    "min-plus": (np.add, np.minimum, np.inf),
    "max-times": (np.multiply, np.maximum, 0),
}
FUNCTIONS: dict[str, Any] = {
    "negate": np.negative,
    "reciprocal": np.reciprocal,
    "abs": np.abs,
    "sqrt": np.sqrt,
}


@dataclass
class Tensor:
    name: str
    modes: list[int]
    apply: str | None
    conj: bool


@dataclass
class Network:
    extents: list[int]
    tensors: list[Tensor]
    output: list[int]
    data: dict[str, np.ndarray]
    dtype: str
    semiring: str

    def get_shape(self, modes: list[int]) -> list[int]:
        return [self.extents[m] for m in modes]

    def get_summed_labels(self) -> tuple[int, ...]:
        return tuple(m for m in range(len(self.extents)) if m not in self.output)

    def get_indices(self, modes: list[int]) -> tuple[np.ndarray, ...]:
        """Maps each assignment of all labels to the element of a tensor with `modes`."""
        grids = np.indices(self.extents, sparse=True)
        return tuple(grids[m] for m in modes)

    def broadcast_tensor(self, tensor: Tensor) -> np.ndarray:
        values = self.data[tensor.name]
        values = FUNCTIONS[tensor.apply](values) if tensor.apply else values
        values = np.conj(values) if tensor.conj else values
        return np.broadcast_to(np.asarray(values)[self.get_indices(tensor.modes)], self.extents)


def generate_values(rng: np.random.Generator, shape: list[int], dtype: str) -> np.ndarray:
    values = rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)
    if "complex" in dtype:
        values = values * np.exp(2j * np.pi * rng.random(shape))
    return np.asarray(values).astype(dtype).astype(np.result_type(dtype, "f8"))


def generate_extents(rng: np.random.Generator) -> list[int]:
    choices = [[2], [1, 2, 2, 3, 4], [2, 3, 5, 8, 17, 33, 70]][rng.integers(3)]
    extents: list[int] = []
    for _ in range(rng.integers(1, 16)):
        extent = int(rng.choice(choices))
        if np.prod(extents) * extent <= 1 << 16:
            extents.append(extent)
    return extents


def generate_network(rng: np.random.Generator, dtype: str, semiring: str, plain: bool) -> Network:
    """Has hyperedges, diagonals, scalars, shared data, and repeated and broadcast output modes."""
    network = Network(generate_extents(rng), [], [], {}, dtype, semiring)
    label_count = len(network.extents)

    def generate_modes(max_rank: int) -> list[int]:
        modes = [int(m) for m in rng.permutation(label_count)[: rng.integers(max_rank + 1)]]
        if modes and rng.random() < 0.15 and np.prod(network.get_shape(modes)) < 1000:
            modes.insert(int(rng.integers(len(modes))), int(rng.choice(modes)))
        return modes

    for t in range(rng.integers(1, 9)):
        name, modes = f"t{t}", generate_modes(label_count if rng.random() < 0.2 else 4)
        if network.tensors and rng.random() < 0.15:
            original = network.tensors[rng.integers(t)]
            candidates = [
                np.flatnonzero(np.equal(network.extents, e))
                for e in network.get_shape(original.modes)
            ]
            name, modes = original.name, [int(rng.choice(options)) for options in candidates]
        else:
            network.data[name] = generate_values(rng, network.get_shape(modes), dtype)
        apply = None if plain or rng.random() < 0.8 else str(rng.choice(list(FUNCTIONS)))
        if semiring == "max-times" or (apply == "sqrt" and "float" in dtype):
            network.data[name] = np.abs(network.data[name])
        network.tensors.append(Tensor(name, modes, apply, rng.random() < 0.2))
    network.output = generate_modes(4)
    for label in network.get_summed_labels():
        if all(label not in tensor.modes for tensor in network.tensors):
            network.extents[label] = 1
    return network


def contract(network: Network) -> np.ndarray:
    product, total, zero = SEMIRINGS[network.semiring]
    terms = product.reduce([network.broadcast_tensor(tensor) for tensor in network.tensors])
    reduced = total.reduce(terms, axis=network.get_summed_labels(), keepdims=True)
    result = np.full(network.get_shape(network.output), zero, terms.dtype)
    if not network.output:
        return np.asarray(reduced).reshape(())
    result[network.get_indices(network.output)] = reduced
    return result


def scatter_add(network: Network, terms: np.ndarray, modes: list[int]) -> np.ndarray:
    """Sums the terms that contribute to each element of a tensor with `modes`."""
    if not modes:
        return np.asarray(terms.sum())
    sums = np.zeros(network.get_shape(modes), terms.dtype)
    np.add.at(
        sums, tuple(np.broadcast_to(i, network.extents) for i in network.get_indices(modes)), terms
    )
    return sums


def compute_gradients(network: Network, cotangent: np.ndarray) -> dict[str, np.ndarray]:
    """By PyTorch's convention: the cotangent times the conjugate of the derivative."""
    weights = np.broadcast_to(cotangent[network.get_indices(network.output)], network.extents)
    factors = [np.conj(network.broadcast_tensor(tensor)) for tensor in network.tensors]
    totals = {name: np.zeros_like(values) for name, values in network.data.items()}
    for t, tensor in enumerate(network.tensors):
        terms = np.multiply.reduce([weights, *factors[:t], *factors[t + 1 :]])
        g, x = scatter_add(network, terms, tensor.modes), network.data[tensor.name]
        g = np.conj(g) if tensor.conj else g
        if tensor.apply == "abs":
            g = g.real * x / abs(x)
        elif tensor.apply == "sqrt":
            g = g / np.conj(2 * np.sqrt(x))
        elif tensor.apply:
            g = -g if tensor.apply == "negate" else -g / np.conj(x * x)
        totals[tensor.name] = totals[tensor.name] + g
    return totals


def find_best_assignment(network: Network) -> dict[str, np.ndarray]:
    """Counts each element's uses in the best term of a scalar result. Random data has no ties."""
    terms = SEMIRINGS[network.semiring][0].reduce(
        [network.broadcast_tensor(tensor) for tensor in network.tensors]
    )
    best = np.argmin(terms) if network.semiring == "min-plus" else np.argmax(terms)
    point = np.unravel_index(best, network.extents)
    marks = {name: np.zeros_like(values) for name, values in network.data.items()}
    for tensor in network.tensors:
        marks[tensor.name][tuple(point[m] for m in tensor.modes)] += 1
    return marks


def write_network(rng: np.random.Generator, network: Network, directory: Path, order: str) -> None:
    entries: list[dict[str, Any]] = [vars(tensor).copy() for tensor in network.tensors]
    with h5py.File(directory / "data.h5", "w") as file:
        for name, values in network.data.items():
            entry = next(entry for entry in entries if entry["name"] == name)
            if rng.random() < 0.2:
                entry.update(real=values.real.tolist(), dtype=network.dtype)
                entry.update({"imag": values.imag.tolist()} if "complex" in network.dtype else {})
            else:
                entry["order"] = str(rng.choice(["row-major", "column-major"]))
                stored = values if entry["order"] == "row-major" else values.T
                file[name] = np.asarray(stored).astype(network.dtype)
    document = {"tensors": entries, "output": network.output, "data": "data.h5", "order": order}
    (directory / "net.json").write_text(
        json.dumps({**document, "extents": dict(enumerate(network.extents))})
    )


def generate_plan(rng: np.random.Generator, network: Network, sliced: bool) -> dict[str, Any]:
    path = [rng.permutation(n)[:2].tolist() for n in range(len(network.tensors), 1, -1)]
    used = sorted({m for tensor in network.tensors for m in tensor.modes})
    slices = [
        {"mode": int(m), "sliced_extent": int(rng.integers(1, network.extents[m] // 2 + 2))}
        for m in rng.permutation(used)[: rng.integers(1, 4) if sliced else 0]
    ]
    return {"path": path, "slicing_config": slices}


def read_results(path: Path, order: str, names: list[str]) -> list[np.ndarray]:
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            actual = [file[name][...] for name in ["result"] + [f"grad/{n}" for n in names]]
        return actual if order == "row-major" else [values.T for values in actual]
    text = json.loads(path.read_text())
    tensors = [text["result"]] + [text["grad"][n] for n in names] if names else [text]
    return [
        np.array(t["real"], float) + (1j * np.array(t["imag"], float) if "imag" in t else 0)
        for t in tensors
    ]


def assert_close(
    actual: np.ndarray, expected: np.ndarray, dtype: str, size: float, name: str
) -> None:
    assert actual.shape == expected.shape, (
        f"{name} has shape {actual.shape}, expected {expected.shape}"
    )
    tolerance = 100 * float(np.finfo(dtype).eps)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * size, err_msg=name)


def run_case(seed: int, kind: str, program: list[str], directory: Path) -> None:
    rng = np.random.default_rng(seed)
    is_ordered, differentiate = kind in ("semiring", "assignment"), kind in ("grad", "assignment")
    dtype = DTYPES[seed % (2 if is_ordered else 4)]
    semiring = list(SEMIRINGS)[1 + seed % 3 if is_ordered else 0]
    network = generate_network(rng, dtype, semiring, plain=is_ordered)
    if kind == "assignment":
        # A repeated tensor could create a tie between two assignments.
        network.tensors = [t for n, t in enumerate(network.tensors) if t.name == f"t{n}"]
        network.output = []
    order = str(rng.choice(["row-major", "column-major"]))
    write_network(rng, network, directory, order)
    result = directory / str(rng.choice(["result.h5", "result.json"]))
    command = [program[0], "grad" if differentiate else "contract", str(directory / "net.json")]
    command += [*program[1:], "-o", str(result), "--semiring", semiring]
    command += ["--threads", str(rng.integers(1, 4))]
    sliced = seed // 4 % 2 == 1
    if rng.random() < 0.6:
        (directory / "plan.json").write_text(json.dumps(generate_plan(rng, network, sliced)))
        command += ["--plan", str(directory / "plan.json")]
    elif sliced:
        command += ["--min-slices", str(rng.integers(2, 20))]

    expected = {}
    if kind == "grad":
        cotangent = generate_values(rng, network.get_shape(network.output), dtype)
        with h5py.File(directory / "data.h5", "a") as file:
            file["weights"] = (cotangent if order == "row-major" else cotangent.T).astype(dtype)
        command += ["--cotangent", f"{directory}/data.h5:weights"]
        expected = compute_gradients(network, cotangent)
    elif kind == "assignment":
        expected = find_best_assignment(network)
    if expected and rng.random() < 0.4:
        expected = {name: expected[name] for name in rng.permutation(list(expected))[:2]}
        command += ["--wrt", ",".join(expected)]

    (directory / "command").write_text(" ".join(command) + "\n")
    subprocess.run(command, check=True, timeout=120)
    actual = read_results(result, order, list(expected))
    for values, (name, reference) in zip(
        actual, {"result": contract(network), **expected}.items(), strict=True
    ):
        # Rounding is relative to the terms, which may cancel.
        terms = 1 if is_ordered else np.prod(network.extents) / max(reference.size, 1)
        size = max(np.abs(reference[np.isfinite(reference)]).max(initial=1), np.sqrt(terms))
        assert_close(values, reference, dtype, float(size), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc")
    parser.add_argument("kind", choices=["contract", "grad", "semiring", "assignment"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=48)
    parser.add_argument("--keep", type=Path, help="a directory that keeps the last case")
    arguments = parser.parse_args()
    program = [arguments.tnc, "--device", arguments.device]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for seed in range(arguments.first, arguments.first + arguments.count):
            try:
                run_case(seed, arguments.kind, program, directory)
            except (AssertionError, subprocess.SubprocessError) as failure:
                sys.exit(f"seed {seed}: {(directory / 'command').read_text()}{failure}")


if __name__ == "__main__":
    main()

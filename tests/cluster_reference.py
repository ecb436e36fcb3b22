"""Checks random networks against NumPy, run in parts, with a checkpoint, on ranks or directly.

usage: cluster_reference.py TNC [streamed-]parts|checkpoint|ranks|direct COUNT [LAUNCHER...]
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

Array = np.ndarray[Any, Any]
SEMIRINGS = {
    "sum-product": (np.add, np.multiply, 0.0),
    "max-plus": (np.maximum, np.add, -np.inf),
    "min-plus": (np.minimum, np.add, np.inf),
    "max-times": (np.maximum, np.multiply, 0.0),
}
LABELS = "abcde"
WORKSPACE_BYTES = 2 << 20


@dataclass
class Case:
    command: str
    dtype: str
    order: str
    network: list[str]  # the arguments that planning takes too
    options: list[str] = field(default_factory=list)
    expected: dict[str, Array] = field(default_factory=dict)
    log2_scale: int = 0


def contract_reference(
    terms: list[str],
    arrays: list[Array],
    output: str,
    extents: dict[str, int],
    semiring: str,
) -> Array:
    """Visits every assignment of the labels."""
    add, multiply, zero = SEMIRINGS[semiring]
    index = dict(zip(extents, np.indices(list(extents.values())).reshape(len(extents), -1)))
    values = arrays[0][tuple(index[m] for m in terms[0])]
    for term, array in zip(terms[1:], arrays[1:]):
        values = multiply(values, array[tuple(index[m] for m in term)])
    result = np.full([1, *(extents[m] for m in output)], zero, values.dtype)
    add.at(result, (np.zeros(len(values), int), *(index[m] for m in output)), values)
    return np.asarray(result[0])


def generate_case(rng: np.random.Generator, streams: bool) -> Case:
    semiring = str(rng.choice(list(SEMIRINGS), p=[0.7, 0.1, 0.1, 0.1]))
    is_sum_product = semiring == "sum-product"
    dtype = str(
        rng.choice(["float32", "float64", "complex64", "complex128"][: 4 if is_sum_product else 2])
    )
    order = str(rng.choice(["row-major", "column-major"]))
    terms = [
        "".join(rng.choice(list(LABELS), rng.integers(1, 3 if streams else 4)))
        for _ in range(rng.integers(2, 6))
    ]
    rank = 4 if streams else rng.integers(0, 3)
    output = "".join(rng.choice(list(LABELS), rank, replace=not streams or rng.random() < 0.5))
    used = sorted(set("".join(terms) + output))
    extents = {m: int(rng.integers(11, 14) if streams else rng.integers(2, 6)) for m in used}
    extent_list = ",".join(f"{m}={n}" for m, n in extents.items())
    differentiates = is_sum_product and not streams and rng.random() < 0.3
    case = Case(
        "grad" if differentiates else "contract",
        dtype,
        order,
        ["net.json", "--extents", extent_list, "--semiring", semiring],
    )
    shift = int(rng.choice([0, 0, 0, 1, -1])) if is_sum_product and not differentiates else 0
    shift *= 100 if dtype in ("float32", "complex64") else 900

    with h5py.File("t.h5", "w") as file:

        def make_tensor(name: str, modes: str, log2_scale: int = 0) -> Array:
            shape = [extents[m] for m in modes]
            array = np.asarray(rng.uniform(0.5, 1.5, shape), complex if "x" in dtype else float)
            if "x" in dtype:
                array.imag = rng.uniform(-0.5, 0.5, shape)
            stored = np.asarray(array * 2.0**log2_scale, dtype)
            file[name] = stored.T if order == "column-major" else stored
            return array

        names = [f"T{t}" for t in range(len(terms))]
        arrays = [make_tensor(name, term, shift) for name, term in zip(names, terms)]
        case.log2_scale = shift * len(terms)
        if not differentiates and rng.random() < 0.4:
            names, terms, arrays = (
                names + names[:1],
                terms + terms[:1],
                arrays + arrays[:1],
            )
            case.log2_scale += shift
        alpha = -2.5 if is_sum_product and rng.random() < 0.4 else 1.0
        case.options += ["--alpha", str(alpha)] * (alpha != 1)
        case.expected["result"] = alpha * contract_reference(
            terms, arrays, output, extents, semiring
        )
        if (
            is_sum_product
            and not shift
            and (not streams or len(set(output)) == 4)
            and rng.random() < 0.6
        ):
            case.expected["result"] += 3 * make_tensor("addend", output)
            case.options += ["--addend", "t.h5:addend", "--beta", "3"]
        if differentiates:
            cotangent = make_tensor("cotangent", output)
            case.options += ["--cotangent", "t.h5:cotangent"]
            for t, name in enumerate(names):
                factors = [np.ones_like(a) if s == t else a.conj() for s, a in enumerate(arrays)]
                case.expected[f"grad/{name}"] = alpha * contract_reference(
                    [*terms, output], [*factors, cotangent], terms[t], extents, semiring
                )
    with open("net.json", "w") as text:
        json.dump(
            {
                "einsum": ",".join(terms) + "->" + output,
                "tensors": names,
                "data": "t.h5",
                "order": order,
            },
            text,
        )
    return case


def check_output(case: Case) -> None:
    with h5py.File("out.h5") as file:
        for name, expected in case.expected.items():
            dataset = file["scaled" if case.log2_scale else name]
            shift = int(dataset.attrs.get("log2_scale", 0)) - case.log2_scale
            assert dataset.dtype == case.dtype and dataset.attrs["order"] == case.order
            actual = np.asarray(dataset).T if case.order == "column-major" else np.asarray(dataset)
            tolerance = 1e-4 if case.dtype in ("float32", "complex64") else 1e-12
            max_magnitude = np.abs(expected[np.isfinite(expected)]).max()
            assert actual.shape == expected.shape
            np.testing.assert_allclose(
                actual * 2.0**shift if shift else actual, expected, 0, tolerance * max_magnitude
            )


def run_command(status: int, *command: str) -> None:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == status, (command, process.returncode, process.stderr)


def run_case(tnc: str, mode: str, launcher: list[str], rng: np.random.Generator) -> None:
    streams, mode = mode.startswith("streamed-"), mode.removeprefix("streamed-")
    case = generate_case(rng, streams)
    job = [tnc, case.command, *case.network, *case.options, "--threads", "1"]
    job += ["--memory", str(WORKSPACE_BYTES + 50_000)] * streams
    slicing = ["--min-slices", str(rng.integers(1, 30))]
    status = 3 if case.log2_scale else 0
    if mode == "parts":
        run_command(0, tnc, "plan", *case.network, *slicing, "-o", "plan.json")
        count = int(rng.integers(1, 7))
        suffixes = ["h5"] if streams else ["h5", "json"]
        parts = [f"part{k}.{rng.choice(suffixes)}" for k in range(count)]
        for k, part in enumerate(parts):
            run_command(0, *job, "--plan", "plan.json", "--slices", f"{k}/{count}", "-o", part)
        run_command(status, tnc, "merge", *rng.permutation(parts), "-o", "out.h5")
    elif mode == "direct":
        run_command(status, *job, "-o", "out.h5")
    else:
        job += [
            *slicing,
            "--checkpoint",
            "run.ckpt",
            "--save-every",
            "1e-6",
            "-o",
            "out.h5",
        ]
        run_command(status, *launcher, *job, *["--mpi"] * (mode == "ranks"))
        check_output(case)
        os.remove("out.h5")
        run_command(status, *job)
        os.remove("run.ckpt")
        shutil.rmtree("run.ckpt.blocks", ignore_errors=True)
    check_output(case)


def main() -> None:
    tnc, mode, count, *launcher = sys.argv[1:]
    for seed in range(int(count)):
        try:
            run_case(tnc, mode, launcher, np.random.default_rng([seed, len(mode)]))
        except AssertionError:
            print("seed", seed)
            raise


if __name__ == "__main__":
    main()

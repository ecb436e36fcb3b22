"""Times tnc's CPU engine beside baselines on the same paths, and checks that the results agree.

tnc's time is the `contract_seconds` of a fresh process. The baselines are warm, with their data in
memory and their expression compiled. Each time is the minimum of several runs.
"""

import argparse
import functools
import json
import math
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# A pinned kernel set would slow the baselines, unless tnc is also limited to AVX2.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if os.environ.get("TNC_ISA") == "avx2":
    os.environ.update(
        OPENBLAS_CORETYPE="Haswell",
        BLIS_ARCH_TYPE="haswell",
        ATEN_CPU_CAPABILITY="avx2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )

import cotengra
import h5py
import numpy as np
import opt_einsum
import pytblis
import torch
from cases import Case, make_pair, read_networks, read_pairs


def make_arrays(case: Case) -> list[np.ndarray]:
    """Positive values of a size that keeps the result in range and its error meaningful."""
    generator = np.random.default_rng(1)
    summed = sum(math.log(n) for label, n in case.extents.items() if label not in case.output)
    scale = math.exp(-summed / len(case.inputs))
    arrays = []
    for modes in case.inputs:
        shape = [case.extents[label] for label in modes]
        values = np.asarray(generator.random(shape, np.float32) + 0.5, case.dtype)
        if values.dtype.kind == "c":
            values += 1j * generator.random(shape, np.float32)
        values *= scale
        arrays.append(values)
    return arrays


def generate_random_pairs(seed: int, count: int) -> Iterator[Case]:
    generator = random.Random(seed)
    while count:
        extent_choices = generator.choice(
            [[2], [2, 3, 4], [3, 5, 7, 8, 12], [6, 17, 32, 50, 96, 200]]
        )
        labels = string.ascii_letters[: generator.randint(3, 30)]
        extents = {x: generator.choice(extent_choices) for x in labels}
        kinds = {x: generator.choices(["ao", "bo", "ab", "abo"], [5, 3, 3, 1])[0] for x in labels}
        terms = [[x for x in labels if operand in kinds[x]] for operand in "abo"]
        largest = max(math.prod(extents[x] for x in term) for term in terms)
        if not 2e5 < largest < 2e7 or math.prod(extents.values()) > 3e9:
            continue
        a, b, out = ("".join(generator.sample(term, len(term))) for term in terms)
        dtype = generator.choice(["float32", "float64", "complex64", "complex128"])
        count -= 1
        yield make_pair(f"random_{count}", dtype, f"{a},{b}->{out}", extents)


def make_tblis_function(case: Case, arrays: list[np.ndarray]) -> Callable[[], Any]:
    _, info = opt_einsum.contract_path(case.equation(), *arrays, optimize=case.path)
    steps = []
    for positions, _, equation, *_ in info.contraction_list:
        letters = dict(zip(sorted(set(equation) - set(",->")), string.ascii_letters, strict=False))
        steps.append((positions, "".join(letters.get(x, x) for x in equation)))

    def run() -> Any:
        operands = list(arrays)
        for positions, equation in steps:
            operands.append(pytblis.einsum(equation, *[operands.pop(p) for p in positions]))
        return operands[0]

    return run


def make_baselines(case: Case, arrays: list[np.ndarray]) -> dict[str, Callable[[], Any]]:
    """Each returns the result with its elements in row-major order, as tnc does."""
    shapes = [array.shape for array in arrays]
    tensors = [torch.from_numpy(array) for array in arrays]
    path = [tuple(step) for step in case.path]
    oe = opt_einsum.contract_expression(case.equation(), *shapes, optimize=path)
    ctg = cotengra.einsum_expression(case.equation(), *shapes, optimize=path, cache=False)
    tblis = make_tblis_function(case, arrays)
    return {
        "opt_einsum/NumPy": lambda: np.asarray(oe(*arrays), order="C"),
        "opt_einsum/PyTorch": lambda: oe(*tensors).contiguous(),
        "cotengra/NumPy": lambda: np.asarray(ctg(*arrays), order="C"),
        "cotengra/PyTorch": lambda: ctg(*tensors).contiguous(),
        "pytblis": lambda: np.asarray(tblis(), order="C"),
    }


def measure_minimum(measure: Callable[[], float], seconds: float, min_run_count: int) -> float:
    end = time.perf_counter() + seconds
    times = [measure() for _ in range(min_run_count)]
    while time.perf_counter() < end and len(times) < 30:
        times.append(measure())
    return min(times)


def time_call(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


COPY_SCRIPT = """
import os, time, numpy
from concurrent.futures import ThreadPoolExecutor
cores = len(os.sched_getaffinity(0))
chunks = numpy.array_split(numpy.ones(1 << 25), cores)
with ThreadPoolExecutor(cores) as pool:
    start = time.perf_counter()
    copies = list(pool.map(numpy.copy, chunks))
    print((time.perf_counter() - start) / (2 << 28))
"""


@functools.cache
def measure_machine_rates() -> tuple[float, float]:
    """OpenBLAS's multiply-adds a second in float64, and the bytes a second that all cores read and
    write in a plain copy into the memory of a fresh process."""
    copy = measure_minimum(
        lambda: float(subprocess.check_output([sys.executable, "-c", COPY_SCRIPT])), 1, 7
    )
    matrix = np.ones((3072, 3072))
    gemm_seconds = measure_minimum(lambda: time_call(lambda: matrix @ matrix), 1, 3)
    return len(matrix) ** 3 / gemm_seconds, 1 / copy


def estimate_lower_bounds(case: Case) -> tuple[float, float]:
    """The seconds for the arithmetic, and for reading and writing each step's tensors once."""
    operands = [set(modes) for modes in case.inputs]
    use_counts = Counter(label for modes in (*operands, case.output) for label in modes)
    multiply_adds = elements = 0
    for step in case.path:
        consumed = [operands.pop(position) for position in sorted(step, reverse=True)]
        use_counts.subtract(label for modes in consumed for label in modes)
        labels = set().union(*consumed)
        operands.append({label for label in labels if use_counts[label] > 0})
        use_counts.update(operands[-1])
        sizes = [math.prod(case.extents[x] for x in m) for m in (labels, operands[-1], *consumed)]
        multiply_adds += sizes[0] * (len(consumed) - 1)
        elements += sum(sizes[1:])
    dtype, (multiply_add_rate, copy_rate) = np.dtype(case.dtype), measure_machine_rates()
    weight = dtype.itemsize / 8 * (2 if dtype.kind == "c" else 1)
    return multiply_adds * weight / multiply_add_rate, elements * dtype.itemsize / copy_rate


def write_case(case: Case, arrays: list[np.ndarray], directory: Path) -> None:
    with h5py.File(directory / "data.h5", "w") as file:
        for position, array in enumerate(arrays):
            file[str(position)] = array
    tensors = [{"modes": modes} for modes in case.inputs]
    network = {"data": "data.h5", "tensors": tensors, "output": case.output}
    (directory / "net.json").write_text(json.dumps(network))
    (directory / "plan.json").write_text(json.dumps(case.path))


def time_tnc(tnc: Path, directory: Path, seconds: float) -> tuple[float, np.ndarray]:
    def run() -> float:
        options = ["--plan", "plan.json", "--device", "cpu", "--report=report.json", "-o", "out.h5"]
        subprocess.run([tnc, "contract", "net.json", *options], cwd=directory, check=True)
        return float(json.loads((directory / "report.json").read_text())["contract_seconds"])

    time.sleep(0.3)  # lets the baselines' threads stop spinning
    best = measure_minimum(run, seconds, 3)
    with h5py.File(directory / "out.h5") as file:
        return best, file["result"][()]


def time_baselines(
    case: Case, calls: dict[str, Callable[[], Any]], tnc_result: np.ndarray
) -> dict[str, float]:
    times: dict[str, float] = {}
    for name, call in calls.items():
        start = time.perf_counter()
        try:
            baseline_result = np.asarray(call())
        except (ValueError, RuntimeError, IndexError, TypeError) as error:
            print(f"  {name} cannot run {case.name}: {str(error)[:60]}", file=sys.stderr)
            continue
        times[name] = time.perf_counter() - start
        sample = slice(None, None, 1 + tnc_result.size // 100_003)
        difference = np.linalg.norm(baseline_result.ravel()[sample] - tnc_result.ravel()[sample])
        tolerance = 2e-3 if tnc_result.real.dtype == np.float32 else 1e-10
        if not difference <= tolerance * np.linalg.norm(tnc_result.ravel()[sample]):
            sys.exit(f"{case.name}: tnc and {name} disagree")
        del baseline_result
        if times[name] < 1 or times[name] < 4 * min(times.values()):
            min_run_count = 1 if times[name] > 1 else 3
            times[name] = min(
                times[name], measure_minimum(lambda call=call: time_call(call), 0.3, min_run_count)
            )
    return times


def compare(title: str, cases: Iterator[Case], options: argparse.Namespace) -> None:
    print(f"\n| {title} | tnc, ms | Baseline, ms | Name | Ratio | Arithmetic, ms | Traffic, ms |")
    print("| --- | --: | --: | --- | --: | --: | --: |")
    ratios = []
    for case in cases:
        if options.only and options.only not in case.name:
            continue
        arrays = make_arrays(case)
        calls, times, tnc_seconds = make_baselines(case, arrays), {}, math.inf
        with tempfile.TemporaryDirectory() as directory:
            write_case(case, arrays, Path(directory))
            # The machine's speed drifts, so tnc and the two fastest baselines are interleaved.
            for _ in range(options.rounds):
                seconds, result = time_tnc(options.tnc.resolve(), Path(directory), 0.5)
                tnc_seconds = min(tnc_seconds, seconds)
                for name, seconds in time_baselines(case, calls, result).items():
                    times[name] = min(seconds, times.get(name, math.inf))
                calls = {name: calls[name] for name in sorted(times, key=times.__getitem__)[:2]}
        fastest = min(times, key=lambda name: times[name])
        ratios.append(times[fastest] / tnc_seconds)
        columns = (
            f"{1e3 * tnc_seconds:.1f} | {1e3 * times[fastest]:.1f} | {fastest} | {ratios[-1]:.2f}"
        )
        bounds = " | ".join(f"{1e3 * seconds:.1f}" for seconds in estimate_lower_bounds(case))
        print(f"| `{case.name}` | {columns} | {bounds} |", flush=True)
    if ratios:
        print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc", type=Path)
    parser.add_argument("data", type=Path, help="the directory that holds networks/run")
    parser.add_argument("--only", help="run the cases whose name contains this")
    parser.add_argument("--sets", default="networks,pairs,random")
    parser.add_argument("--seed", type=int, default=1, help="of the random pairs")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sets = {
        "networks": ("Network", read_networks(options.data)),
        "pairs": ("Pair", read_pairs(options.data)),
        "random": ("Random pair", generate_random_pairs(options.seed, 16)),
    }
    multiply_add_rate, copy_rate = measure_machine_rates()
    print(f"OpenBLAS: {multiply_add_rate / 5e8:.0f} GFLOP/s. A copy: {copy_rate / 1e9:.0f} GB/s.")
    for name in options.sets.split(","):
        compare(*sets[name], options)


if __name__ == "__main__":
    main()

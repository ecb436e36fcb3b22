"""Times tnc gate-split beside the same algorithm in NumPy and SciPy, and checks that they agree.

tnc's time is the `contract_seconds` of a fresh process. SciPy is warm, with its data in memory.
Each is the minimum of several runs. For both to use one LAPACK, run this with the system's Python.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tnc", type=Path)
parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
parser.add_argument("--dtype", nargs="+", default=["float64", "complex128"])
parser.add_argument("--only", default="", help="the cases with this text in their names")
parser.add_argument("--largest", type=int, default=2048, help="bond times physical extent")
arguments = parser.parse_args()

# A pinned kernel set would slow both, so let OpenBLAS detect the processor.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = str(arguments.threads)

import h5py
import numpy as np
import scipy.linalg

Array = np.ndarray[Any, Any]
Factors = tuple[Array, Array, Array]
MPS_CASES = [
    (64, 2),
    (128, 2),
    (256, 2),
    (512, 2),
    (1024, 2),
    (64, 4),
    (256, 4),
    (64, 8),
    (1024, 8),
]
PEPS_BONDS = [6, 8, 10, 12, 16]


def split_directly(a: Array, b: Array, gate: Array) -> Factors:
    """ipj,jqk,pqrs->irj,jsk, where the bond keeps its extent."""
    pair = np.tensordot(np.tensordot(a, b, 1), gate, ([1, 2], [0, 1])).transpose(0, 2, 3, 1)
    i, r, s, k = pair.shape
    u, values, v = scipy.linalg.svd(
        pair.reshape(i * r, s * k),
        full_matrices=False,
        overwrite_a=True,
        check_finite=False,
    )
    j = len(b)
    return u[:, :j].reshape(i, r, j), values[:j], v[:j].reshape(j, s, k)


def split_reduced(a: Array, b: Array, gate: Array) -> Factors:
    """pabcj,qdjef,pqrs->rabcj,sdjef"""
    p, j = a.shape[0], a.shape[-1]
    matrices = a.transpose(1, 2, 3, 0, 4), b.transpose(1, 3, 4, 0, 2)
    (qa, ra), (qb, rb) = (
        scipy.linalg.qr(m.reshape(-1, p * j), mode="economic", overwrite_a=True, check_finite=False)
        for m in matrices
    )
    u, values, v = split_directly(
        ra.reshape(-1, p, j), rb.reshape(-1, p, j).transpose(2, 1, 0), gate
    )
    u = np.tensordot(qa, u, 1).reshape(j, j, j, p, j).transpose(3, 0, 1, 2, 4)
    v = np.tensordot(qb, v, (1, 2)).reshape(j, j, j, j, p).transpose(4, 0, 3, 1, 2)
    return np.ascontiguousarray(u), values, np.ascontiguousarray(v)


def measure_minimum_seconds(*measurements: Callable[[], float]) -> list[float]:
    """Interleaves the measurements, so that other load affects all of them."""
    best, start_time = [math.inf] * len(measurements), time.monotonic()
    for repetition in range(15):
        if repetition > 1 and time.monotonic() - start_time > 5:
            break
        best = [
            min(seconds, measure()) for seconds, measure in zip(best, measurements, strict=True)
        ]
    return best


def compare(
    name: str,
    expression: str,
    shapes: list[tuple[int, ...]],
    baseline: Callable[[Array, Array, Array], Factors],
    dtype: str,
) -> None:
    if arguments.only not in name:
        return
    rng = np.random.default_rng(1)
    tensors = [rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes]
    tensors = [(t if "complex" in dtype else t.real).astype(dtype) for t in tensors]
    with h5py.File("t.h5", "w") as file:
        file.update(dict(zip("ABG", tensors, strict=True)))
    command = [
        tnc,
        "gate-split",
        "-e",
        expression,
        "t.h5:A",
        "t.h5:B",
        "t.h5:G",
        "-o",
        "out.h5",
    ]
    command += ["--max-extent", str(shapes[0][-1]), "--threads", str(arguments.threads)]
    expected = []

    def time_tnc() -> float:
        time.sleep(0.1)  # OpenBLAS's idle threads spin for a while
        subprocess.run([*command, "--device", "cpu", "--report=report.json"], check=True)
        return float(json.loads(Path("report.json").read_text())["contract_seconds"])

    def time_baseline() -> float:
        times: list[float] = []
        while sum(times) < 0.05:
            start_time = time.perf_counter()
            expected[:] = baseline(*tensors)
            times.append(time.perf_counter() - start_time)
        return min(times)

    tnc_seconds, baseline_seconds = measure_minimum_seconds(time_tnc, time_baseline)
    with h5py.File("out.h5") as file:
        assert all(file[n].shape == w.shape for n, w in zip("USV", expected, strict=True))
        error = np.abs(file["S"][()] - expected[1]).max() / expected[1][0]
    assert error < 1000 * np.finfo(dtype).eps, error
    print(
        f"| {name} | {dtype} | {tnc_seconds * 1e3:.2f} | {baseline_seconds * 1e3:.2f} | {baseline_seconds / tnc_seconds:.2f} |",
        flush=True,
    )


tnc = str(arguments.tnc.resolve())
print(f"SciPy {scipy.__version__}, threads: {arguments.threads}\n")
print("| Case | Type | tnc, ms | SciPy, ms | Speed-up |\n| --- | --- | ---: | ---: | ---: |")
with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)
    for dtype in arguments.dtype:
        for bond, d in MPS_CASES:
            if bond * d <= arguments.largest:
                shapes = [(bond, d, bond), (bond, d, bond), (d,) * 4]
                compare(f"MPS {bond} x {d}", "ipj,jqk,pqrs->irj,jsk", shapes, split_directly, dtype)
        for bond in PEPS_BONDS:
            shapes = [(2, *[bond] * 4), (2, *[bond] * 4), (2,) * 4]
            compare(
                f"PEPS {bond} x 2",
                "pabcj,qdjef,pqrs->rabcj,sdjef",
                shapes,
                split_reduced,
                dtype,
            )

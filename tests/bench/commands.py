"""Times complete commands, gradients, semirings and threads, each against a baseline."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cases
import engine
import h5py
import numpy as np
import opt_einsum
import torch

NUMPY_SCRIPT = """
import h5py, numpy
with h5py.File("data.h5") as f:
    result = numpy.einsum(%r, *(f[str(i)][()] for i in range(len(f))), optimize=True)
with h5py.File("baseline.h5", "w") as f:
    f["result"] = result
"""

COTENGRA_SCRIPT = """
import json, sys, time, h5py, cotengra
start = time.perf_counter()
network = json.load(open(sys.argv[1] + "/net.json"))
with h5py.File(sys.argv[1] + "/tensors.h5") as f:
    arrays = [f[t["name"]][()].astype("complex64") for t in network["tensors"]]
inputs = [t["modes"] for t in network["tensors"]]
search = cotengra.RandomGreedyOptimizer(max_repeats=int(sys.argv[2]), seed=1)
tree = cotengra.array_contract_tree(inputs, [], shapes=[a.shape for a in arrays], optimize=search)
tree = tree.subtree_reconfigure(minimize="combo").slice_and_reconfigure(2**27, minimize="combo")
if tree.contraction_cost() < 2**36:
    value = complex(tree.contract(arrays))
    print(json.dumps([time.perf_counter() - start, value.real, value.imag]))
"""


def print_row(name: str, tnc_seconds: float, baseline_seconds: float, baseline: str) -> None:
    print(
        f"| {name} | {1e3 * tnc_seconds:.1f} | {1e3 * baseline_seconds:.1f} | {baseline} | {baseline_seconds / tnc_seconds:.2f} |",
        flush=True,
    )


def measure_wall_time(command: list, directory: Path) -> float:
    def run_once() -> float:
        return engine.time_call(lambda: subprocess.run(command, cwd=directory, check=True))

    return engine.measure_minimum(run_once, 1, 3)


def measure_contract_time(tnc: Path, directory: Path, *arguments: str) -> float:
    def run_once() -> float:
        options = ["--plan", "plan.json", "--device", "cpu", "--report=report.json", "-o", "out.h5"]
        subprocess.run(
            [tnc, arguments[0], "net.json", *arguments[1:], *options], cwd=directory, check=True
        )
        return json.loads((directory / "report.json").read_text())["contract_seconds"]

    return engine.measure_minimum(run_once, 0.5, 3)


def time_files(tnc: Path, directory: Path) -> None:
    for name, case in [
        (
            "Three tensors, complete command",
            cases.make_pair("", "float64", "ab,bc,cd->ad", {"*": 16}),
        ),
        (
            "1 GiB read and written",
            cases.make_pair("", "float64", "ab->ab", {"a": 8192, "b": 16384}),
        ),
    ]:
        engine.write_case(case, engine.make_arrays(case), directory)
        commands = (
            [tnc, "contract", "net.json", "-o", "out.h5"],
            [sys.executable, "-c", NUMPY_SCRIPT % case.equation()],
        )
        # The runs are interleaved, since the cost of first-touch memory drifts.
        rounds = [[measure_wall_time(command, directory) for command in commands] for _ in range(3)]
        tnc_seconds, baseline_seconds = map(min, zip(*rounds, strict=True))
        with h5py.File(directory / "out.h5") as x, h5py.File(directory / "baseline.h5") as y:
            np.testing.assert_allclose(x["result"][-1], y["result"][-1])
        print_row(name, tnc_seconds, baseline_seconds, "NumPy and h5py")


def time_sycamore(tnc: Path, data: Path, directory: Path) -> None:
    network = data / "networks/sycamore_m10"
    tnc_seconds = measure_wall_time(
        [tnc, "contract", network / "net.json", "--dtype", "complex64", "-o", "a.json"], directory
    )
    result = json.loads((directory / "a.json").read_text())
    times = []
    for repeats in (256, 2048):
        command = [sys.executable, "-c", COTENGRA_SCRIPT, network, str(repeats)]
        if output := subprocess.run(command, check=True, capture_output=True).stdout:
            seconds, *value = json.loads(output)
            np.testing.assert_allclose(
                complex(result["real"], result["imag"]), complex(*value), 2e-3
            )
            times.append(seconds)
    print_row(
        "Sycamore, 10 cycles, complex64, complete command", tnc_seconds, min(times), "cotengra"
    )


def time_gradients(tnc: Path, data: Path, directory: Path) -> None:
    for case in cases.read_networks(data):
        if case.name in ("queen5_wcsp", "mera_open"):  # autograd would need tens of gigabytes
            continue
        arrays = engine.make_arrays(case)
        engine.write_case(case, arrays, directory)
        forward, tnc_seconds = (
            measure_contract_time(tnc, directory, "contract"),
            measure_contract_time(tnc, directory, "grad"),
        )
        tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]
        shapes = [array.shape for array in arrays]
        expression = opt_einsum.contract_expression(case.equation(), *shapes, optimize=case.path)

        def run_autograd(expression=expression, tensors=tensors) -> tuple:
            return torch.autograd.grad(expression(*tensors).sum(), tensors)

        with h5py.File(directory / "out.h5") as file:
            np.testing.assert_allclose(file["grad/0"][()], run_autograd()[0], 1e-9)
        baseline_seconds = engine.measure_minimum(
            lambda call=run_autograd: engine.time_call(call), 0.5, 3
        )
        print_row(
            f"Gradients of `{case.name}` ({tnc_seconds / forward:.1f} contractions)",
            tnc_seconds,
            baseline_seconds,
            "PyTorch",
        )


def time_dense_products(tnc: Path, directory: Path) -> None:
    case = cases.make_pair("", "float64", "ik,kj->ij", {"*": 2048})
    engine.write_case(case, engine.make_arrays(case), directory)
    tnc_seconds = measure_contract_time(tnc, directory, "contract")
    print_row(
        "Dense product",
        tnc_seconds,
        measure_contract_time(tnc, directory, "contract", "--threads", "1"),
        "tnc, one thread",
    )
    print_row(
        "Dense max-plus",
        measure_contract_time(tnc, directory, "contract", "--semiring", "max-plus"),
        tnc_seconds,
        "tnc, sum-product",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc", type=Path)
    parser.add_argument("data", type=Path, help="the directory that contains networks/run")
    parser.add_argument("--sets", default="files,sycamore,gradients,dense")
    options = parser.parse_args()
    tnc, data = options.tnc.resolve(), options.data.resolve()
    print("\n| Job | tnc, ms | Baseline, ms | Baseline | Ratio |\n| --- | --: | --: | --- | --: |")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sets = {
            "files": lambda: time_files(tnc, directory),
            "sycamore": lambda: time_sycamore(tnc, data, directory),
            "gradients": lambda: time_gradients(tnc, data, directory),
            "dense": lambda: time_dense_products(tnc, directory),
        }
        for selected in options.sets.split(","):
            sets[selected]()


if __name__ == "__main__":
    main()

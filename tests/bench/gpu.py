"""Checks tnc on a GPU, and compares its speed with the faster of PyTorch and cuTensorNet.

All three run the same path and slices in the same precision, warm, on the same tensors in device
memory. Each result is verified against a double-precision reference. cuTensorNet is optional.
"""

import argparse
import concurrent.futures
import dataclasses
import functools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import gpu_cases
import torch
from gpu_cases import ContractionCase
from gpu_worker import HAS_CUTENSORNET, Case, Worker

TABLE_PARTS = ["pairs", "networks", "slices", "gradients", "svd"]
PARTS = ["selftest", *TABLE_PARTS, "file", "file-baseline", "sanitizer"]
MEAN_TARGET, MIN_TARGET, COPY_PERCENT_TARGET, TFLOPS_TARGET, FILE_TARGET = 2, 0.95, 85, 100, 5
GRADIENT_NETWORKS = ["lm_sentence", "matrix_chain", "mera_open", "mps_overlap"]
SANITIZED_CASES = ["plain GEMM", "replicated", "slots", "many small", "value", "fused, repeated"]


class Benchmark:
    def __init__(self, options: argparse.Namespace, temporary_directory: Path) -> None:
        self.options = options
        self.temporary_directory = temporary_directory
        self.deadline = time.monotonic() + options.seconds
        self.failures: list[str] = []
        self.worker = Worker(options.library, options.device)
        self.speedups: dict[str, float] = {}
        self.copy_percentages: dict[str, float] = {}
        self.tensor_core_tflops: dict[str, float] = {}
        self.copy_bytes_per_second = math.nan
        # Without a CUDA toolkit, child processes load PyTorch's cuBLAS and cuSOLVER.
        packaged = Path(torch.__file__).parent.parent.glob("nvidia/*/lib")
        paths = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, packaged)])
        self.environment = os.environ | {"LD_LIBRARY_PATH": ":".join(paths)}

    def get_timeout(self, seconds: float) -> float:
        return min(seconds, self.deadline - time.monotonic())

    def run_command(self, *command: Any) -> str:
        timeout = self.get_timeout(self.options.command_timeout)
        if timeout <= 0:
            raise RuntimeError("the deadline has passed")
        process = subprocess.run(
            [str(argument) for argument in command],
            env=self.environment,
            timeout=timeout,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            output = (process.stdout + process.stderr).strip()[-1500:]
            raise RuntimeError(f"exit status {process.returncode}: {output}")
        return process.stdout

    def run_tnc(self, *arguments: Any) -> str:
        return self.run_command(self.options.tnc, *arguments)

    def run_part(self, name: str, action: Callable[[], None]) -> None:
        start = time.monotonic()
        try:
            action()
        except (RuntimeError, OSError, subprocess.TimeoutExpired) as exception:
            self.failures.append(name)
            print(f"\n{name} FAILED: {exception}")
        print(f"\n({name}: {time.monotonic() - start:.1f} s)")


def convert_circuit(benchmark: Benchmark, cycle_count: int) -> Path:
    circuit = benchmark.options.data / f"circuits/sycamore_n53_m{cycle_count}.qsim"
    network = benchmark.temporary_directory / f"sycamore_m{cycle_count}.json"
    benchmark.run_tnc("circuit", circuit, "-o", network)
    return network


def load_circuit_case(benchmark: Benchmark, name: str, dtype: str, network: Path) -> Case:
    plan = (benchmark.options.plans or benchmark.temporary_directory) / f"{name}.plan.json"
    if not plan.exists():
        search = ["--device", "cuda", "--dtype", dtype, "--max-width", 28, "--time", 3]
        benchmark.run_tnc("plan", network, *search, "-o", plan)
    documents = (json.loads(path.read_text()) for path in (network, plan))
    return gpu_cases.make_circuit_case(name, dtype, *documents)


def is_selected(options: argparse.Namespace, name: str) -> bool:
    return any(substring in name for substring in options.only.split(","))


def list_cases(benchmark: Benchmark, part: str) -> list[Case]:
    options = benchmark.options
    if part == "svd":
        return [*gpu_cases.make_svd_cases()]
    if part == "pairs":
        pairs = map(gpu_cases.convert_case, cases.read_pairs(options.data))
        return [*pairs, *gpu_cases.make_tensor_core_cases()]
    if part == "slices":
        if not is_selected(options, "sycamore_m20"):
            return []
        network = convert_circuit(benchmark, 20)
        return [load_circuit_case(benchmark, "sycamore_m20", "complex64", network)]
    networks = [gpu_cases.convert_case(case) for case in cases.read_networks(options.data)]
    if part == "gradients":
        return [
            dataclasses.replace(case, name=f"grad_{case.name}", has_gradients=True)
            for case in networks
            if case.name in GRADIENT_NETWORKS
        ]
    network = options.data / "networks/sycamore_m10/net.json"
    if network.exists() and is_selected(options, "sycamore_m10"):
        return [*networks, load_circuit_case(benchmark, "sycamore_m10", "complex128", network)]
    return [*networks]


def format_number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3g}" if value < 100 else f"{value:.0f}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_table(benchmark: Benchmark, part: str) -> None:
    options = benchmark.options
    selected = [case for case in list_cases(benchmark, part) if is_selected(options, case.name)]
    if not selected:
        return
    columns = ["tnc, ms", "PyTorch, ms", "cuTensorNet, ms", "Speedup", "tnc's error", "PyTorch's"]
    columns += ["% of copy", "TFLOP/s"] if part == "pairs" else []
    print(f"\n## {part}\n")
    print_row("Case", *columns)
    print_row("---", *["--:"] * len(columns))
    notes, speedups = [], []
    for case in selected:
        result = benchmark.worker.measure_case(case, lambda: benchmark.get_timeout(options.timeout))
        times = [result.get_best_seconds(name) for name in ("tnc", "PyTorch", "cuTensorNet")]
        speedup = result.get_best_seconds("PyTorch", "cuTensorNet") / times[0]
        errors = [result.relative_errors.get(name) for name in ("tnc", "PyTorch")]
        cells = [format_number(1e3 * seconds) for seconds in times] + [format_number(speedup)]
        cells += ["" if error is None else f"{error:.1e}" for error in errors]
        if math.isnan(times[0]):
            benchmark.failures.append(case.name)
            cells[0] = "FAILED"
        if not math.isnan(speedup):
            speedups.append(speedup)
            if part in ("pairs", "networks", "slices"):
                benchmark.speedups[case.name] = speedup
        if part == "pairs" and isinstance(case, ContractionCase) and not math.isnan(times[0]):
            benchmark.copy_bytes_per_second = result.copy_bytes_per_second
            percentage = 100 * case.count_bytes() / times[0] / result.copy_bytes_per_second
            tflops = case.count_flops() / times[0] / 1e12
            cells += [format_number(percentage), format_number(tflops)]
            if case.is_memory_bound():
                benchmark.copy_percentages[case.name] = percentage
            if case.name.endswith("_64x64"):
                benchmark.tensor_core_tflops[case.name] = tflops
        print_row(f"`{case.name}`", *cells)
        for name, message in result.failures.items():
            notes.append(f"- `{case.name}`, {name}: {' '.join(message.split())[:300]}")
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"\nGeometric mean {mean:.2f}, over {len(speedups)} of {len(selected)} cases.")
    if notes:
        print("", *notes, sep="\n")


def print_minimum(description: str, values: dict[str, float], target: float) -> None:
    if values:
        name = min(values, key=values.__getitem__)
        print(f"- Minimum {description}: {values[name]:.3g}, on `{name}` (target {target}).")


def print_summary(benchmark: Benchmark) -> None:
    if not benchmark.speedups:
        return
    mean = statistics.geometric_mean(benchmark.speedups.values())
    print(f"\n## Summary of {len(benchmark.speedups)} contractions\n")
    print(f"- Geometric mean of the speedup: {mean:.2f} (target {MEAN_TARGET}).")
    print_minimum("speedup", benchmark.speedups, MIN_TARGET)
    bandwidth = f"{benchmark.copy_bytes_per_second / 1e9:.0f} GB/s"
    description = f"% of copy bandwidth ({bandwidth}) on a memory-bound step"
    print_minimum(description, benchmark.copy_percentages, COPY_PERCENT_TARGET)
    description = "TFLOP/s with 64 terms and 64 columns"
    print_minimum(description, benchmark.tensor_core_tflops, TFLOPS_TARGET)


def time_file_to_answer(benchmark: Benchmark) -> None:
    options = benchmark.options
    network = convert_circuit(benchmark, 12)
    print("\n## Sycamore at 12 cycles in complex64, from file to answer\n")
    print_row("Program", "Seconds", "Amplitude")
    print_row("---", "--:", "---")

    def time_command(name: str, *command: Any) -> tuple[float, complex]:
        start = time.monotonic()
        result = json.loads(benchmark.run_command(*command))
        seconds, amplitude = time.monotonic() - start, complex(result["real"], result["imag"])
        print_row(name, format_number(seconds), f"{amplitude:.6e}")
        return seconds, amplitude

    report_path = benchmark.temporary_directory / "report.json"
    command = [options.tnc, "contract", network, "--dtype", "complex64", "--device", options.device]
    seconds, amplitude = time_command("tnc", *command, f"--report={report_path}")
    expected, notes = options.amplitude, []
    if "file-baseline" in options.parts and HAS_CUTENSORNET:
        script = Path(__file__).with_name("gpu_amplitude.py")
        try:
            peer_seconds, expected = time_command("cuTensorNet", sys.executable, script, network)
            notes.append(f"Speedup {peer_seconds / seconds:.2f} (target {FILE_TARGET}).")
        except (RuntimeError, subprocess.TimeoutExpired) as exception:
            notes.append(f"cuTensorNet failed: {exception}")
    report = json.loads(report_path.read_text())
    keys = ["plan_seconds", "contract_seconds", "runtime_est", "flop_count", "num_slices"]
    notes.append("tnc: " + ", ".join(f"{key} {report[key]:.3g}" for key in keys) + ".")
    try:
        if expected is None:
            expected = time_command("tnc on another path", *command, "--seed", 1)[1]
    finally:
        print("", *notes, sep="\n")
    if not abs(amplitude - expected) <= 1e-3 * abs(expected):
        raise RuntimeError(f"the amplitude is {amplitude}, expected {expected}")


def run_sanitizer(benchmark: Benchmark, tool: str) -> None:
    sanitizer = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not sanitizer:
        print(f"\n{tool}: skipped, because compute-sanitizer is not installed")
        return
    # tnc checks its own calls, and NVIDIA's libraries probe the driver with calls that may fail.
    command = [sanitizer, "--tool", tool, "--error-exitcode", 9, "--report-api-errors", "no"]
    if tool != "memcheck":  # excludes cuBLAS's kernels
        command += ["--kernel-name", "kns=tnc_"]
    selftest = [benchmark.options.tnc, "selftest", "--device", "cuda", *SANITIZED_CASES]
    benchmark.run_command(*command, *selftest)
    print(f"\n{tool}: no errors")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tnc", type=Path, help="the executable; libtnc.so.0 is beside it or in ../lib/tnc")
    add("data", type=Path, nargs="?", help="the directory that contains networks/ and circuits/")
    add("--parts", default=",".join(PARTS), help="a subset of %(default)s")
    add("--only", default="", help="comma-separated substrings that select cases by name")
    add("--plans", type=Path, help="a directory that caches sycamore_m{10,20}.plan.json")
    add("--amplitude", type=complex, help="the known result at 12 cycles, which saves a second run")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--seconds", type=float, default=470, help="the timeout of the whole check")
    add("--timeout", type=float, default=30, help="of one implementation on one case, in seconds")
    add("--command-timeout", type=float, default=90, help="of a command, in seconds")
    options = parser.parse_args()
    options.tnc, options.parts = options.tnc.resolve(), options.parts.split(",")
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"--parts has {', '.join(unknown)}, expected a subset of {','.join(PARTS)}")
    if options.data and not (options.data / "networks/pairs.tsv").exists():
        parser.error(f"{options.data} has no networks/pairs.tsv")
    paths = [options.tnc.parent / name / "libtnc.so.0" for name in (".", "../lib/tnc", "../lib")]
    options.library = next((path for path in paths if path.exists()), None)
    if not options.library:
        parser.error(f"libtnc.so.0 is neither beside {options.tnc} nor in ../lib/tnc")
    return options


def run_parts(benchmark: Benchmark) -> None:
    options = benchmark.options
    benchmark.run_part("devices", lambda: print(benchmark.run_tnc("devices"), end=""))
    print(f"\nPyTorch {torch.__version__}, {'with' if HAS_CUTENSORNET else 'without'} cuTensorNet.")
    if "selftest" in options.parts:
        selftest = ["selftest", "--device", options.device]
        benchmark.run_part("selftest", lambda: print(benchmark.run_tnc(*selftest), end=""))
    if options.data:
        for part in TABLE_PARTS:
            if part in options.parts:
                benchmark.run_part(part, functools.partial(print_table, benchmark, part))
        benchmark.worker.stop_process()
        print_summary(benchmark)
        if {"file", "file-baseline"} & set(options.parts) and is_selected(options, "sycamore_m12"):
            benchmark.run_part("file", functools.partial(time_file_to_answer, benchmark))
    else:
        print("\nNothing is timed, because no data directory was given.")
    if "sanitizer" in options.parts:
        tools = ["memcheck", "racecheck", "synccheck"]
        actions = [functools.partial(run_sanitizer, benchmark, tool) for tool in tools]
        with concurrent.futures.ThreadPoolExecutor() as executor:
            list(executor.map(benchmark.run_part, tools, actions))


def main() -> None:
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark = Benchmark(options, Path(temporary_directory))
        run_parts(benchmark)
    if benchmark.failures:
        sys.exit(f"FAILED: {', '.join(benchmark.failures)}")


if __name__ == "__main__":
    main()

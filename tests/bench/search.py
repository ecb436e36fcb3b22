"""Measures tnc's plans against the published records and against other optimizers, and its scaling.

Every cost is recomputed from the path. tnc's cost is the median over the seeds.
"""

import argparse
import importlib
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_baselines import BASELINES
from search_networks import GENERATED, SCALABLE, Network, compute_cost, load_network

# The network, the limit on width, the seconds, and the best published log2 cost.
RECORDS = (
    ("sycamore_53_20_0", None, 3, 59.85),
    ("surfacecode_d21", None, 3, 47.36),
    ("reg3_250", None, 3, 39.88),
    ("linkage_15", None, 3, 30.42),
    ("qft_27", None, 3, 29.61),
    ("dbn_13", None, 3, 28.03),
    ("ksg", None, 30, 36.36),
    ("reg3_1000", None, 30, 128.90),
    ("nqueens_28", None, 30, 120.71),
    ("sycamore_53_20_0", 30, 30, 61.97),
)
FROM_COTENGRA = ("cubic_6x6x10", "qucirc_rrzz_n56_d13", "rand_50_5_a", "mps_mpo_L100_chi64_D5")
PLOTTED = ("sycamore_53_20_0", "surfacecode_d21", "reg3_250", "ksg", "reg3_1000")


@dataclass
class Bench:
    tnc: Path
    data: Path
    directory: Path
    seed_count: int
    thread_count: int

    def load_public(self, name: str) -> Network:
        return load_network(self.data / "networks" / "plan" / f"{name}.json")

    def build_command(self, network: Network, *options: object) -> list[str]:
        network.save(self.directory / "net.json")
        arguments = (
            self.tnc,
            "plan",
            self.directory / "net.json",
            "--threads",
            self.thread_count,
            *options,
        )
        return [str(argument) for argument in (*arguments, "--device", "cpu")]

    def find_plan(
        self, network: Network, width: int | None, *options: object
    ) -> tuple[float, float]:
        """The log2 cost and the width of tnc's plan."""
        limit = () if width is None else ("--max-width", width)
        command = self.build_command(
            network, "--objective", "flops", "--memory", "none", *limit, *options
        )
        plan = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        chunks = {int(entry["mode"]): entry["sliced_extent"] for entry in plan["slicing_config"]}
        cost, actual_width = compute_cost(network, plan["path"], chunks)
        if abs(cost - plan["log2_cost"]) > 1e-6 or actual_width > (width or math.inf) + 1e-9:
            raise SystemExit(f"tnc reports {plan['log2_cost']}, for {cost} at width {actual_width}")
        return cost, actual_width

    def measure_costs(self, network: Network, width: int | None, seconds: float) -> list[float]:
        return sorted(
            self.find_plan(network, width, "--time", seconds, "--seed", seed)[0]
            for seed in range(1, self.seed_count + 1)
        )


def get_name(function: Any) -> str:
    """Returns the name of a make_NAME or run_NAME function without its verb."""
    return str(function.__name__).partition("_")[2]


def print_row(*cells: object) -> None:
    texts = (f"{c:.2f}" if isinstance(c, float) else "" if c is None else str(c) for c in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def print_heading(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def compare_with_records(bench: Bench) -> None:
    print_heading("Network", "Width", "Seconds", "Record", "tnc", "Range")
    for name, width, seconds, record in RECORDS:
        costs = bench.measure_costs(bench.load_public(name), width, seconds)
        spread = f"{costs[0]:.2f} to {costs[-1]:.2f}"
        print_row(f"`{name}`", width, seconds, record, statistics.median(costs), spread)


def list_baseline_cases(bench: Bench) -> Iterator[tuple[str, Network, int | None]]:
    """Each network unsliced, and sliced to 3/4 of its width unless its inputs are wider."""
    networks = {name: bench.load_public(name) for name in FROM_COTENGRA}
    networks |= {get_name(make): make(random.Random(1)) for make in GENERATED}
    for name, network in networks.items():
        yield name, network, None
        width = round(0.75 * bench.find_plan(network, None, "--effort", 200)[1])
        if all(math.prod(map(network.extents.__getitem__, t)) <= 2**width for t in network.inputs):
            yield name, network, width


def measure_baseline(
    baseline: int, network: Network, width: int | None, seconds: float, file: Path
) -> str:
    if not file.exists():
        file.write_text(
            json.dumps(compute_cost(network, *BASELINES[baseline](network, seconds, width)))
        )
    cost, actual_width = json.loads(file.read_text())
    return f"{cost:.2f}" + (
        f" (width {actual_width:.1f})" if actual_width > (width or math.inf) + 1e-9 else ""
    )


def compare_with_baselines(bench: Bench, seconds: float, cache: Path) -> None:
    cases = list(list_baseline_cases(bench))
    os.environ["RAYON_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(bench.thread_count) as pool:
        jobs = [
            [
                pool.submit(
                    measure_baseline,
                    index,
                    network,
                    width,
                    seconds,
                    cache / f"{get_name(baseline)}-{name}-{width}-{seconds}.json",
                )
                for index, baseline in enumerate(BASELINES)
            ]
            for name, network, width in cases
        ]
    print_heading(
        "Network",
        "Width",
        *(f"{get_name(baseline)}, {seconds:g} s" for baseline in BASELINES),
        "tnc, 1 s",
    )
    for (name, network, width), results in zip(cases, jobs, strict=True):
        cost = statistics.median(bench.measure_costs(network, width, 1))
        print_row(f"`{name}`", width, *(result.result() for result in results), cost)


def measure_scaling(bench: Bench) -> None:
    print_heading(
        "Network", "Tensors", "Search, s", "Full command, s", "Peak memory, MiB", "log2 cost"
    )
    report = bench.directory / "plan.json"
    for make in SCALABLE:
        for count in (50_000, 500_000):
            # A child's peak would count this process's memory, so GNU time starts it.
            command = ["time", "-f", "%M", *bench.build_command(make(count), "-o", report)]
            runs = []
            for _ in range(3):
                start_time = time.monotonic()
                peak = subprocess.run(command, check=True, stderr=subprocess.PIPE).stderr.split()[
                    -1
                ]
                runs.append((time.monotonic() - start_time, json.loads(report.read_text())))
            seconds, plan = min(runs, key=lambda run: run[0])
            metrics = (plan["plan_seconds"], seconds, int(peak) // 1024, float(plan["log2_cost"]))
            print_row(f"`{get_name(make)}`", f"{count:,}", *metrics)


def measure_estimates(bench: Bench) -> None:
    """Published paths, and tnc's plans for the default objective, for flops, and a width limit."""
    runs: list[tuple[str, Path, tuple[object, ...]]] = []
    for name in "queen5_wcsp", "mera_open":
        file = bench.data / "networks" / "run" / f"{name}.json"
        runs += [(name, file, ("--plan", file.with_suffix(".plan.json"))), (name, file, ())]
    for name, width in ("linkage_15", 21), ("dbn_13", 16), ("qft_27", 20):
        file = bench.data / "networks" / "plan" / f"{name}.json"
        runs += [(name, file, o) for o in ((), ("--objective", "flops"), ("--max-width", width))]
    print_heading("Network", "Plan", "`runtime_est`, s", "Measured, s", "Ratio")
    report, result = bench.directory / "report.json", bench.directory / "result.h5"
    for name, file, options in runs:
        command = [bench.tnc, "contract", file, "--random", 1, "--device", "cpu", "-o", result]
        command += ["--threads", bench.thread_count, f"--report={report}", *options]
        reports = []
        for _ in range(3):
            subprocess.run([str(argument) for argument in command], check=True)
            reports.append(json.loads(report.read_text()))
        best = min(reports, key=lambda run: run["contract_seconds"])
        estimate, seconds = best["runtime_est"], best["contract_seconds"]
        plan = "published" if "--plan" in options else " ".join(map(str, options)) or "default"
        print_row(f"`{name}`", plan, estimate, seconds, estimate / seconds)


def plot_convergence(bench: Bench, file: Path) -> None:
    pyplot: Any = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tnc", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(6, 3.2), layout="constrained")
    budgets = (0.03, 0.1, 0.3, 1, 3)
    for name, width, _, record in RECORDS:
        if name in PLOTTED and width is None:
            network = bench.load_public(name)
            gaps = [
                statistics.median(bench.measure_costs(network, None, t)) - record for t in budgets
            ]
            axes.plot(budgets, gaps, marker="o", markersize=3, label=name)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xscale="log", xlabel="seconds of search", ylabel="log2 cost above the record")
    axes.set_ylim(top=8)
    axes.set_xticks(budgets, [f"{seconds:g}" for seconds in budgets])
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc", type=Path)
    parser.add_argument("data", type=Path, help="the directory that contains networks/plan")
    sections = ["records", "baselines", "scaling", "estimates", "plot"]
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--seeds", dest="seed_count", type=int, default=3)
    parser.add_argument("--threads", dest="thread_count", type=int, default=2)
    parser.add_argument("--baseline-seconds", type=float, default=30.0)
    parser.add_argument(
        "--baseline-cache", type=Path, help="a directory that caches the baselines' results"
    )
    parser.add_argument("--plot", type=Path, help="the SVG file (search.svg beside the program)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        tnc = arguments.tnc.resolve()
        bench = Bench(
            tnc, arguments.data, Path(directory), arguments.seed_count, arguments.thread_count
        )
        if "records" in arguments.only:
            compare_with_records(bench)
        if "baselines" in arguments.only:
            compare_with_baselines(
                bench, arguments.baseline_seconds, arguments.baseline_cache or bench.directory
            )
        if "scaling" in arguments.only:
            measure_scaling(bench)
        if "estimates" in arguments.only:
            measure_estimates(bench)
        if "plot" in arguments.only:
            plot_convergence(bench, arguments.plot or tnc.parent / "search.svg")


if __name__ == "__main__":
    main()

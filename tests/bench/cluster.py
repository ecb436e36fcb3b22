#!/usr/bin/env python3
"""Measures the MPI speedup and the checkpoint overhead, and checks recovery from SIGKILL.

The job is tests/clique.py's, whose value is known. Exits with 1 if a result is wrong or a target
is missed.
"""

import argparse
import contextlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
CHECKPOINT = ["--checkpoint", "run.ckpt"]


class Job:
    """The network in the working directory, and the commands that contract it."""

    def __init__(self, tnc: Path, mpirun: str, extent: int) -> None:
        self.tnc, self.mpirun = str(tnc), mpirun
        self.value = float(
            subprocess.check_output([sys.executable, TESTS / "clique.py", str(extent)])
        )

    def build_command(self, ranks: int, options: list[str]) -> list[str]:
        command = [
            self.tnc,
            "contract",
            "net.json",
            "--threads",
            "1",
            "-o",
            "out.json",
            *options,
        ]
        return command if ranks == 1 else [self.mpirun, "-n", str(ranks), *command, "--mpi"]

    def check_result(self) -> None:
        actual = json.loads(Path("out.json").read_text())["real"]
        if abs(actual / self.value - 1) > 1e-11:
            sys.exit(f"wrong result: {actual}, expected {self.value}")

    def measure_seconds(self, ranks: int, options: list[str]) -> float:
        """Times the full command, including the launcher, with no initial checkpoint."""
        Path("run.ckpt").unlink(missing_ok=True)
        start_time = time.perf_counter()
        subprocess.run(self.build_command(ranks, options), check=True, stdin=subprocess.DEVNULL)
        seconds = time.perf_counter() - start_time
        self.check_result()
        return seconds


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_variants(job: Job, repeats: int, *variants: tuple[int, list[str]]) -> float:
    """Returns the ratio of two variants' minimum times. They alternate, so noise affects both."""
    runs: list[list[tuple[float, float]]] = [[] for _ in variants]
    for _ in range(repeats):
        for variant, samples in zip(variants, runs, strict=True):
            before = get_child_cpu_seconds()
            samples.append((job.measure_seconds(*variant), get_child_cpu_seconds() - before))
    # A best run that is much longer than its CPU time indicates a busy machine.
    for (ranks, options), samples in zip(variants, runs, strict=True):
        samples.sort()
        print(
            f"  {ranks} x {' '.join(options)}: best {samples[0][0]:.2f} s "
            f"(CPU {samples[0][1]:.2f} s), median {samples[len(samples) // 2][0]:.2f} s, "
            f"worst {samples[-1][0]:.2f} s"
        )
    return runs[0][0][0] / runs[1][0][0]


def make_plan(job: Job) -> list[str]:
    plan = [
        job.tnc,
        "plan",
        "net.json",
        "--threads",
        "1",
        "--min-slices",
        "200",
        "-o",
        "plan.json",
    ]
    subprocess.run(plan, check=True)
    return ["--plan", "plan.json"]


def measure_ranks(job: Job, repeats: int) -> bool:
    plan = make_plan(job)
    speedup = compare_variants(job, repeats, (1, plan), (2, plan))
    print(f"two ranks: {speedup:.2f} times as fast as one (target 1.8)")
    return speedup >= 1.8


def measure_checkpoints(job: Job, repeats: int) -> bool:
    plan = make_plan(job)
    cost = compare_variants(job, repeats, (1, plan + CHECKPOINT), (1, plan)) - 1
    print(f"checkpoints: cost {cost:.1%} (target under 2%)")
    return cost < 0.02


def kill_process_tree(parent: int) -> None:
    """Recurses, since a launcher puts each rank in its own process group."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(parent, signal.SIGSTOP)
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            for child in children.read_text().split():
                kill_process_tree(int(child))
        os.kill(parent, signal.SIGKILL)


def measure_kills(job: Job, count: int, max_ranks: int) -> bool:
    """Each job is killed and resumed until it completes."""
    rng = random.Random(1)
    # Continuous saving makes a kill during a write likely.
    options = [*make_plan(job), *CHECKPOINT, "--save-every", "0.001"]
    durations = {ranks: job.measure_seconds(ranks, options) for ranks in range(1, max_ranks + 1)}
    counts: Counter[str] = Counter()
    while counts["kills"] < count:
        Path("run.ckpt").unlink()
        Path("out.json").unlink()
        while True:
            ranks = rng.randint(1, max_ranks)
            timeout = rng.uniform(0, durations[ranks]) if counts["kills"] < count else None
            with subprocess.Popen(
                job.build_command(ranks, options),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            ) as run:
                try:
                    stderr = run.communicate(timeout=timeout)[1]
                except subprocess.TimeoutExpired:
                    kill_process_tree(run.pid)
                    durations[ranks] *= 1.05
                    counts["kills"] += 1
                    counts["with ranks"] += ranks > 1
                    if Path("out.json").exists():
                        job.check_result()
                    continue
            if run.returncode != 0:
                sys.exit(f"a resumed run failed: {stderr}")
            job.check_result()
            # This keeps about five kills per job at any machine load.
            durations[ranks] *= 0.8
            counts["jobs"] += 1
            break
    print(
        f"kills: {count} ({counts['with ranks']} of several ranks, "
        f"{len(list(Path().glob('.tnc-*')))} during a write); all {counts['jobs']} results are correct"
    )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", choices=["ranks", "checkpoints", "kills"])
    parser.add_argument("--extent", type=int, help="of the job (700, or 300 for kills)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--ranks", type=int, default=2, help="the maximum; 1 disables MPI")
    parser.add_argument("--mpirun", default=os.environ.get("MPIRUN", "mpirun"))
    arguments = parser.parse_args()
    if not arguments.tnc.with_name("libtnc-mpi.so").exists():
        print("tnc is built without MPI, so only one rank is used")
        arguments.ranks = 1
    lines = (TESTS / "local_mpi.env").read_text().splitlines()
    os.environ.update(line.split("=", 1) for line in lines if not line.startswith("#"))
    sys.stdout.reconfigure(line_buffering=True)
    passed = True
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        # Killed ranks cannot remove their temporary files.
        os.environ.update(TMPDIR=directory, OMPI_MCA_btl_vader_backing_directory=directory)
        if arguments.only != "kills":
            job = Job(arguments.tnc, arguments.mpirun, arguments.extent or 700)
            if arguments.only != "checkpoints" and arguments.ranks > 1:
                passed &= measure_ranks(job, arguments.repeats)
            if arguments.only != "ranks":
                passed &= measure_checkpoints(job, arguments.repeats)
        if arguments.only in (None, "kills"):
            job = Job(arguments.tnc, arguments.mpirun, arguments.extent or 300)
            passed &= measure_kills(job, arguments.kills, arguments.ranks)
    sys.exit(not passed)


if __name__ == "__main__":
    main()

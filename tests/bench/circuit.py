"""Times tnc circuit | tnc contract: against quimb, in batches, and with and without hyperedges.

Sycamore is measured in wall time on all cores, and the batches in CPU time on one thread.
DATA holds circuits/sycamore_n53_m10.qsim.
The comparison needs quimb, cotengra and kahypar.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SYCAMORE_AMPLITUDE = 4.062295649832887e-09 - 7.80608802714757e-09j
CONTRACT = ["contract", "--dtype=complex64", "--device=cpu"]
SINGLE_THREADED = [*CONTRACT, "--threads=1"]
ROW_COUNT, COLUMN_COUNT, DEPTH, AMPLITUDE_COUNT = 5, 6, 12, 1000


def get_cpu_seconds() -> float:
    """CPU seconds including child processes, which other load on the machine affects least."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def run_pipeline(
    tnc: str, circuit: list[str], command: list[str], clock: Callable[[], float] = get_cpu_seconds
) -> tuple[float, Any]:
    start = clock()
    with subprocess.Popen([tnc, "circuit", *circuit], stdout=subprocess.PIPE) as producer:
        text = subprocess.check_output([tnc, *command], stdin=producer.stdout)
    return clock() - start, json.loads(text)


def time_quimb(path: Path, trial_count: int) -> tuple[float, complex]:
    """From the file to the amplitude, after the imports.

    Partitioning with reconfiguration was the fastest way to a good tree. The tree is sliced only
    if a tensor would exceed 2 GiB.
    """
    import cotengra
    import quimb.tensor

    start = time.monotonic()
    circuit = quimb.tensor.Circuit.from_qsim_file(str(path))
    optimizer = cotengra.HyperOptimizer(
        max_repeats=trial_count,
        minimize="combo",
        methods=["kahypar"],
        reconf_opts={},
        parallel=len(os.sched_getaffinity(0)),
    )
    network = circuit.amplitude_tn("0" * circuit.N).astype("complex64")
    tree = network.contraction_tree(optimizer, output_inds=())
    if tree.max_size() > 2**28:
        tree.slice_and_reconfigure_(target_size=2**28)
    value = network.contract(all, optimize=tree, output_inds=())
    return time.monotonic() - start, complex(value)


def time_sycamore(options: argparse.Namespace) -> None:
    path = options.data / "circuits" / "sycamore_n53_m10.qsim"
    times = []
    for seed in range(options.runs):
        seconds, result = run_pipeline(
            options.tnc, [str(path)], [*CONTRACT, f"--seed={seed}"], time.monotonic
        )
        error = abs(complex(result["real"], result["imag"]) / SYCAMORE_AMPLITUDE - 1)
        if error > 2e-3:
            sys.exit(f"the amplitude is off by {error:.1e}")
        times.append(seconds)
    tnc_seconds = statistics.median(times)
    print(
        f"Sycamore, 10 cycles: tnc {tnc_seconds:.2f} s ({min(times):.2f} to {max(times):.2f}),",
        end=" ",
    )
    print(f"relative error {error:.0e}")
    try:
        time_quimb(write_random_circuit(options.directory, "grid4-fs", 6), 4)  # warm-up
    except ImportError as missing:
        print(f"  no comparison: {missing}")
        return
    for trial_count in options.budgets:
        seconds, value = sorted(
            (time_quimb(path, trial_count) for _ in range(3)), key=lambda run: run[0]
        )[1]
        # quimb's roots of X, Y and W have other global phases.
        error = abs(abs(value / SYCAMORE_AMPLITUDE) - 1)
        print(
            f"  quimb, {trial_count} trials: {seconds:.1f} s, {seconds / tnc_seconds:.0f} times",
            end=" ",
        )
        print(f"as long; modulus off by {error:.0e}")


def list_couplers(layout: str, cycle: int) -> list[tuple[int, int]]:
    """The coupled pairs of a cycle. The period is 2 cycles on a chain, and 4 or 8 on a grid."""
    if layout == "chain":
        return [(q, q + 1) for q in range(cycle % 2, ROW_COUNT * COLUMN_COUNT - 1, 2)]
    pairs = []
    for qubit in range(ROW_COUNT * COLUMN_COUNT):
        row, column = divmod(qubit, COLUMN_COUNT)
        is_horizontal = cycle % 4 < 2
        position, offset, length = (
            (column, row, COLUMN_COUNT) if is_horizontal else (row, column, ROW_COUNT)
        )
        if layout == "grid4":
            is_active = (position + offset + cycle) % 2 == 0
        else:
            is_active = (position + 2 * offset) % 4 == cycle % 2 * 2 + cycle // 4 % 2
        if is_active and position + 1 < length:
            pairs.append((qubit, qubit + (1 if is_horizontal else COLUMN_COUNT)))
    return pairs


def write_random_circuit(directory: Path, kind: str, depth: int) -> Path:
    """A cycle is random one-qubit gates and then two-qubit gates. A last layer has only the former."""
    layout, gate = kind.split("-")
    angles = " 1.52 0.51" if gate == "fs" else ""
    rng = random.Random(0)
    lines = [str(ROW_COUNT * COLUMN_COUNT)]
    for cycle in range(depth + 1):
        for qubit in range(ROW_COUNT * COLUMN_COUNT):
            lines.append(f"{2 * cycle} {rng.choice(['x_1_2', 'y_1_2', 'hz_1_2'])} {qubit}")
        if cycle < depth:
            lines += [
                f"{2 * cycle + 1} {gate} {a} {b}{angles}" for a, b in list_couplers(layout, cycle)
            ]
    path = directory / f"{kind}-{depth}.qsim"
    path.write_text("\n".join(lines))
    return path


def time_batches(options: argparse.Namespace) -> None:
    rng = random.Random(0)
    strings = [
        "".join(rng.choices("01", k=ROW_COUNT * COLUMN_COUNT)) for _ in range(AMPLITUDE_COUNT)
    ]
    bits = options.directory / "bits.txt"
    bits.write_text("\n".join(strings))
    for kind in options.batches:
        path = str(write_random_circuit(options.directory, kind, DEPTH))
        sample = strings[: 4 * options.runs]
        single_runs = [
            run_pipeline(options.tnc, [path, f"--bits={s}"], SINGLE_THREADED) for s in sample
        ]
        batch_runs = [
            run_pipeline(
                options.tnc, [path, f"--bits-file={bits}"], [*SINGLE_THREADED, f"--seed={seed}"]
            )
            for seed in range(options.runs)
        ]
        batch_result = batch_runs[0][1]
        for k, (_, single) in enumerate(single_runs):
            difference = complex(
                single["real"] - batch_result["real"][k], single["imag"] - batch_result["imag"][k]
            )
            if abs(difference) > 1e-3 * 2 ** (-ROW_COUNT * COLUMN_COUNT / 2):
                sys.exit(f"amplitude {k} differs between the batch and its separate run")
        single_seconds, batch_seconds = (
            statistics.median(t for t, _ in runs) for runs in (single_runs, batch_runs)
        )
        print(
            f"{AMPLITUDE_COUNT} amplitudes, {kind}: one run {single_seconds * 1e3:.1f} ms, the batch",
            end=" ",
        )
        print(
            f"{batch_seconds:.3f} s, 1/{AMPLITUDE_COUNT * single_seconds / batch_seconds:.1f} of {AMPLITUDE_COUNT} runs"
        )


def write_qaoa_circuit(directory: Path, qubit_count: int, layer_count: int) -> Path:
    """MaxCut on a ring with random chords, with each ZZ decomposed into CNOT, RZ, CNOT."""
    order = random.Random(0).sample(range(qubit_count), qubit_count)
    edges = [(q, (q + 1) % qubit_count) for q in range(qubit_count)]
    edges += zip(order[::2], order[1::2], strict=True)
    lines = [f"qreg q[{qubit_count}]; h q;"]
    for _ in range(layer_count):
        lines += [f"cx q[{a}],q[{b}]; rz(0.7) q[{b}]; cx q[{a}],q[{b}];" for a, b in edges]
        lines.append("rx(0.9) q;")
    path = directory / f"qaoa{layer_count}.qasm"
    path.write_text("\n".join(lines))
    return path


def write_fourier_circuit(directory: Path, qubit_count: int) -> Path:
    lines = [f"qreg q[{qubit_count}]; ry(0.3) q;"]
    for a in range(qubit_count):
        lines += [f"h q[{a}];"] + [
            f"cp(pi/2^{b - a}) q[{b}],q[{a}];" for b in range(a + 1, qubit_count)
        ]
    path = directory / "fourier.qasm"
    path.write_text("\n".join([*lines, "rx(0.3) q;"]))
    return path


def compare_hyperedge_costs(options: argparse.Namespace) -> None:
    cases: dict[str, list[Path | str]] = {
        "QAOA, 60 qubits, 2 layers, an amplitude": [write_qaoa_circuit(options.directory, 60, 2)],
        "QAOA, 60 qubits, 3 layers, Z0 Z1": [
            write_qaoa_circuit(options.directory, 60, 3),
            "--expect=Z0 Z1",
        ],
        "Fourier transform, 24 qubits": [write_fourier_circuit(options.directory, 24)],
        "CZ on a grid, 30 qubits, 24 cycles": [
            write_random_circuit(options.directory, "grid4-cz", 24)
        ],
        "Sycamore, 12 cycles": [options.data / "circuits" / "sycamore_n53_m12.qsim"],
    }
    plan = ["plan", "--objective=flops", "--memory=none", "--device=cpu", "--effort=1000"]
    print("log2_cost with --plain, and without:")
    for name, arguments in cases.items():
        for plain in ["--plain"], []:
            plan_report = run_pipeline(options.tnc, [*map(str, arguments), *plain], plan)[1]
            name += f"; {plan_report['log2_cost']:.1f} ({len(plan_report['path']) + 1} tensors)"
        print(f"  {name}")


def main() -> None:
    benchmarks = {
        "sycamore": time_sycamore,
        "batch": time_batches,
        "hyperedges": compare_hyperedge_costs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc")
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=benchmarks)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--budgets", type=int, nargs="+", default=[4, 6, 10])
    kinds = ["chain-cz", "chain-fs", "grid8-cz", "grid8-fs", "grid4-cz"]
    parser.add_argument("--batches", nargs="+", default=kinds, help="grid4-fs takes minutes")
    options = parser.parse_args()
    os.environ.pop("OPENBLAS_CORETYPE", None)  # a pinned kernel set would slow NumPy
    with tempfile.TemporaryDirectory() as directory:
        options.directory = Path(directory)
        for name in [options.only] if options.only else benchmarks:
            benchmarks[name](options)


if __name__ == "__main__":
    main()

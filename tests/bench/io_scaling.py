"""Times each command with each input and output format, at a tiny size, a size n and 10 n."""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np


def write_json(name: str, document: object) -> None:
    Path(name).write_text(json.dumps(document))


def write_ladder_network(count: int) -> None:
    """A ladder whose tensors are shuffled and whose labels are strings, in every notation."""
    rung_count = count // 2
    modes = [
        [3 * r + side, 3 * ((r + 1) % rung_count) + side, 3 * r + 2]
        for r in range(rung_count)
        for side in (0, 1)
    ]
    random.shuffle(modes)
    values = np.random.default_rng(1).uniform(0.1, 0.6, (count, 2, 2, 2))
    labels = [[f"bond {m}" for m in tensor_modes] for tensor_modes in modes]
    entries = [{"modes": m, "real": v} for m, v in zip(labels, values.tolist(), strict=True)]
    write_json("values.json", {"tensors": entries})
    write_json(
        "ncon.json",
        {"ncon": [[m + 1 for m in tensor_modes] for tensor_modes in modes], "data": "small.h5"},
    )
    expression = ",".join("".join(chr(0x10000 + m) for m in tensor_modes) for tensor_modes in modes)
    write_json("einsum.json", {"einsum": expression, "data": "small.h5"})
    Path("expression").write_text(expression)
    with h5py.File("small.h5", "w") as file:
        for t, array in enumerate(values):
            file[str(t)] = array
    subprocess.run("tnc plan values.json -o plan.json", shell=True, check=True)


def write_tensor_files(count: int) -> None:
    write_ladder_network(count)
    with h5py.File("small.h5") as source:
        for name, dataset in source.items():
            write_json(f"{name}.json", dataset[()].tolist())
            with h5py.File(f"{name}.h5", "w") as file:
                file["result"] = dataset[()]


def write_chain_network(count: int) -> None:
    """With a left-to-right tree as OMEinsum writes it."""
    write_json("chain.json", {"tensors": [{"modes": [0], "real": [1, 0.5]}] * count})
    leaves = "".join(f', {{"tensorindex": {t}}}]}}' for t in range(2, count + 1))
    tree = '{"args": [' * (count - 1) + '{"tensorindex": 1}' + leaves
    Path("tree.json").write_text(f'{{"tree": {tree}}}')


def make_matrix(count: int) -> np.ndarray:
    column_count = min(count // 2, 50)
    return np.random.default_rng(2).standard_normal((count // column_count, column_count))


def write_json_matrix(count: int) -> None:
    values = make_matrix(count)
    write_json("m.json", values.tolist())
    with h5py.File("m.h5", "w") as file:
        file["A"] = values
    write_json("empty_plan.json", [])
    part = "tnc contract -e ab-\\>ab m.h5:A --plan empty_plan.json --slices 0/1 -o part.json"
    subprocess.run(part, shell=True, check=True)


def write_hdf5_matrices(count: int) -> None:
    values = make_matrix(count)
    with h5py.File("m.h5", "w") as file:
        file["A"], file["swapped"] = values, values.astype(">f8")
        file["integers"] = (9 * values).astype("i4")
        file.create_dataset("chunked", data=values, chunks=True)
        file["site"] = values.reshape(-1, 2, values.shape[1] // 2)
        file["gate"] = np.eye(4).reshape(2, 2, 2, 2)
    for k in (0, 1):
        part = f"tnc contract -e ab-\\>ab m.h5:A --plan sliced.json --slices {k}/2 -o part{k}.h5"
        write_json(
            "sliced.json", {"path": [], "slicing_config": [{"mode": "b", "sliced_extent": 25}]}
        )
        subprocess.run(part, shell=True, check=True)


def write_parts(count: int) -> None:
    write_json("sum.json", {"tensors": [{"modes": ["a"], "real": [0.5] * count}], "output": []})
    write_json("sliced.json", {"path": [], "slicing_config": ["a"]})
    for k in range(count):
        options = ["--plan", "sliced.json", "--slices", f"{k}/{count}", "-o", f"part{k}.h5"]
        subprocess.run(["tnc", "contract", "sum.json", *options], check=True)


def write_circuits(count: int) -> None:
    qubit_count = 40
    qsim, qasm = (
        [str(qubit_count)],
        ['OPENQASM 2.0; include "qelib1.inc";', f"qreg q[{qubit_count}];"],
    )
    for moment in range(count // 2):
        q, angle = random.randrange(qubit_count - 1), random.random()
        qsim += [f"{2 * moment} rx {q} {angle}", f"{2 * moment + 1} cz {q} {q + 1}"]
        qasm += [f"rx({angle}) q[{q}];", f"cz q[{q}], q[{q + 1}];"]
    Path("c.qsim").write_text("\n".join(qsim))
    Path("c.qasm").write_text("\n".join(qasm))
    Path("few.qsim").write_text(
        "\n".join([str(qubit_count), *(f"0 h {q}" for q in range(qubit_count))])
    )
    Path("bits").write_text(
        "".join(f"{random.getrandbits(qubit_count):040b}\n" for _ in range(count))
    )


@dataclass
class Family:
    unit: str
    prepare: Callable[[int], None]
    large: int
    commands: dict[str, str]


OPERANDS = '-e "$(cat expression)" --scaled $(seq -f {} 0 $((N - 1)))'
FAMILIES = [
    Family(
        "tensors",
        write_ladder_network,
        10_000,
        {
            "`contract`, values in JSON": "contract values.json --scaled",
            "`contract`, standard input": "contract --scaled <values.json",
            "`contract`, `ncon` and datasets": "contract ncon.json --scaled",
            "`contract`, `einsum` and datasets": "contract einsum.json --scaled",
            "`contract --plan`": "contract values.json --plan plan.json --scaled",
            "`plan`": "plan values.json",
            "`plan --report`": "plan values.json --plan plan.json --report",
            "`plan`, HTML report": "plan values.json --plan plan.json --report=out.html",
            "`grad` to JSON": "grad values.json --plan plan.json --scaled",
            "`grad` to HDF5": "grad values.json --plan plan.json --scaled -o out.h5",
            "`grad`, max-plus": "grad values.json --plan plan.json --semiring max-plus",
        },
    ),
    Family(
        "operands",
        write_tensor_files,
        1_000,
        {
            "`-e`, datasets": "contract " + OPERANDS.format("small.h5:%g"),
            "`-e`, HDF5 files": "contract " + OPERANDS.format("%g.h5"),
            "`-e`, JSON files": "contract " + OPERANDS.format("%g.json"),
        },
    ),
    Family(
        "vectors",
        write_chain_network,
        10_000,
        {"OMEinsum's tree": "contract chain.json --plan tree.json"},
    ),
    Family(
        "numbers",
        write_json_matrix,
        500_000,
        {
            "JSON in": "contract -e 'ab->' m.json",
            "JSON out": "contract -e 'ab->ab' m.h5:A",
            "`merge`, JSON part": "merge part.json -o out.h5",
        },
    ),
    Family(
        "elements",
        write_hdf5_matrices,
        2_000_000,
        {
            "HDF5 in and out": "contract -e 'ab->ba' m.h5:A -o out.h5",
            "Chunked, narrowed": "contract -e 'ab->' m.h5:chunked --dtype float32",
            "Big-endian": "contract -e 'ab->' m.h5:swapped",
            "Integers to complex": "contract -e 'ab->' m.h5:integers --dtype complex128",
            "`--alpha`, `--addend`": "contract -e 'ab->ab' m.h5:A --alpha 2 --addend m.h5:A"
            " -o out.h5",
            "`--scaled`": "contract -e 'ab->ab' m.h5:A --scaled -o out.h5",
            "`--slices`": "contract -e 'ab->ab' m.h5:A --plan sliced.json --slices 0/2 -o out.h5",
            "`--checkpoint`": "contract -e 'ab->ab' m.h5:A --checkpoint out.saved -o out.h5",
            "`merge`, two parts": "merge part0.h5 part1.h5 -o out.h5",
            "`svd`": "svd -e 'ab->ax,xb' m.h5:A -o out.h5",
            "`qr`": "qr -e 'ab->ax,xb' m.h5:A -o out.h5",
            "`gate-split`": "gate-split -e 'ipj,kqj,pqrs->irx,xsk' m.h5:site m.h5:site m.h5:gate"
            " --max-extent 25 -o out.h5",
        },
    ),
    Family("parts", write_parts, 100, {"`merge`": "merge part*.h5"}),
    Family(
        "lines",
        write_circuits,
        20_000,
        {
            "`circuit`, qsim": "circuit c.qsim",
            "`circuit --expect`, OpenQASM": "circuit c.qasm --expect 'Z0 X7'",
            "`circuit --bits-file`": "circuit few.qsim --bits-file bits",
        },
    ),
]


def measure_command(command: str, size: int, repeats: int) -> tuple[float, float]:
    """Returns the minimum seconds of `repeats` runs, and the peak MiB. Output goes to a file."""
    times = []
    for _ in range(repeats):
        for old in Path().glob("out.*"):
            old.unlink()
        script = f"N={size}; exec time -f %M -o peak tnc {command} >out.text"
        start = time.perf_counter()
        subprocess.run(["bash", "-c", script], check=True)
        times.append(time.perf_counter() - start)
    return min(times), int(Path("peak").read_text()) / 1024


def measure_family(family: Family, pattern: str, repeats: int) -> None:
    selected = {n: c for n, c in family.commands.items() if re.search(pattern, family.unit + n)}
    measurements: dict[str, list[tuple[float, float]]] = {name: [] for name in selected}
    for size in (8, family.large, 10 * family.large) if selected else ():
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            family.prepare(size)
            for name, command in selected.items():
                measurements[name].append(measure_command(command, size, repeats))
            os.chdir("/")
    for name, ((tiny, _), (large, _), (larger, peak)) in measurements.items():
        print(
            f"| {name} | {family.large:,} {family.unit} | {1e3 * tiny:.0f} | {1e3 * large:.0f} "
            f"| {1e3 * larger:.0f} | {larger / large:.1f} | {peak:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc", type=Path)
    parser.add_argument("--only", default="", help="a pattern for a row's unit or name")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(options.tnc.resolve().parent), os.environ["PATH"]])
    random.seed(1)
    print("\n| Job | Size n | Tiny, ms | n, ms | 10n, ms | Growth | Peak at 10n, MiB |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    for family in FAMILIES:
        measure_family(family, options.only, options.repeats)


if __name__ == "__main__":
    main()

"""The networks and single contractions that the benchmarks time, read from a data directory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import opt_einsum


@dataclass
class Case:
    name: str
    dtype: str
    inputs: list[list[Any]]
    output: list[Any]
    extents: dict[Any, int]
    path: list[list[int]]

    def equation(self) -> str:
        symbols = {label: opt_einsum.get_symbol(i) for i, label in enumerate(self.extents)}
        terms = ("".join(symbols[label] for label in modes) for modes in self.inputs)
        return ",".join(terms) + "->" + "".join(symbols[label] for label in self.output)


def read_networks(directory: Path) -> Iterator[Case]:
    for plan in sorted((directory / "networks/run").glob("*.plan.json")):
        name = plan.name.removesuffix(".plan.json")
        network = json.loads(plan.with_name(f"{name}.json").read_text())
        inputs = [[str(label) for label in tensor["modes"]] for tensor in network["tensors"]]
        output = [str(label) for label in network["output"]]
        path = json.loads(plan.read_text())["path"]
        yield Case(name, network["dtype"], inputs, output, network["extents"], path)


def make_pair(name: str, dtype: str, equation: str, extents: dict[str, int]) -> Case:
    terms, output = equation.split("->")
    inputs = [list(term) for term in terms.split(",")]
    sizes = {x: extents.get(x) or extents["*"] for modes in inputs for x in modes}
    return Case(name, dtype, inputs, list(output), sizes, [list(range(len(inputs)))])


def read_pairs(directory: Path) -> Iterator[Case]:
    for line in (directory / "networks/pairs.tsv").read_text().splitlines()[1:]:
        name, dtype, equation, extents = line.split("\t")
        yield make_pair(name, dtype, equation, {e[0]: int(e[2:]) for e in extents.split()})

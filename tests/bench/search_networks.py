"""Networks for the search benchmark, and a plan cost function that is independent of tnc's."""

import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Network:
    inputs: list[list[int]]
    output: list[int]
    extents: dict[int, int]

    def save(self, path: Path) -> None:
        sizes = {str(label): extent for label, extent in self.extents.items()}
        path.write_text(
            json.dumps({"inputs": self.inputs, "output": self.output, "size_dict": sizes})
        )


def relabel(
    inputs: Sequence[Sequence[Hashable]],
    output: Sequence[Hashable],
    extent: Callable[[Hashable], int],
) -> Network:
    labels = dict.fromkeys(itertools.chain(*inputs, output))
    indices = {label: index for index, label in enumerate(labels)}
    return Network(
        [[indices[label] for label in modes] for modes in inputs],
        [indices[label] for label in output],
        {index: extent(label) for label, index in indices.items()},
    )


def load_network(path: Path) -> Network:
    """Reads cotengra's or OMEinsum's format."""
    data = json.loads(path.read_text())
    if "inputs" in data:
        inputs, output, sizes = data["inputs"], data["output"], data["size_dict"]
    else:
        inputs, output, sizes = data["einsum"]["ixs"], data["einsum"]["iy"], data["size"]
    return relabel(inputs, output, lambda label: sizes[str(label)])


def compute_cost(
    network: Network, path: Sequence[Sequence[int]], chunks: dict[int, int]
) -> tuple[float, float]:
    """The log2 cost and width of a path in NumPy's format. `chunks` has the sliced extents."""
    extents = network.extents | chunks
    operands = [set(modes) for modes in network.inputs]
    use_counts = Counter(itertools.chain(*operands, network.output))
    cost, max_size = 0, 1
    for step in path:
        left, right = (operands.pop(position) for position in sorted(step, reverse=True))
        use_counts.subtract(itertools.chain(left, right))
        result = {label for label in left | right if use_counts[label] > 0}
        use_counts.update(result)
        operands.append(result)
        cost += math.prod(extents[label] for label in left | right)
        max_size = max(max_size, math.prod(extents[label] for label in result))
    if len(operands) != 1:
        raise ValueError("the path is incomplete")
    slice_count = math.prod(-(-network.extents[label] // chunk) for label, chunk in chunks.items())
    return math.log2(cost * slice_count), math.log2(max_size)


def make_inputs(count: int, edges: Sequence[tuple[int, int]]) -> list[list[Hashable]]:
    inputs: list[list[Hashable]] = [[] for _ in range(count)]
    for label, (first, second) in enumerate(edges):
        inputs[first].append(label)
        inputs[second].append(label)
    return inputs


def add_open_legs(inputs: list[list[Hashable]], count: int, rng: random.Random) -> list[Hashable]:
    output: list[Hashable] = [("open", leg) for leg in range(count)]
    for label in output:
        rng.choice(inputs).append(label)
    return output


def make_mixed_graph(rng: random.Random) -> Network:
    """A random graph of mean degree 3.4, with extents from 2 to 8 and open legs."""
    ends = [tensor for tensor in range(140) for _ in range(rng.choice([3, 3, 3, 4, 4]))]
    rng.shuffle(ends)
    edges = [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=False) if a != b]
    inputs = make_inputs(140, edges)
    return relabel(inputs, add_open_legs(inputs, 6, rng), lambda _: rng.choice([2, 2, 3, 4, 5, 8]))


def make_factor_graph(rng: random.Random) -> Network:
    """The marginal of four variables of a random graphical model: every label is a hyperedge."""
    inputs = [rng.sample(range(150), rng.choice([2, 2, 3])) for _ in range(210)]
    output = sorted({modes[0] for modes in inputs[:4]})
    return relabel(inputs, output, lambda _: rng.choice([2, 2, 3, 4]))


def list_grid_edges(row_count: int, column_count: int) -> list[tuple[int, int]]:
    sites = range(row_count * column_count)
    across = [(site, site + 1) for site in sites if (site + 1) % column_count]
    return across + [(site, site + column_count) for site in sites[:-column_count]]


def make_peps_norm(rng: random.Random) -> Network:
    """The norm of a 9 by 9 PEPS with uneven bonds."""
    bonds = list_grid_edges(9, 9)
    edges = bonds + [(a + 81, b + 81) for a, b in bonds] + [(site, site + 81) for site in range(81)]
    sizes = [rng.randint(2, 6) for _ in bonds] * 2 + [2] * 81
    extents: dict[Hashable, int] = dict(enumerate(sizes))
    return relabel(make_inputs(162, edges), [], extents.__getitem__)


def make_open_circuit(rng: random.Random) -> Network:
    """A 6 by 7 grid of qubits under random diagonal and general gates, with 8 qubits left open."""
    wires = [(qubit, 0) for qubit in range(42)]
    inputs = [[wire] for wire in wires]

    def advance_wire(qubit: int) -> tuple[int, int]:
        wires[qubit] = (qubit, wires[qubit][1] + 1)
        return wires[qubit]

    for _ in range(330):
        a, b = rng.choice(list_grid_edges(6, 7))
        diagonal = rng.random() < 0.6
        inputs.append(
            [wires[a], wires[b]] + ([] if diagonal else [advance_wire(a), advance_wire(b)])
        )
        inputs += [[wires[qubit], advance_wire(qubit)] for qubit in (a, b) if rng.random() < 0.6]
    return relabel(inputs + [[wire] for wire in wires[8:]], wires[:8], lambda _: 2)


def make_large_bonds(rng: random.Random) -> Network:
    """Points in a plane, each joined to its four nearest, with extents from 2 to 60."""
    points = [complex(rng.random(), rng.random()) for _ in range(90)]
    edges = set()
    for a, point in enumerate(points):
        nearest = sorted(range(90), key=lambda b: abs(points[b] - point))
        edges |= {(min(a, b), max(a, b)) for b in nearest[1:5]}
    inputs = make_inputs(90, sorted(edges))
    return relabel(inputs, add_open_legs(inputs, 3, rng), lambda _: round(2 * 30 ** rng.random()))


GENERATED = (
    make_mixed_graph,
    make_factor_graph,
    make_peps_norm,
    make_open_circuit,
    make_large_bonds,
)


def make_ring(count: int) -> Network:
    return relabel([[t, (t + 1) % count] for t in range(count)], [], lambda _: 2)


def make_narrow_lattice(count: int) -> Network:
    return relabel(make_inputs(count, list_grid_edges(count // 5, 5)), [], lambda _: 2)


def make_one_label(count: int) -> Network:
    return Network([[0] for _ in range(count)], [], {0: 2})


SCALABLE = (make_ring, make_narrow_lattice, make_one_label)

"""Writes the example networks to a directory, by default this one.

Under "meta", each file has a description, a command and the expected result. That comes from a
formula or from enumeration, never from a contraction.
"""

import cmath
import itertools
import json
import math
import random
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def make_shared_tensors(name: str, values: Json, mode_lists: list[list[Any]]) -> list[Json]:
    """Entries that share one source. Only the first has the values."""
    entries: list[Json] = [{"name": name, "modes": modes} for modes in mode_lists]
    entries[0].update(values)
    return entries


def split_complex(values: Any) -> Json:
    """Real and imaginary parts, without the rounding noise of a sine that should be 0."""

    def get_component(item: Any, name: str) -> Any:
        if isinstance(item, list):
            return [get_component(i, name) for i in item]
        return getattr(item, name) if abs(getattr(item, name)) > 1e-14 else 0

    return {"real": get_component(values, "real"), "imag": get_component(values, "imag")}


def list_grid_edges(side: int) -> list[tuple[int, int]]:
    sites = range(side * side)
    return [(s, s + 1) for s in sites if (s + 1) % side] + [(s - side, s) for s in sites[side:]]


def make_matrix_chain(length: int = 60) -> Json:
    fibonacci = [0, 1]
    while len(fibonacci) < length + 2:
        fibonacci.append(fibonacci[-2] + fibonacci[-1])
    before, middle, after = fibonacci[-3:]
    return {
        "meta": {
            "about": f"The product of {length} matrices [[1, 1], [1, 0]] holds Fibonacci numbers.",
            "run": "tnc contract matrix_chain.json",
            "answer": {"real": [[after, middle], [middle, before]]},
        },
        "output": [0, length],
        "tensors": make_shared_tensors(
            "Q", {"real": [[1, 1], [1, 0]]}, [[i, i + 1] for i in range(length)]
        ),
    }


def compute_torus_partition_function(side: int, coupling: float) -> float:
    """Kaufman's exact solution, as the sum of four Pfaffians. The last is 0 at criticality."""
    sinh, cosh = math.sinh(2 * coupling), math.cosh(2 * coupling)

    def compute_pfaffian(row_shift: float, column_shift: float) -> float:
        rows = [math.cos(2 * math.pi * (p + row_shift) / side) for p in range(side)]
        columns = [math.cos(2 * math.pi * (q + column_shift) / side) for q in range(side)]
        return math.prod(2 * math.sqrt(cosh**2 - sinh * (r + c)) for r in rows for c in columns)

    return (compute_pfaffian(0.5, 0.5) + compute_pfaffian(0.5, 0) + compute_pfaffian(0, 0.5)) / 2


def make_ising(side: int = 10) -> Json:
    coupling = math.asinh(1) / 2
    aligned, antialigned = math.exp(coupling), math.exp(-coupling)
    bonds = [
        [f"s{r}_{c}", f"s{(r + down) % side}_{(c + 1 - down) % side}"]
        for r, c, down in itertools.product(range(side), range(side), (0, 1))
    ]
    return {
        "meta": {
            "about": f"The partition function of the critical Ising model on a {side}x{side} torus."
            " Each spin is one label on four bonds.",
            "run": "tnc contract ising.json",
            "answer": {"real": float(f"{compute_torus_partition_function(side, coupling):.12e}")},
        },
        "tensors": make_shared_tensors(
            "bond", {"real": [[aligned, antialigned], [antialigned, aligned]]}, bonds
        ),
    }


def make_mps_overlap(sites: int = 40) -> Json:
    angle, phase = 0.2, 0.7
    spin = [math.cos(angle), math.sin(angle) * cmath.exp(1j * phase)]
    overlap = math.sqrt(sites) * spin[0] ** (sites - 1) * spin[1].conjugate()
    # The bond counts the excitations so far.
    site = {"real": [[[1, 0], [0, 1]], [[0, 1], [0, 0]]]}
    ket = make_shared_tensors("W", site, [[f"b{i}", f"p{i}", f"b{i + 1}"] for i in range(sites)])
    bra = make_shared_tensors("spin", split_complex(spin), [[f"p{i}"] for i in range(sites)])
    return {
        "meta": {
            "about": f"The overlap of a product state with the W state, an MPS on {sites} sites.",
            "run": "tnc contract mps_overlap.json",
            "answer": split_complex(overlap),
        },
        "tensors": [
            {"name": "left", "modes": ["b0"], "real": [sites**-0.5, 0]},
            {"name": "right", "modes": [f"b{sites}"], "real": [0, 1]},
            *ket,
            *({**entry, "conj": True} for entry in bra),
        ],
    }


def make_circuit(qubit_count: int = 4, state: int = 11) -> Json:
    root, size = math.sqrt(0.5), 2**qubit_count
    hadamard = {"real": [[root, root], [root, -root]]}
    tensors = make_shared_tensors(
        "H", hadamard, [[f"out{q}", f"in{q}"] for q in range(qubit_count)]
    )
    for q, bit in enumerate(f"{state:0{qubit_count}b}"):
        tensors.append({"name": f"q{q}", "modes": [f"in{q}"], "real": [1 - int(bit), int(bit)]})
    # A controlled phase is diagonal, so it needs no labels of its own.
    for distance in range(1, qubit_count):
        gate = split_complex([[1, 1], [1, cmath.exp(1j * math.pi / 2**distance)]])
        mode_lists = [[f"out{q}", f"in{q + distance}"] for q in range(qubit_count - distance)]
        tensors += make_shared_tensors(f"R{distance + 1}", gate, mode_lists)
    amplitudes: Any = [cmath.rect(size**-0.5, 2 * math.pi * state * k / size) for k in range(size)]
    while len(amplitudes) > 2:
        amplitudes = [amplitudes[i : i + 2] for i in range(0, len(amplitudes), 2)]
    return {
        "meta": {
            "about": f"The quantum Fourier transform of |{state}> on {qubit_count} qubits.",
            "run": "tnc contract circuit.json",
            "answer": split_complex(amplitudes),
        },
        "output": [f"out{q}" for q in reversed(range(qubit_count))],
        "tensors": tensors,
    }


def make_markov_field(side: int = 3, state_count: int = 3) -> Json:
    rng, sites = random.Random(1), range(side * side)
    tables = {
        edge: [[rng.randint(1, 9) for _ in range(state_count)] for _ in range(state_count)]
        for edge in list_grid_edges(side)
    }
    weights = [[0] * state_count for _ in sites]
    for x in itertools.product(range(state_count), repeat=len(sites)):
        weight = math.prod(table[x[a]][x[b]] for (a, b), table in tables.items())
        for s in sites:
            weights[s][x[s]] += weight
    names = [f"x{s}" for s in sites]
    return {
        "meta": {
            "about": f"A Markov field on a {side}x{side} grid. Each variable has a vector of ones,"
            " whose gradient divided by the result is the variable's marginal.",
            "run": f"tnc grad markov_field.json --wrt {','.join(names)}",
            "answer": {"real": sum(weights[0]), "grad": dict(zip(names, weights, strict=True))},
        },
        "tensors": [{"name": name, "modes": [name], "real": [1] * state_count} for name in names]
        + [{"modes": [names[a], names[b]], "real": table} for (a, b), table in tables.items()],
    }


def make_spin_glass(side: int = 4) -> Json:
    rng, sites = random.Random(2), range(side * side)
    couplings = {edge: rng.randint(-99, 99) for edge in list_grid_edges(side)}
    fields = [rng.randint(-30, 30) for _ in sites]

    def compute_energy(spins: tuple[int, ...]) -> int:
        bonds = sum(j * spins[a] * spins[b] for (a, b), j in couplings.items())
        return -bonds - sum(h * spin for h, spin in zip(fields, spins, strict=True))

    ground = min(itertools.product((1, -1), repeat=len(sites)), key=compute_energy)
    names = [f"s{s}" for s in sites]
    marks = {
        name: [1, 0] if spin == 1 else [0, 1] for name, spin in zip(names, ground, strict=True)
    }
    return {
        "meta": {
            "about": f"The ground state of a spin glass on a {side}x{side} grid. The result is its"
            " energy, and each field's gradient marks the spin: [1, 0] for up.",
            "run": f"tnc grad spin_glass.json --semiring min-plus --wrt {','.join(names)}",
            "answer": {"real": compute_energy(ground), "grad": marks},
        },
        "tensors": [
            {"name": n, "modes": [n], "real": [-h, h]} for n, h in zip(names, fields, strict=True)
        ]
        + [
            {"modes": [names[a], names[b]], "real": [[-j, j], [j, -j]]}
            for (a, b), j in couplings.items()
        ],
    }


def format_network(network: Json) -> str:
    """Formats JSON with one line for each tensor and each "meta" key."""

    def format_block(key: str, brackets: str, lines: list[str]) -> str:
        return f'"{key}": {brackets[0]}\n    ' + ",\n    ".join(lines) + f"\n  {brackets[1]}"

    parts = [
        format_block("meta", "{}", [f'"{k}": {json.dumps(v)}' for k, v in network["meta"].items()])
    ]
    if "output" in network:
        parts.append(f'"output": {json.dumps(network["output"])}')
    parts.append(
        format_block("tensors", "[]", [json.dumps(tensor) for tensor in network["tensors"]])
    )
    return "{\n  " + ",\n  ".join(parts) + "\n}\n"


def main() -> None:
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for generator in (
        make_matrix_chain,
        make_ising,
        make_mps_overlap,
        make_circuit,
        make_markov_field,
        make_spin_glass,
    ):
        (directory / f"{generator.__name__.removeprefix('make_')}.json").write_text(
            format_network(generator())
        )


if __name__ == "__main__":
    main()

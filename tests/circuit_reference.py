"""Compares tnc circuit with a state vector on seeded random circuits.

The reference builds its gates from Pauli matrices, and applies each in sequence. The circuits
exercise tnc's simplifications: runs on one pair, diagonal gates, swaps and multiples of pi/2.
"""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.complex128]
Gates = dict[str, tuple[int, Callable[..., Array]]]

IDENTITY = np.eye(2, dtype=complex)
X = np.array([[0, 1], [1, 0]], dtype=complex)
Z = np.diag([1, -1]).astype(complex)
Y = 1j * X @ Z
H = (X + Z) / np.sqrt(2)
XX, YY, ZZ = (np.kron(p, p) for p in (X, Y, Z))
SWAP = (np.eye(4) + XX + YY + ZZ) / 2


def make_rotation(axis: Array, angle: float) -> Array:
    return np.asarray(np.cos(angle / 2) * np.eye(len(axis)) - 1j * np.sin(angle / 2) * axis)


def make_pauli_power(axis: Array, exponent: float) -> Array:
    return np.asarray(np.exp(0.5j * np.pi * exponent) * make_rotation(axis, np.pi * exponent))


def make_block_diagonal(*blocks: Array) -> Array:
    projectors = np.eye(len(blocks))
    return np.asarray(sum(np.kron(np.diag(m), b) for m, b in zip(projectors, blocks, strict=True)))


def add_controls(gate: Array, count: int = 1) -> Array:
    return make_block_diagonal(*[np.eye(len(gate), dtype=complex)] * (2**count - 1), gate)


def u3(theta: float, phi: float, lam: float) -> Array:
    return (
        make_pauli_power(Z, phi / np.pi)
        @ make_rotation(Y, theta)
        @ make_pauli_power(Z, lam / np.pi)
    )


def fsim(theta: float, phi: float) -> Array:
    return (
        make_rotation(XX, theta)
        @ make_rotation(YY, theta)
        @ add_controls(make_pauli_power(Z, -phi / np.pi))
    )


def make_constant_gates(**matrices: Array) -> Gates:
    return {name: (0, matrix.copy) for name, matrix in matrices.items()}


COMMON: Gates = {
    **make_constant_gates(
        x=X,
        y=Y,
        z=Z,
        h=H,
        s=make_pauli_power(Z, 0.5),
        t=make_pauli_power(Z, 0.25),
        cx=add_controls(X),
        cz=add_controls(Z),
    ),
    "rx": (1, lambda a: make_rotation(X, a)),
    "ry": (1, lambda a: make_rotation(Y, a)),
    "rz": (1, lambda a: make_rotation(Z, a)),
}
QASM: Gates = {
    **COMMON,
    **make_constant_gates(
        id=IDENTITY,
        sdg=make_pauli_power(Z, -0.5),
        tdg=make_pauli_power(Z, -0.25),
        sx=make_pauli_power(X, 0.5),
        CX=add_controls(X),
    ),
    **make_constant_gates(
        sxdg=make_pauli_power(X, -0.5),
        cy=add_controls(Y),
        ch=add_controls(H),
        csx=add_controls(make_pauli_power(X, 0.5)),
    ),
    **make_constant_gates(
        swap=SWAP, iswap=fsim(-np.pi / 2, 0), cswap=add_controls(SWAP), ccx=add_controls(X, 2)
    ),
    **make_constant_gates(
        c3x=add_controls(X, 3),
        c4x=add_controls(X, 4),
        c3sqrtx=add_controls(make_pauli_power(X, 0.5), 3),
    ),
    **make_constant_gates(
        rccx=add_controls(make_block_diagonal(Z, Y)),
        rc3x=add_controls(1j * make_block_diagonal(Z, Y), 2),
    ),
    **dict.fromkeys(["U", "u", "u3"], (3, u3)),
    **dict.fromkeys(["p", "u1"], (1, lambda a: u3(0, 0, a))),
    **dict.fromkeys(["cp", "cu1"], (1, lambda a: add_controls(u3(0, 0, a)))),
    **dict.fromkeys(["u0", "delay"], (1, lambda _: IDENTITY)),
    "ecr": (0, lambda: (np.kron(X, IDENTITY) - np.kron(Y, X)) / np.sqrt(2)),
    "cs": (0, lambda: add_controls(make_pauli_power(Z, 0.5))),
    "csdg": (0, lambda: add_controls(make_pauli_power(Z, -0.5))),
    "gphase": (1, lambda a: np.exp([[1j * a]])),
    "U1q": (2, lambda a, b: make_rotation(np.cos(b) * X + np.sin(b) * Y, a)),
    "Rz": (1, lambda a: make_rotation(Z, a)),
    "ZZ": (0, lambda: make_rotation(ZZ, np.pi / 2)),
    "RZZ": (1, lambda a: make_rotation(ZZ, a)),
    "u2": (2, lambda a, b: u3(np.pi / 2, a, b)),
    "crx": (1, lambda a: add_controls(make_rotation(X, a))),
    "cry": (1, lambda a: add_controls(make_rotation(Y, a))),
    "crz": (1, lambda a: add_controls(make_rotation(Z, a))),
    "cu3": (3, lambda *a: add_controls(u3(*a))),
    "cu": (4, lambda a, b, c, d: add_controls(np.exp(1j * d) * u3(a, b, c))),
    "rxx": (1, lambda a: make_rotation(XX, a)),
    "ryy": (1, lambda a: make_rotation(YY, a)),
    "rzz": (1, lambda a: make_rotation(ZZ, a)),
}
QSIM: Gates = {
    **COMMON,
    **make_constant_gates(
        id1=IDENTITY,
        x_1_2=make_pauli_power(X, 0.5),
        y_1_2=make_pauli_power(Y, 0.5),
        id2=add_controls(IDENTITY),
        sw=SWAP,
    ),
    **make_constant_gates(hz_1_2=make_pauli_power((X + Y) / np.sqrt(2), 0.5), cnot=add_controls(X)),
    "is": QASM["iswap"],
    "p": (1, lambda a: np.exp([[1j * a]])),
    "rxy": (2, lambda a, b: make_rotation(np.cos(a) * X + np.sin(a) * Y, b)),
    "cp": (1, lambda a: fsim(0, a)),
    "fs": (2, fsim),
}
QUBIT_COUNT = 5


def apply_gate(state: Array, matrix: Array, qubits: list[int]) -> Array:
    front = range(len(qubits))
    moved = np.moveaxis(state, qubits, front)
    product = (matrix @ moved.reshape(len(matrix), -1)).reshape(state.shape)
    return np.moveaxis(product, front, qubits)


def generate_circuit(rng: random.Random, is_qsim: bool, case: int) -> tuple[str, Array]:
    gates = QSIM if is_qsim else QASM
    names = sorted(gates)
    # Each case repeats a few gates, and together the cases cover all gates.
    names = [names[(2 * case + k) % len(names)] for k in (0, 1)] + rng.sample(names, 2)
    names += rng.sample(["h", "ry", "cx", "cz", "rz", "x"], 3)
    lines = [str(QUBIT_COUNT) if is_qsim else f"qreg q[{QUBIT_COUNT}];"]
    state = np.eye(2**QUBIT_COUNT, dtype=complex)[0].reshape([2] * QUBIT_COUNT)
    order = list(range(QUBIT_COUNT))
    for time in range(rng.randrange(5, 70)):
        name = rng.choice(names)
        count, make_matrix = gates[name]
        is_right_angle = rng.random() < 0.4
        angles = [
            rng.randint(-4, 4) * np.pi / 2 if is_right_angle else rng.uniform(-7, 7) for _ in "abcd"
        ]
        parameters = [repr(a) for a in angles[:count]]
        control_count = rng.choice([0, 0, 0, 0, 0, 1, 2, 3]) if is_qsim else 0
        matrix = add_controls(make_matrix(*angles[:count]), control_count)
        shuffled_count = rng.choice([2, 2, QUBIT_COUNT])
        order[:shuffled_count] = rng.sample(order[:shuffled_count], shuffled_count)
        qubits = order[: len(matrix).bit_length() - 1]
        state = apply_gate(state, matrix, qubits)
        if is_qsim:
            prefix = ["c", *qubits[:control_count]] if control_count else []
            lines.append(
                " ".join(map(str, [time, *prefix, name, *qubits[control_count:], *parameters]))
            )
        else:
            lines.append(f"{name}({','.join(parameters)}) {','.join(f'q[{q}]' for q in qubits)};")
    return "\n".join(lines), state


def generate_query(rng: random.Random, state: Array, kind: str) -> tuple[list[str], Array]:
    if kind == "expect":
        paulis = {
            q: rng.choice("IXYZZZ") for q in rng.sample(range(QUBIT_COUNT), rng.randint(1, 3))
        }
        image = state
        for qubit, letter in paulis.items():
            image = apply_gate(image, {"I": IDENTITY, "X": X, "Y": Y, "Z": Z}[letter], [qubit])
        text = " ".join(f"{letter}{qubit}" for qubit, letter in paulis.items())
        return ["--expect", text], np.asarray(np.vdot(state, image))
    order = rng.choice(["q0-first", "q0-last"])
    state = state if order == "q0-first" else state.T
    most_likely = np.unravel_index(abs(state).argmax(), state.shape)
    choices = [rng.choice(["x", str(b), str(b), "01"]) for b in most_likely]
    choices = ["x"] * QUBIT_COUNT if kind == "state" else choices
    strings = ["".join(map(rng.choice, choices)) for _ in range(rng.choice([1, 3, 9]))]
    values = [state[tuple(slice(2) if c == "x" else int(c) for c in s)] for s in strings]
    if kind != "batch":
        return ["--bits", strings[0], "--bit-order", order], values[0]
    Path("bits.txt").write_text("\n".join(strings))
    return ["--bits-file", "bits.txt", "--bit-order", order], np.array(values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tnc")
    parser.add_argument("format", choices=["qasm", "qsim"])
    parser.add_argument("--count", type=int, default=30)
    options = parser.parse_args()
    for case in range(options.count):
        rng = random.Random(case)
        text, state = generate_circuit(rng, options.format == "qsim", case)
        for kind in "state", "bits", "batch", "expect":
            arguments, expected = generate_query(rng, state, kind)
            arguments += ["--plain"] * (rng.random() < 0.15)
            network = subprocess.check_output(
                [options.tnc, "circuit", *arguments], input=text.encode()
            )
            result = json.loads(subprocess.check_output([options.tnc, "contract"], input=network))
            actual = np.array(result["real"]) + 1j * np.array(result["imag"])
            if actual.shape != expected.shape or not np.allclose(
                actual, expected, rtol=0, atol=1e-13
            ):
                sys.exit(f"case {case} with {arguments}:\n{text}\n{actual}\nexpected:\n{expected}")


if __name__ == "__main__":
    main()

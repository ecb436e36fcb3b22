"""Checks random decompositions against NumPy: split_reference.py KIND COUNT TNC [OPTION...]"""

import json
import subprocess
import sys
from typing import Any

import h5py
import numpy as np

Array = np.ndarray[Any, Any]
DTYPES = ["float32", "float64", "complex64", "complex128"]
EXPRESSIONS = {
    "svd": [
        "ab->ax,xb",
        "abc->xca,bx",
        "aj,jbc->cj,bja",
        "ab,bcc,bd->x,dxa",
        "ab->aax,bx",
    ],
    "gate-split": [
        "ipj,jqk,pqrs->irj,jsk",
        "abcjp,jdefq,pqrs->xrabc,dexfs",
        "jdeq,abjp,rspq->arxb,sedx",  # B comes first
        "apjmh,jqmbh,pqrs->axrh,bsx",  # two bonds, and an open mode on both
        "aacpjz,jqbd,pqrs->xads,rcbbx",  # a diagonal, a sum, and modes that change factors
        "apj,jqb,pq->apx,xqb",  # a diagonal gate
    ],
}
EXPRESSIONS["qr"] = EXPRESSIONS["svd"]
# Large enough for several panels of reflectors, tall, wide and nearly square.
LARGE_SHAPES = [(150, 70), (70, 150), (101, 97), (97, 101), (600, 3), (66, 66)]


def make_random_tensor(rng: np.random.Generator, shape: list[int], dtype: str) -> Array:
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return np.array(values if "complex" in dtype else values.real, dtype=dtype)


def contract(terms: list[str], tensors: list[Array], output: str) -> Array:
    """As einsum in double precision, but the output may repeat a label."""
    terms, tensors = list(terms), [t.astype(complex) for t in tensors]
    for position, label in enumerate(output):
        if label in output[:position]:
            extent = next(
                t.shape[m.index(label)] for m, t in zip(terms, tensors, strict=True) if label in m
            )
            terms.append(label + label.upper())
            tensors.append(np.eye(extent))
            output = output[:position] + label.upper() + output[position + 1 :]
    return np.array(np.einsum(",".join(terms) + "->" + output, *tensors, optimize=True))


def read_result(path: str, column_major: bool) -> dict[str, Any]:
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            actual = {name: file[name][()].T if column_major else file[name][()] for name in file}
            return {**actual, "info": dict(file.attrs)}
    with open(path) as json_file:
        actual = json.load(json_file)
    for name, tensor in actual.items():
        if name != "info":
            values = np.array(tensor["real"], dtype=tensor["dtype"])
            actual[name] = (
                values + 1j * np.array(tensor["imag"], values.dtype) if "imag" in tensor else values
            )
    return actual


def as_matrix(factor: Array, modes: str, bond: str) -> Array:
    """With the bond as its columns."""
    moved = np.moveaxis(factor, modes.index(bond), -1)
    return moved.reshape(-1, moved.shape[-1]).astype(complex)


def choose_truncation(
    rng: np.random.Generator, s: Array, tolerance: float
) -> tuple[list[str], int]:
    """Options whose thresholds lie in gaps of the spectrum, and the count that they keep."""
    options, kept = [], len(s)
    gaps = [k for k in range(1, len(s)) if s[k - 1] - s[k] > 30 * tolerance * s[0]]
    for name in ["--abs-cutoff", "--rel-cutoff", "--discarded-weight", "--max-extent"]:
        if gaps and rng.random() < 0.3:
            k = int(rng.choice(gaps))
            middle, weight = (s[k - 1] + s[k]) / 2, sum(s[k:] ** 2) + s[k - 1] ** 2 / 2
            value = {"a": middle, "r": middle / s[0], "d": weight / sum(s**2), "m": k}[name[2]]
            options += [name, str(value)]
            kept = min(kept, k)
    return options, kept


def check_random_case(kind: str, seed: int, command: list[str]) -> None:
    rng = np.random.default_rng(seed)
    dtype = DTYPES[seed % 4]
    tolerance = 30 * float(np.finfo(dtype).eps)
    expression = str(rng.choice(EXPRESSIONS[kind]))
    extents = {label: int(rng.integers(1, 5)) for label in expression}
    if kind != "gate-split" and seed % 3 == 0:
        expression = EXPRESSIONS[kind][0]
        extents["a"], extents["b"] = LARGE_SHAPES[rng.integers(len(LARGE_SHAPES))]
    terms, (left, right) = (side.split(",") for side in expression.split("->"))
    (bond,) = set(left) & set(right)
    tensors = [make_random_tensor(rng, [extents[m] for m in term], dtype) for term in terms]
    column_major, conj = (
        bool(rng.integers(2)),
        rng.integers(2, size=len(terms)).astype(bool),
    )
    with h5py.File("t.h5", "w") as file:
        for t, tensor in enumerate(tensors):
            stored = tensor.conj() if conj[t] else tensor
            file[str(t)] = stored.T if column_major else stored
    with open("net.json", "w") as json_file:
        entries = [
            {"modes": list(term), "conj": bool(c)} for term, c in zip(terms, conj, strict=True)
        ]
        json.dump(
            {"data": "t.h5", "tensors": entries, "outputs": [list(left), list(right)]},
            json_file,
        )
    full_tensor = contract(terms, tensors, (left + right).replace(bond, ""))
    matrix = full_tensor.reshape(int(np.prod(full_tensor.shape[: len(left) - 1])), -1)
    u, s, v = np.linalg.svd(matrix, full_matrices=False)

    def run_tnc(*options: str) -> dict[str, Any]:
        output_path = str(rng.choice(["out.h5", "out.json"]))
        order = "column-major" if column_major else "row-major"
        arguments = [
            command[0],
            kind,
            "net.json",
            "-o",
            output_path,
            "--order",
            order,
            *options,
            *command[1:],
        ]
        print(seed, expression, dtype, [t.shape for t in tensors], *arguments[1:], flush=True)
        subprocess.run(arguments, check=True)
        return read_result(output_path, column_major)

    def assert_close(actual: Array, expected: Array, scale: float) -> None:
        assert actual.shape == expected.shape, (actual.shape, expected.shape)
        assert np.abs(actual - expected).max() <= 3 * tolerance * scale, (
            np.abs(actual - expected).max() / scale
        )

    if kind == "qr":
        actual = run_tnc()
        q, r = as_matrix(actual["Q"], left, bond), as_matrix(actual["R"], right, bond).T
        assert actual["Q"].dtype == actual["R"].dtype == dtype
        assert_close(q @ r, matrix, s[0])
        assert_close(q.conj().T @ q, np.eye(len(s)), 1)
        assert sum(m != bond for m in right) > 1 or not np.tril(r, -1).any()
        return

    options, kept = choose_truncation(rng, s, tolerance)
    norm, partition = (
        rng.choice(["none", "l1", "l2", "linf"]),
        rng.choice(["none", "u", "v", "uv"]),
    )
    options += ["--normalize", norm, "--partition", partition]
    options += ["--svd-algo", rng.choice(["auto", "gesvd"])]
    if kind == "gate-split":
        options += ["--algo", rng.choice(["auto", "direct", "reduced", "reduced"])]
    actual = run_tnc(*options)
    info = actual["info"]
    if info.get("gate_algo") == "reduced":  # it omits values that must be 0
        assert info["full_extent"] <= len(s) and all(s[info["full_extent"] :] < tolerance * s[0])
        kept = min(kept, info["full_extent"])
    else:
        assert info["full_extent"] == len(s)
    assert info["reduced_extent"] == kept, (info, kept)
    assert abs(info["discarded_weight"] - sum(s[kept:] ** 2) / sum(s**2)) < tolerance
    orders = {"l1": 1, "l2": 2, "linf": np.inf}
    values = s[:kept] / (np.linalg.norm(s[:kept], orders[norm]) if norm in orders else 1)
    assert ("S" in actual) == (partition == "none")
    assert actual["U"].dtype == actual["V"].dtype == dtype
    factors = [as_matrix(actual["U"], left, bond), as_matrix(actual["V"], right, bond)]
    if "S" in actual:
        assert actual["S"].dtype == np.finfo(dtype).dtype
        assert_close(actual["S"], values, values[0])
    for factor, name in zip(factors, "uv", strict=True):
        power = 2 / len(partition) if name in partition else 0
        assert_close(factor.conj().T @ factor, np.diag(values**power), values[0] ** power)
    gap = (s[kept - 1] - s[kept]) / s[0] if kept < len(s) and s[kept] > tolerance * s[0] else 1
    assert_close(
        factors[0] * actual.get("S", 1) @ factors[1].T,
        u[:, :kept] * values @ v[:kept],
        values[0] / gap,
    )


if __name__ == "__main__":
    for case_seed in range(int(sys.argv[2])):
        check_random_case(sys.argv[1], case_seed, sys.argv[3:])

"""Writes an expensive network with a known result: net.json and t.h5 in the working directory.

There is a matrix for each of the six pairs of four modes, which costs EXTENT^4 multiply-adds. Each
is an outer product of positive vectors, so the result has a closed form, and any slice that is lost
or counted twice changes it. The result is printed.
"""

import itertools
import json
import sys

import h5py
import numpy as np


def main() -> None:
    extent = int(sys.argv[1])
    rng = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    weights = {mode: np.ones(extent) for mode in "abcd"}
    names = ["".join(pair) for pair in itertools.combinations("abcd", 2)]
    with h5py.File("t.h5", "w") as file:
        for name in names:
            u, v = rng.uniform(0.5, 1.5, (2, extent))
            file[name] = np.outer(u, v)
            weights[name[0]] *= u
            weights[name[1]] *= v
    with open("net.json", "w") as text:
        json.dump({"einsum": ",".join(names) + "->", "tensors": names, "data": "t.h5"}, text)
    print(np.prod([w.sum() for w in weights.values()]))


if __name__ == "__main__":
    main()

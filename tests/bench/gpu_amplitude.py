"""Contracts a network from `tnc circuit` in complex64 with cuTensorNet and its own search.

The result is printed in tnc's JSON format. NumPy operands avoid the import time of PyTorch.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from cuquantum import ComputeType
from cuquantum.tensornet import Network

operands = []
for tensor in json.loads(Path(sys.argv[1]).read_text())["tensors"]:
    values = np.array(tensor["real"]) + 1j * np.array(tensor.get("imag", 0))
    operands += [values.astype(np.complex64).reshape([2] * len(tensor["modes"])), tensor["modes"]]
core_count = len(os.sched_getaffinity(0))
with Network(*operands, [], options={"compute_type": ComputeType.COMPUTE_32F}) as network:
    _, info = network.contract_path(optimize={"samples": core_count, "threads": core_count})
    if info.num_slices >= 100:  # autotuning costs as much as tens of slices
        network.autotune(iterations=1)
    amplitude = complex(network.contract().item())
print(json.dumps({"real": amplitude.real, "imag": amplitude.imag}))

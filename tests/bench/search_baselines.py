"""Runs other path optimizers on one thread. Each returns a path and its sliced labels.

Their budget is CPU time, so that other load on the machine does not affect them.
"""

import importlib
import time
from collections.abc import Iterator
from typing import Any

from search_networks import Network, compute_cost

Plan = tuple[list[list[int]], dict[int, int]]


def run_cotengra(network: Network, seconds: float, width: int | None) -> Plan:
    """The hyper-optimizer over KaHyPar and cotengrust's greedy, with subtree reconfiguration."""
    ctg = importlib.import_module("cotengra")
    symbols = {label: ctg.get_symbol(label) for label in network.extents}
    slicing = {} if width is None else {"slicing_reconf_opts": {"target_size": 2**width}}
    optimizer = ctg.HyperOptimizer(
        methods=["greedy", "kahypar"],
        minimize="flops",
        max_time=seconds / 10,
        max_repeats=10**6,
        parallel=False,
        reconf_opts={},
        **slicing,
    )
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        tree = optimizer.search(
            [[symbols[label] for label in modes] for modes in network.inputs],
            [symbols[label] for label in network.output],
            {symbols[label]: extent for label, extent in network.extents.items()},
        )
    sliced = {label: 1 for label, symbol in symbols.items() if symbol in tree.sliced_inds}
    return [list(step) for step in tree.get_path()], sliced


def convert_omeco_tree(tree: dict[str, Any], count: int) -> list[list[int]]:
    def iterate_nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
        pending = [root]
        while pending:
            yield (node := pending.pop())
            pending += node.get("args", [])

    operands: list[int] = list(range(count))
    names: dict[int, int] = {}
    path = []
    for node in reversed(list(iterate_nodes(tree))):
        if "args" not in node:
            names[id(node)] = node["tensor_index"]
            continue
        consumed = [names[id(operand)] for operand in node["args"]]
        path.append([operands.index(name) for name in consumed])
        names[id(node)] = count + len(path)
        operands = [name for name in operands if name not in consumed] + [names[id(node)]]
    return path


def run_omeco(network: Network, seconds: float, width: int | None) -> Plan:
    """The best of TreeSA runs that each take about a quarter of the time, sliced by its slicer."""
    om = importlib.import_module("omeco")
    score = om.ScoreFunction(sc_weight=float(width is not None), sc_target=float(width or 0))
    deadline, iterations, plans = time.process_time() + seconds, 2, []
    while (start_time := time.process_time()) < deadline:
        annealer = om.TreeSA(ntrials=1, niters=iterations, score=score)
        tree = om.optimize_code(network.inputs, network.output, network.extents, annealer)
        chunks = {}
        if width is not None:
            slicer = om.TreeSASlicer(ntrials=1, score=score)
            sliced = om.slice_code(tree, network.inputs, network.extents, slicer)
            tree, chunks = sliced.tree(), dict.fromkeys(sliced.slicing(), 1)
        plans.append((convert_omeco_tree(tree.to_dict(), len(network.inputs)), chunks))
        iterations = max(
            1, round(iterations * min(8, seconds / 4 / (time.process_time() - start_time)))
        )

    def get_sort_key(plan: Plan) -> tuple[bool, float]:
        cost, actual_width = compute_cost(network, *plan)
        return width is not None and actual_width > width + 1e-9, cost

    return min(plans, key=get_sort_key)


BASELINES = (run_cotengra, run_omeco)

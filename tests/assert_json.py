"""Checks a condition on the JSON object on standard input, whose keys are its variables."""

import json
import math
import sys


def reject_constant(constant: str) -> None:
    sys.exit(f"bare {constant} is not JSON")


def close(actual: object, expected: object, tolerance: float = 1e-12) -> bool:
    if isinstance(actual, list) and isinstance(expected, list):
        return all(close(a, e, tolerance) for a, e in zip(actual, expected, strict=True))
    assert isinstance(actual, int | float) and isinstance(expected, int | float)
    return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=0 if expected else tolerance)


text = sys.stdin.read()
document = json.loads(text, parse_constant=reject_constant)
if not eval(f"({sys.argv[1]})", {**document, "doc": document, "close": close, "math": math}):
    sys.exit(f"{sys.argv[1]}\nis false for {text[:2000]}")

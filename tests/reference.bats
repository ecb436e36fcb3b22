#!/usr/bin/env bats
# Seeded random networks against NumPy, in every dtype, with and without slices.
load helpers

assert_matches_numpy() {
    "$PYTHON" "$ROOT/tests/reference.py" "$TNC" "$1" --count "$2" --device "${DEVICE:-cpu}"
}

@test "random contractions agree with NumPy" {
    assert_matches_numpy contract 64
}

@test "random gradients agree with NumPy" {
    assert_matches_numpy grad 48
}

@test "random networks agree with NumPy in the ordered semirings" {
    assert_matches_numpy semiring 24
}

@test "gradients in the ordered semirings mark the best assignment" {
    assert_matches_numpy assignment 24
}

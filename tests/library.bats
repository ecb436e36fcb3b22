#!/usr/bin/env bats
# The C interface on a GPU. tests/package.bats builds the example against the installed library.
load helpers

@test "the C interface works with tensors on an emulated GPU" {
    use_cuda_emulator
    [[ -e $BUILT/tests/test_api ]] || skip "needs 'make test'"
    "$BUILT/tests/test_api" gpu
}

@test "tnc(3) names every function of tnc.h" {
    for name in $(grep -oE '\btnc_[a-z_]+\(' "$ROOT/include/tnc.h" | tr -d '('); do
        grep -qw "$name" "$ROOT/man/tnc.3" || { echo "$name is missing" && return 1; }
    done
}

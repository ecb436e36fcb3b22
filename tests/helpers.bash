# Helpers shared by the Bats files. Each test runs in its own empty directory.
# shellcheck disable=SC2154 # `run` sets status, output and stderr
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TNC=$(realpath "${TNC:-$ROOT/build/tnc}")
BUILT=$(dirname "$TNC")
PYTHON=${PYTHON:-/usr/bin/python3}
export TNC
export XDG_CACHE_HOME=$BATS_RUN_TMPDIR/cache

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# assert_exit_status STATUS ARGUMENT...: runs tnc, and sets $output and $stderr.
assert_exit_status() {
    run --separate-stderr "$TNC" "${@:2}"
    if [[ $status != "$1" ]]; then
        echo "exit status $status, expected $1: tnc ${*:2}" && echo "$stderr"
        return 1
    fi
}

assert_success() {
    assert_exit_status 0 "$@"
}

list_commands() {
    "$TNC" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p'
}

# assert_stderr_contains TEXT...: standard error contains each text.
assert_stderr_contains() {
    local text
    for text; do
        [[ $stderr == *"$text"* ]] || { echo "expected '$text' in: $stderr" && return 1; }
    done
}

# assert_input_error TEXT ARGUMENT...: exit status 2, no output, and a one-line message with TEXT.
assert_input_error() {
    assert_exit_status 2 "${@:2}"
    [[ -z $output && $stderr == "tnc: "* && $stderr != *$'\n'* ]] ||
        { echo "expected a one-line message and no output: $output $stderr" && return 1; }
    assert_stderr_contains "$1"
}

# assert_network_error TEXT JSON [OPTION...]
assert_network_error() {
    printf '%s' "$2" >bad.json
    assert_input_error "$1" contract bad.json "${@:3}"
}

# assert_json EXPRESSION [FILE]: a Python condition on the keys of strict JSON, by default $output.
assert_json() {
    { if [[ $# -gt 1 ]]; then cat "$2"; else printf '%s' "$output"; fi; } |
        "$PYTHON" -S "$ROOT/tests/assert_json.py" "$1"
}

# run_python CODE: Python with h5py, json and NumPy imported.
run_python() {
    "$PYTHON" -c "import json, h5py, numpy as np
$1"
}

# make_iota_tensor EXTENT...: a tensor of 1, 2, 3, ... in row-major order.
make_iota_tensor() {
    local IFS=,
    local shape="$*"
    echo "{\"shape\": [$shape], \"real\": [$(seq -s , "$((${shape//,/*}))")]}"
}

# make_tensor REAL [IMAG]: a tensor from nested lists.
make_tensor() {
    echo "{\"real\": $1${2:+, \"imag\": $2}}"
}

# write_network EXPRESSION TENSOR...: writes net.json.
write_network() {
    local IFS=,
    echo "{\"einsum\": \"$1\", \"tensors\": [${*:2}]}" >net.json
}

# write_repeated_network KIND COUNT VALUES: writes net.json with COUNT copies of one tensor. KIND
# is ring, chain (with its open ends summed) or star (one shared label).
write_repeated_network() {
    awk -v kind="$1" -v n="$2" -v values="$3" 'BEGIN {
        printf "{\"output\": [], \"tensors\": ["
        for (t = 0; t < n; t++) {
            modes = kind == "star" ? 0 : t ", " (kind == "ring" ? (t + 1) % n : t + 1)
            printf "%s{\"modes\": [%s], \"real\": %s}", t ? ", " : "", modes, values
        }
        print "]}"
    }' >net.json
}

# AddressSanitizer distorts memory measurements, and cannot start under a memory limit.
skip_if_sanitized() {
    if grep -q __asan_init "$TNC"; then skip "needs a build without sanitizers"; fi
}

# measure_peak_mebibytes ARGUMENT...: runs tnc with output to out.json, and prints its peak RSS.
measure_peak_mebibytes() {
    "$PYTHON" -S -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("out.json", "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)' "$TNC" "$@"
}

# Makes --device cuda run on the host emulator.
use_cuda_emulator() {
    [[ -e $BUILT/emulator/libtnc-cuda.so ]] || skip "needs nvcc and 'make emulator'"
    export LD_LIBRARY_PATH=$BUILT/emulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    # The kernels' self-test runs once for all tests, and each test gets a copy of its record.
    [[ -d $BATS_RUN_TMPDIR/warm ]] || XDG_CACHE_HOME=$BATS_RUN_TMPDIR/warm "$TNC" devices >/dev/null
    XDG_CACHE_HOME=$(mktemp -d -p "$BATS_RUN_TMPDIR")
    cp -r "$BATS_RUN_TMPDIR/warm/tnc" "$XDG_CACHE_HOME"
}

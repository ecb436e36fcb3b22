# Helpers for the tests of parts, checkpoints and MPI.
# shellcheck disable=SC2034,SC2154 # the Bats files use LONG_RUN_EXTENT, and helpers.bash sets the rest

# An extent for which `write_clique` takes about one second.
LONG_RUN_EXTENT=400

# write_clique EXTENT [SEED]: writes net.json and t.h5, and keeps their value for assert_expected_value.
write_clique() {
    VALUE=$("$PYTHON" "$ROOT/tests/clique.py" "$@")
}

# assert_expected_value [FILE]: by default, $output.
assert_expected_value() {
    assert_json "abs(real / $VALUE - 1) < 1e-11" "$@"
}

count_completed_slices() {
    [[ -e $1 ]] || { echo 0 && return; }
    local bounds total=0
    read -ra bounds < <(grep -ao '"done":"[^"]*' "$1" | cut -d '"' -f 4)
    for ((s = 0; s < ${#bounds[@]}; s += 2)); do
        total=$((total + bounds[s + 1] - bounds[s]))
    done
    echo $total
}

# wait_until COMMAND...: until it succeeds, or a minute has passed.
wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return
        sleep 0.01
    done
}

has_more_completed_slices() {
    (($(count_completed_slices "$1") > $2))
}

wait_for_progress() {
    wait_until has_more_completed_slices "$1" "$(count_completed_slices "$1")"
}

has_more_cpu_time() {
    (($(cut -d ' ' -f 14 "/proc/$1/stat") > $2))
}

# wait_for_cpu_time PID: until it has computed for another second.
wait_for_cpu_time() {
    wait_until has_more_cpu_time "$1" $(($(cut -d ' ' -f 14 "/proc/$1/stat") + $(getconf CLK_TCK)))
}

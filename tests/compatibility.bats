#!/usr/bin/env bats
# Files that each release wrote. They must open, unchanged, in every later one.
load helpers

# Each directory holds the files of one contraction with --random 1: its plan, its result, two
# parts and an unfinished checkpoint.
run_for_each_release() {
    local directory
    for directory in "$ROOT"/tests/compatibility/*/; do
        cp "$directory"/* .
        assert_success contract -e '->' result.h5:result
        VALUE=$(jq .real <<<"$output")
        "$1"
    done
}

assert_released_result() {
    assert_success "$@"
    assert_json "abs(real / $VALUE - 1) < 1e-11"
}

check_plan() {
    assert_released_result contract net.json --random 1 --plan plan.json
}

check_merge() {
    assert_released_result merge part0.h5 part1.json
    assert_success contract net.json --random 1 --plan plan.json --slices 1/2 -o new.h5
    assert_released_result merge part0.h5 new.h5
}

check_resume() {
    assert_released_result contract net.json --random 1 --checkpoint run.ckpt
    assert_stderr_contains resum
}

@test "a released network and plan give the released result" {
    run_for_each_release check_plan
}

@test "released parts merge, with each other and with new ones" {
    run_for_each_release check_merge
}

@test "a released checkpoint resumes" {
    run_for_each_release check_resume
}

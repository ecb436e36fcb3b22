#!/usr/bin/env bats
# Real ranks, all on this machine. MPIRUN names another launcher.
# shellcheck disable=SC2154 # `run` sets status, output and stderr
load helpers
load cluster

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    MPIRUN=${MPIRUN:-mpirun}
    [[ -e ${TNC%/*}/libtnc-mpi.so ]] || skip "tnc is built without MPI"
    # shellcheck source=tests/local_mpi.env
    set -a && source "$ROOT/tests/local_mpi.env" && set +a
    # A sanitizer loads libraries on the program's behalf, and MPI itself leaks.
    export LD_LIBRARY_PATH=${TNC%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
}

# run_on_ranks COUNT STATUS ARGUMENT...: sets $output, and $stderr to the lines from tnc.
run_on_ranks() {
    run_launcher "$2" -n "$1" "$TNC" "${@:3}" --mpi
}

run_launcher() {
    run --separate-stderr timeout 120 "$MPIRUN" "${@:2}"
    [[ $status == "$1" ]] || { echo "status $status, expected $1: $stderr" && return 1; }
    stderr=$(grep '^tnc: ' <<<"$stderr" || true)
}

assert_single_error() {
    assert_stderr_contains "$1"
    [[ -z $output && $stderr != *$'\n'* ]]
}

# start_ranks COUNT ARGUMENT...: in the background. Each rank appends its process ID to ./pids.
start_ranks() {
    rm -f pids
    # shellcheck disable=SC2016 # the inner shell expands these
    "$MPIRUN" -n "$1" sh -c 'echo "${OMPI_COMM_WORLD_RANK:-$PMI_RANK} $$" >>pids && exec "$@"' - \
        "$TNC" "${@:2}" --mpi >out.json 2>err.txt 3>&- &
}

get_rank_pid() {
    sed -n "s/^$1 //p" pids
}

@test "plain tnc loads no MPI, and --mpi reports a missing plug-in" {
    write_clique 4
    LD_DEBUG=files assert_success contract net.json
    [[ $stderr == *libc.so* && $stderr != *libmpi* && $stderr != *libtnc-mpi* ]]
    cp "$TNC" tnc_copy
    LD_LIBRARY_PATH='' TNC=./tnc_copy assert_input_error 'built with mpicc' contract net.json --mpi
}

@test "ranks give NumPy's result for random networks, and one process resumes after them" {
    "$PYTHON" "$ROOT/tests/cluster_reference.py" "$TNC" ranks 5 "$MPIRUN" -n 3
}

@test "ranks stream NumPy's result for random networks" {
    "$PYTHON" "$ROOT/tests/cluster_reference.py" "$TNC" streamed-ranks 5 "$MPIRUN" -n 2
}

@test "there is a slice for every rank, one result, and one report" {
    write_clique 60
    run_on_ranks 4 0 contract net.json --report=report.json
    assert_expected_value
    assert_json 'num_slices >= 4' report.json
    run_on_ranks 1 0 contract net.json
    assert_expected_value
}

@test "ranks may outnumber the slices, and read standard input" {
    run_on_ranks 3 0 contract <<<'{"einsum": "i,i", "tensors": [{"real": [3]}, {"real": [5]}]}'
    assert_json 'real == 15'
    run_on_ranks 2 0 contract -e 'ij->i' --extents i=2,j=0 --random 1
    assert_json 'real == [0, 0]'
}

@test "the best plan of all ranks is selected" {
    job=(contract "$ROOT/networks/ising.json" --objective flops --memory 1G --threads 1
        --method anneal --min-slices 4 --report=report.json)
    assert_success plan "${job[@]:1}" --effort 1
    cp report.json single_rank.json
    # Only rank 1 has time to search.
    run_launcher 0 -n 1 "$TNC" "${job[@]}" --effort 1 --mpi : -n 1 "$TNC" "${job[@]}" --effort 100 --mpi
    assert_json "log2_cost < $(run_python 'print(json.load(open("single_rank.json"))["log2_cost"])')" report.json
}

@test "each rank is assigned a GPU, here on the host emulator" {
    use_cuda_emulator
    write_clique 12
    run_on_ranks 3 0 contract net.json --device cuda --checkpoint run.ckpt --report=report.json
    assert_expected_value
    assert_json 'device == "cuda"' report.json
    run_on_ranks 2 2 contract net.json --device cuda:0,5
    assert_single_error 'rank 1: there is no GPU cuda:5'
}

@test "ranks on one machine share its memory" {
    get_memory_limit() {
        run_on_ranks "$1" 2 contract -e 'i,j->ij' --extents i=1000000,j=1000000 --random 1 --threads 1 >&2
        [[ $stderr =~ limit\ of\ ([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
    }
    single_limit=$(get_memory_limit 1) shared_limit=$(get_memory_limit 4)
    ((shared_limit > single_limit / 8 && shared_limit < single_limit / 3))
}

@test "ranks share a part" {
    write_clique 12
    assert_success plan net.json --min-slices 20 -o plan.json
    run_on_ranks 2 0 contract net.json --plan plan.json --slices 0/2 -o part0.h5
    assert_success contract net.json --plan plan.json --slices 1/2 -o part1.h5
    assert_success merge part*.h5
    assert_expected_value
}

@test "an error on any rank ends all ranks with one message" {
    write_clique 40
    run_on_ranks 3 2 contract net.json --bogus
    assert_single_error 'unknown option'
    run_on_ranks 3 2 contract net.json -o absent/out.h5
    assert_single_error 'cannot write'
    assert_rank_1_error() {
        run_launcher 2 -n 1 "$TNC" contract net.json --mpi : -n 2 "$TNC" contract "${@:2}" --mpi
        assert_single_error "rank 1: $1"
    }
    assert_rank_1_error 'absent.json: No such file' absent.json
    assert_rank_1_error 'network fingerprint' net.json --dtype float32
    assert_rank_1_error 'data fingerprint' net.json --alpha 2
}

@test "a failure in the middle of a run ends all ranks with one message" {
    # One slice needs extended range, which exceeds the memory limit.
    run_python 'a = np.ones((4, 300, 300)); a[3, 0, :2] = 1e300, 1e-300
h5py.File("t.h5", "w")["a"] = a'
    run_on_ranks 2 2 contract -e 'sij,sjk,ski->' t.h5:a t.h5:a t.h5:a --memory 16M --threads 1
    assert_single_error 'in the wider type'
}

@test "a slow rank gets fewer slices" {
    write_clique "$LONG_RUN_EXTENT"
    start_ranks 2 contract net.json --threads 1 --report --checkpoint run.ckpt --min-slices 100
    wait_until test -e run.ckpt
    slow_pid=$(get_rank_pid 1)
    while kill -STOP "$slow_pid" && sleep 0.2 && kill -CONT "$slow_pid"; do sleep 0.02; done 2>/dev/null
    wait $!
    assert_expected_value out.json
    [[ $(cat err.txt) =~ from\ ([0-9]+)\ on\ rank\ 1\ to\ ([0-9]+)\ on\ rank\ 0 ]]
    ((BASH_REMATCH[2] > 2 * BASH_REMATCH[1]))
}

@test "a signal to one rank or to the launcher saves, and other rank counts resume" {
    write_clique $((LONG_RUN_EXTENT + 100))
    job=(contract net.json --threads 1 --checkpoint run.ckpt --save-every 0.02 --min-slices 200)
    start_ranks 3 "${job[@]}"
    wait_for_progress run.ckpt
    kill "$(get_rank_pid 2)"
    wait $! || true
    [[ $(grep -c '^tnc: interrupted' err.txt) == 1 && ! $(cat out.json) =~ real ]]
    start_ranks 2 "${job[@]}"
    wait_for_progress run.ckpt
    kill $!
    wait $! || true
    run_on_ranks 4 0 "${job[@]}"
    assert_stderr_contains resuming
    assert_expected_value
}

@test "Slurm tasks that MPI does not connect are an error" {
    write_clique 4
    SLURM_STEP_NUM_TASKS=4 assert_input_error 'srun --mpi=pmix' contract net.json --mpi
    SLURM_STEP_NUM_TASKS=4 run_on_ranks 1 0 contract net.json
    assert_expected_value
}

@test "ranks divide a GPU's memory only if they see the same GPU" {
    use_cuda_emulator
    LD_LIBRARY_PATH+=:$BUILT
    job=("$TNC" contract -e 'i,j->ij' --extents 'i=1000000,j=1000000' --random 1 --device cuda:0 --mpi)
    get_memory_limit() {
        run_launcher 2 -n 1 "${job[@]}" : -n 1 env "TNC_EMULATOR_FIRST_UUID=$1" "${job[@]}" >&2
        [[ $stderr =~ limit\ of\ ([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
    }
    shared_limit=$(get_memory_limit 0) exclusive_limit=$(get_memory_limit 8)
    ((exclusive_limit > 19 * shared_limit / 10))
}

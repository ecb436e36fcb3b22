#!/usr/bin/env bats
# Parts, checkpoints, and results that are larger than memory.
# shellcheck disable=SC2154 # `run` sets status, output and stderr
load helpers
load cluster

assert_matches_numpy() {
    "$PYTHON" "$ROOT/tests/cluster_reference.py" "$TNC" "$@"
}

# write_parts COUNT [OPTION...]: writes partK.h5 for net.json and plan.json.
write_parts() {
    for ((k = 0; k < $1; k++)); do
        assert_success contract net.json --plan plan.json --slices "$k/$1" -o "part$k.h5" "${@:2}"
    done
}

@test "parts of random networks merge to NumPy's result" {
    assert_matches_numpy parts 20
}

@test "checkpointed runs of random networks give NumPy's result, and again when resumed" {
    assert_matches_numpy checkpoint 12
}

@test "streamed results of random networks are NumPy's" {
    assert_matches_numpy streamed-direct 25
}

@test "streamed parts of random networks merge to NumPy's result" {
    assert_matches_numpy streamed-parts 12
}

@test "parts that fit their different memory limits can be merged" {
    network=(-e 'ik,kj->ij' --extents 'i=700,k=6,j=900')
    assert_success plan "${network[@]}" --min-slices 2 -o plan.json
    assert_success contract "${network[@]}" --random 1 --plan plan.json --slices 0/2 --memory 8M -o part0.h5
    assert_success contract "${network[@]}" --random 1 --plan plan.json --slices 1/2 -o part1.h5
    assert_success merge part0.h5 part1.h5 -o out.h5
}

@test "streamed runs with a checkpoint give NumPy's result, and again when resumed" {
    assert_matches_numpy streamed-checkpoint 12
}

@test "an interrupted streamed run keeps its finished blocks" {
    job=(contract -e 'ik,kl,lj->ij' --extents 'i=2400,j=2400,k=100,l=100' --random 1 --threads 1)
    assert_success "${job[@]}" -o addend.h5
    job+=(--addend addend.h5 --beta 2 --memory 8M --checkpoint run.ckpt -o out.h5)
    "$TNC" "${job[@]}" 2>err.txt 3>&- &
    wait_for_progress run.ckpt
    kill $!
    wait $! || true
    grep -q 'interrupted, with' err.txt
    [[ ! -e out.h5 && -e run.ckpt.blocks/0.h5 ]]
    assert_success "${job[@]}"
    assert_stderr_contains 'resuming from run.ckpt'
    assert_success merge run.ckpt -o merged.h5
    run_python 'for name in "out.h5", "merged.h5":
    assert np.allclose(h5py.File(name)["result"], 3 * h5py.File("addend.h5")["result"][:], 1e-12)'
    cp run.ckpt.blocks/1.h5 run.ckpt.blocks/0.h5
    assert_input_error 'run.ckpt.blocks/0.h5' merge run.ckpt -o merged.h5
    rm run.ckpt.blocks/0.h5
    assert_exit_status 2 "${job[@]}"
    assert_stderr_contains 'run.ckpt.blocks/0.h5: No such file'
}

@test "parts lose neither precision nor range" {
    echo '{"path": [[0, 1]], "slicing_config": [{"mode": "i", "sliced_extent": 1}]}' >plan.json
    write_network 'i,i->' "$(make_tensor '[1e8, 1, -1e8]')" "$(make_tensor '[1, 1, 1]')"
    write_parts 3 --dtype float32
    assert_success merge part*.h5
    assert_json 'real == 1 and dtype == "float32"'
    write_network 'i,i->' "$(make_tensor '[1e300, -1e300, 0, 1e-300]')" "$(make_tensor '[1e300, 1e300, 0, 1e200]')"
    write_parts 4
    assert_success merge part*.h5
    assert_json 'abs(real / 1e-100 - 1) < 1e-15'
    assert_success merge part*.h5 --scaled
    assert_json 'scaled["log2_scale"] == -332'
}

@test "there may be more parts than slices, or nothing to compute" {
    write_network 'ij,j->i' "$(make_iota_tensor 2 2)" "$(make_iota_tensor 2)"
    assert_success plan net.json -o plan.json
    write_parts 3
    assert_success merge part2.h5 part0.h5 part1.h5
    assert_json 'real == [5, 11] and modes == ["i"]'
    echo '{"ncon": [[-1, 1], [1]], "tensors": [{"real": [[], []]}, {"real": []}]}' >net.json
    write_parts 3 --semiring min-plus
    assert_success merge part*.h5
    assert_json 'real == ["Infinity"] * 2 and modes == [-1]'
}

@test "a part can be piped, and is not accepted as a tensor" {
    write_clique 6
    assert_success plan net.json --min-slices 4 -o plan.json
    write_parts 2
    assert_success merge part0.h5 <("$TNC" contract net.json --plan plan.json --slices 1/2)
    assert_expected_value
    assert_input_error result contract -e '->' part0.h5
}

@test "merge names missing, repeated, foreign and corrupt parts" {
    write_clique 6
    assert_success plan net.json --min-slices 8 -o plan.json
    write_parts 6
    assert_input_error 'missing parts 0, 2-4 of 6' merge part1.h5 part5.h5 -o out.h5
    cp part3.h5 copy.h5
    assert_input_error 'repeated: part 3 in part3.h5 and copy.h5' merge part*.h5 copy.h5 -o out.h5
    assert_input_error 'one of this run' merge part*.h5 -o part1.h5
    assert_input_error 't.h5: not a part' merge part*.h5 t.h5
    assert_input_error 'net.json: not a part' merge net.json
    assert_input_error 'absent.h5: No such file' merge absent.h5
    assert_input_error 'expected the parts' merge

    assert_foreign_part() {
        assert_success contract net.json --plan "${plan:-plan.json}" --slices "${part:-0/6}" -o other.h5 "${@:2}"
        assert_input_error "other.h5 has $1" merge other.h5 part[1-5].h5 -o out.h5
    }
    assert_foreign_part 'another network' --dtype float32
    assert_foreign_part 'another network' --semiring max-times
    assert_foreign_part 'other data' --alpha 2
    part=0/5 assert_foreign_part 'another part count'
    assert_success plan net.json --min-slices 30 -o finer.json
    plan=finer.json assert_foreign_part 'another plan'
    write_clique 6 1
    assert_foreign_part 'other data'

    run_python 'h5py.File("part4.h5", "r+")["values_0"][2] ^= 1'
    assert_input_error 'part4.h5: file is corrupt' merge part*.h5 -o out.h5
    truncate -s 900 part2.h5
    assert_input_error 'part2.h5: file is corrupt' merge part*.h5 -o out.h5
    assert_success contract net.json --plan plan.json --slices 0/1 -o part.json
    sed 's/"tnc_partial":1/"tnc_partial":2/' part.json >later.json
    assert_input_error 'version 2' merge later.json
    sed -i 's/"parts":"1"/"parts":"2"/' part.json
    assert_input_error 'corrupt' merge part.json
    [[ ! -e out.h5 ]]
}

@test "invalid options for parts and checkpoints are rejected" {
    write_clique 40
    echo '[[0, 1], [0, 1], [0, 1], [0, 1], [0, 1]]' >plan.json
    for part in 2/2 1 -1/2 0/0 /2 1/2x 0/99999999999999999999; do
        assert_input_error 'K/N' contract net.json --plan plan.json --slices "$part"
    done
    assert_input_error 'needs --plan' contract net.json --slices 0/2
    assert_input_error '--time' contract net.json --plan plan.json --slices 0/2 --time 1
    assert_input_error 'memory limit' contract net.json --plan plan.json --slices 0/2 --memory 2.5M
    assert_input_error '--max-width' contract net.json --plan plan.json --slices 0/2 --max-width 5
    assert_input_error 'under max and min' grad net.json --semiring max-plus --checkpoint run.ckpt
    assert_input_error 'needs --checkpoint' contract net.json --save-every 1
    assert_input_error 'not a regular file' contract net.json --checkpoint -
    assert_input_error 'one of this run' contract net.json --checkpoint t.h5
    assert_input_error 'two outputs' contract net.json --checkpoint out.h5 -o out.h5
    assert_input_error 'cannot write absent/run.ckpt' contract net.json --checkpoint absent/run.ckpt
}

@test "SIGTERM and SIGINT save, and the same command resumes with no search" {
    write_clique "$LONG_RUN_EXTENT"
    job=(contract net.json --threads 1 --checkpoint run.ckpt -o out.json --report=report.json)
    for signal in TERM INT; do
        "$TNC" "${job[@]}" --save-every 0.01 2>err.txt 3>&- &
        wait_for_progress run.ckpt
        kill -s $signal $!
        wait $! || status=$?
        ((status == 128 + $(kill -l $signal)))
        grep -q 'interrupted, with .* slices saved in run.ckpt' err.txt
        [[ ! -e out.json ]]
    done
    assert_input_error 'unfinished, to be resumed with --checkpoint: run.ckpt' merge run.ckpt
    assert_success "${job[@]}" --time 600
    assert_stderr_contains 'resuming from run.ckpt'
    assert_expected_value out.json
    assert_json 'num_slices >= 8' report.json
    assert_success merge run.ckpt
    assert_expected_value
}

@test "a signal saves the slices completed since the last checkpoint" {
    write_clique $((4 * LONG_RUN_EXTENT))
    "$TNC" contract net.json --threads 1 --checkpoint run.ckpt --save-every 1000 \
        --max-width 21 3>&- &
    wait_until test -e run.ckpt
    wait_for_cpu_time $!
    (($(count_completed_slices run.ckpt) == 0))
    kill $!
    wait $! || true
    (($(count_completed_slices run.ckpt) > 0))
}

@test "runs that are killed at random times resume to the correct result" {
    "$PYTHON" "$ROOT/tests/bench/cluster.py" "$TNC" --only kills --kills 4 --ranks 1 --extent 200
}

@test "a checkpoint of another job is rejected and not modified" {
    write_clique 8
    assert_success plan net.json --min-slices 4 -o plan.json
    assert_success plan net.json --min-slices 60 -o finer.json
    job=(contract net.json --checkpoint run.ckpt)
    assert_success "${job[@]}" --plan plan.json
    cp run.ckpt before
    assert_success "${job[@]}" --plan plan.json
    assert_expected_value
    assert_input_error 'run.ckpt has another plan' "${job[@]}" --plan finer.json
    assert_input_error 'run.ckpt has another part' "${job[@]}" --plan plan.json --slices 1/2
    assert_input_error 'run.ckpt has another network' "${job[@]}" --dtype float32
    assert_input_error 'run.ckpt has another network' grad net.json --checkpoint run.ckpt
    write_clique 8 1
    assert_input_error 'run.ckpt has other data' "${job[@]}"
    write_clique 9
    assert_input_error 'run.ckpt has another network' "${job[@]}"
    cmp run.ckpt before
    echo notes >run.ckpt
    assert_input_error 'not a part or a checkpoint' "${job[@]}"
    [[ $(cat run.ckpt) == notes ]]
}

@test "a part can have a checkpoint, in JSON too" {
    write_clique 8
    assert_success plan net.json --min-slices 8 -o plan.json
    write_parts 2
    for _ in 1 2; do
        assert_success contract net.json --plan plan.json --slices 1/2 --checkpoint ckpt.json -o part1.h5
        assert_success merge part*.h5
        assert_expected_value
    done
}

@test "a full disk leaves the last checkpoint intact, and no output" {
    job=(contract -e 'ik,kj->ij' --extents 'i=200,j=200,k=64' --random 1)
    echo '{"path": [[0, 1]], "slicing_config": [{"mode": "k", "sliced_extent": 1}]}' >plan.json
    assert_success "${job[@]}" -o expected.h5
    job+=(--plan plan.json --checkpoint run.ckpt --save-every 1e-6 -o out.h5)
    run bash -c 'ulimit -f 100 && exec "$@"' - "$TNC" "${job[@]}"
    [[ $status == 1 && $output == *'cannot write run.ckpt: File too large'* ]]
    [[ ! -e out.h5 && -z $(find . -name '.tnc-*') ]]
    assert_success "${job[@]}"
    assert_stderr_contains resuming
    run_python 'assert np.allclose(h5py.File("out.h5")["result"], h5py.File("expected.h5")["result"])'
}

@test "a result larger than memory is streamed within the limit" {
    skip_if_sanitized
    job=(contract -e 'ik,kj->ij' --extents 'i=4001,j=4000,k=3' --random 1)
    (($(measure_peak_mebibytes "${job[@]}" --memory 16M -o out.h5 --report=report.json) < 30))
    assert_json 'peak_memory_bytes <= 16 << 20 and "i" in sliced_mode' report.json
    assert_success "${job[@]}" -o expected.h5
    run_python 'assert np.allclose(h5py.File("out.h5")["result"], h5py.File("expected.h5")["result"], 1e-12)'
}

@test "a streamed result may have many modes, a plan, or a scale" {
    run_python 'json.dump({"output": list(range(34)), "tensors": [{"modes": [m], "real": [1, m + 2][: 1 + m % 2]}
        for m in range(34)]}, open("net.json", "w"))'
    assert_success contract net.json -o expected.h5 --scaled
    assert_success plan net.json --min-slices 4 -o plan.json
    assert_success contract net.json -o out.h5 --scaled --memory 2.2M --plan plan.json
    run_python 'a, b = h5py.File("out.h5")["scaled"], h5py.File("expected.h5")["scaled"]
assert a.shape == (2**17,) and np.allclose(a, b, 1e-14, 0)
assert all(np.array_equal(a.attrs[key], b.attrs[key]) for key in b.attrs)'
}

@test "a result that cannot be streamed, or exceeds the free disk space, is rejected" {
    job=(contract -e 'i,j->ij' --extents 'i=2000,j=2000' --random 1 --memory 8M)
    assert_input_error 'can stream' "${job[@]}"
    assert_input_error 'can stream' "${job[@]}" -o out.json --checkpoint run.ckpt
    run bash -c 'ulimit -f 1000 && exec "$@"' - "$TNC" "${job[@]}" -o out.h5
    [[ $status == 1 && $output == *'File too large'* ]]
    assert_exit_status 1 contract -e 'i,j,k->ijk' --extents i=500000,j=500000,k=500000 --random 1 -o out.h5 --force
    assert_stderr_contains 'the file system has'
    [[ ! -e out.h5 && ! -e run.ckpt && -z $(find . -name '.tnc-*') ]]
}

@test "the minimum memory that an error states is enough to stream the result" {
    job=(contract -e 'i,j->ij' --extents 'i=3000,j=300' --random 1 -o out.h5)
    assert_input_error 'minimum' "${job[@]}" --memory 1M
    [[ $stderr =~ minimum.*\(([0-9]+)\ bytes ]]
    ((BASH_REMATCH[1] < 3 << 20))
    assert_success "${job[@]}" --memory "${BASH_REMATCH[1]}"
}

@test "a run of over a minute is announced, and one of over a year needs --force" {
    job=(contract -e 'ab,ac,ad,bc,bd,cd,ae,be,ce,de,af,bf,cf,df,ef->' --random 1 --threads 1
        --extents 'a=2000,b=2000,c=2000,d=2000,e=2000,f=2000' --device cpu --memory 1G)
    assert_success plan "${job[@]:1}" --effort 10 -o plan.json
    job+=(--plan plan.json)
    assert_input_error '--force' "${job[@]}"
    [[ $stderr == *'estimated run time is '*' years'* ]]
    for options in --force '--slices 0/100000'; do
        rm -f err.txt
        # shellcheck disable=SC2086 # one option has a value
        "$TNC" "${job[@]}" $options 2>err.txt 3>&- &
        wait_until test -s err.txt
        kill $!
        wait $! || true
        [[ $(cat err.txt) == 'tnc: the estimated run time is '* && $(cat err.txt) != *--force* ]]
    done
}

#!/usr/bin/env bats
# The command line, invalid input, and the handling of output files.
load helpers

@test "help fits a screen and has an example" {
    [[ $(list_commands) == *contract* ]]
    for command in $(list_commands); do
        assert_success "$command" --help
        [[ $output == *"example: "*"tnc $command"* ]]
        (($(wc -l <<<"$output") <= 45 && $(wc -L <<<"$output") <= 80))
    done
    assert_exit_status 2
    assert_stderr_contains usage
}

@test "--version names only the libraries and back ends that are available" {
    assert_success --version
    [[ $output == "tnc "*HDF5*cJSON*'back ends: cpu'* ]]
    skip_if_sanitized # which loads libraries without the program's run path
    [[ ! -e $BUILT/libtnc-cuda.so || $output == *'cpu, cuda' ]]
    [[ ! -e $BUILT/libtnc-mpi.so || $output == *MPI* ]]
    cp "$TNC" tnc_copy
    output=$(./tnc_copy --version)
    [[ $output == *'back ends: cpu' && $output != *MPI* ]]
}

@test "mistyped names get a suggestion" {
    assert_input_error "did you mean 'contract'" contrcat
    assert_input_error 'did you mean --version' --verison
    assert_input_error 'did you mean --help' hlep
    assert_input_error "as in 'tnc contract net.json'" net.json
    assert_input_error 'did you mean --memory' contract --memroy 1G
    assert_input_error 'did you mean --threads' contract -threads 1
    assert_input_error "did you mean 'max-plus'" contract --semiring maxplus
    assert_input_error 'the choices are float32' contract --dtype double
    assert_input_error "not an option of 'tnc plan'" plan --scaled
    assert_network_error "did you mean 'conj'" '{"tensors": [{"modes": [], "real": 1, "conjugate": true}]}'
    assert_network_error "did you mean 'tensors'" '{"Tensors": []}'
}

@test "invalid option values are rejected" {
    for pair in memory=0 memory=1X memory=-1G time=0 time=1,5 time=nan effort=1.5 seed=-1 \
        seed=18446744073709551616 threads=0 device=gpu device=cuda:0,0 device=cuda: alpha=1+2 \
        alpha=1e999 alpha=nan max-width=-1 min-slices=0 precision=half; do
        assert_input_error "--${pair%=*} needs" contract "--$pair"
    done
    assert_input_error '--memory needs a value' contract --memory --threads 2
    assert_input_error '--scaled takes no value' contract --scaled=no
    assert_input_error '--beta needs --addend' contract --beta 2
    assert_input_error '--report=FILE' contract net.json --report report.json
    assert_input_error '.json, .txt or .html' contract net.json --report=report.pdf
    assert_input_error 'only one input' contract - --plan -
}

@test "sizes are powers of 1024" {
    options=(-e 'a->a' --extents a=60000000)
    for size in 1G 1GB 1GiB '1 gib' 1024M 0.001T 1073741824 none; do
        assert_success plan "${options[@]}" --memory "$size"
    done
    assert_input_error 'required minimum' plan "${options[@]}" --memory 0.8G
}

@test "invalid JSON is rejected with its position and cause" {
    assert_network_error 'bad.json: file is empty' ''
    assert_network_error 'line 2, column 12: JSON literals are true' \
        $'{"tensors":\n [{"conj": True}]}'
    assert_network_error 'no comma before' '{"ncon": [[1, 1],]}'
    assert_network_error 'no comma before' '{"ncon": [[1, 1]], }'
    assert_network_error 'no comments' $'{ // a note\n}'
    assert_network_error 'double quotes' "{'ncon': []}"
    assert_network_error 'unexpected end of file' '{"ncon": [[1, 1]'
    assert_network_error 'invalid JSON' '{} {}'
    assert_network_error 'nested more than 1000' "$(printf '[%.0s' {1..2000})"
    assert_network_error 'duplicate key "real"' '{"tensors": [{"real": 1, "real": 2}]}'
    assert_network_error 'duplicate key "30"' "{\"extents\": {$(printf '"%d": 1, ' {1..40}) \"30\": 2}}"
    assert_network_error 'must not contain \u0000' '{"inputs": [["a\u0000b", "a"]]}'
}

@test "an invalid network structure is rejected" {
    assert_network_error 'expected an object' '[1]'
    assert_network_error 'no tensors' '{"tensors": []}'
    assert_network_error '"version" must be 1' '{"version": 2, "einsum": "a"}'
    assert_network_error 'only one of' '{"einsum": "a", "ncon": [[1]]}'
    assert_network_error '"output" cannot' '{"einsum": "a", "output": []}'
    assert_network_error 'modes for 2 tensors, but 1 is given' '{"einsum": "a,a", "tensors": ["A"]}'
    assert_network_error '"modes" is required' '{"tensors": ["A"]}'
    assert_network_error 'defines the modes of all' '{"einsum": "a", "tensors": [{"modes": ["b"]}]}'
    assert_network_error 'a list of labels' '{"tensors": [{"modes": "ab"}]}'
    assert_network_error 'not 1.5' '{"tensors": [{"modes": [1.5]}]}'
    assert_network_error 'below 2^53' '{"tensors": [{"modes": [9007199254740993]}]}'
    assert_network_error 'positive or negative' '{"ncon": [[0]]}'
    assert_network_error "mode 'a' occurs only once" '{"tensors": [{"modes": ["a"], "real": [1]}]}'
    assert_network_error "mode 'z' is on no tensor" '{"einsum": "a->z", "extents": {"a": 1}}'
    assert_network_error "mode 'a' has no extent" '{"einsum": "a"}'
    assert_network_error 'an extent' '{"einsum": "a", "extents": {"a": -1}}'
    assert_network_error "tensor '0' has no data" '{"einsum": "a", "extents": {"a": 1}}'
    for expression in 'a>b' 'a->b->c' 'a..b' '...a...' 'a->a,a,a'; do
        assert_input_error "unexpected '" plan -e "$expression"
    done
    assert_input_error 'not valid UTF-8' plan -e $'\xff'
}

@test "invalid tensor values are rejected" {
    assert_tensor_error() { assert_network_error "$1" "{\"einsum\": \"...\", \"tensors\": [{$2}]}"; }
    assert_tensor_error 'do not match the shape (2, 2)' '"real": [[1, 2], [3]]'
    assert_tensor_error 'not a list' '"real": [1, [2]]'
    assert_tensor_error 'not null' '"real": [1, null]'
    assert_tensor_error 'not "1"' '"real": ["1"]'
    assert_tensor_error 'too large' '"real": [1e999]'
    assert_tensor_error '"imag": nested lists do not' '"real": [1, 2], "imag": [1]'
    assert_tensor_error '"real" is missing' '"imag": [1]'
    assert_tensor_error '"shape" is (3, 2)' '"real": [[1, 2, 3], [4, 5, 6]], "shape": [3, 2]'
    assert_tensor_error 'the data is complex' '"real": 1, "imag": 1, "dtype": "float32"'
    assert_tensor_error 'both values and a dataset' '"real": 1, "dataset": "A"'
    assert_tensor_error 'needs "log2_scale"' '"scaled": {"real": 1}'
    assert_tensor_error 'true or false' '"real": 1, "conj": "no"'
}

@test "one name cannot have two sources or two shapes" {
    write_network ',' '{"name": "x", "real": 1}' '{"name": "x", "real": 1.0000000000000002}'
    assert_input_error 'two different sources' contract net.json
    write_network ',' '{"name": "x", "dataset": "A"}' '{"name": "x", "dataset": "B"}'
    assert_input_error 'two different sources' contract net.json
    write_network 'a,b' '"x"' '"x"'
    assert_input_error "mode 'b'" contract net.json --extents a=2,b=3 --random 1
    write_network ',' '{"name": "x", "real": 3}' '{"name": "x", "real": 3}'
    assert_success contract net.json
    assert_json 'real == 9'
}

@test "an output is never one of the inputs" {
    run_python 'h5py.File("t.h5", "w")["A"] = [1.0]'
    echo '{"einsum": "a", "tensors": ["A"], "data": "t.h5"}' >net.json
    echo '[]' >plan.json
    ln -s t.h5 link.h5
    before=$(cksum ./*.*)
    assert_input_error "one of this run's inputs" contract net.json -o link.h5
    assert_input_error "one of this run's inputs" contract net.json --report=./net.json
    # shellcheck disable=SC2094
    assert_input_error "one of this run's inputs" plan -o net.json <net.json
    assert_input_error "one of this run's inputs" plan net.json --plan plan.json -o plan.json
    assert_input_error 'two outputs' contract net.json -o same.json --report=./same.json
    [[ $(cksum ./*.*) == "$before" && $(find . -name '.?*') == '' ]]
}

@test "an output that cannot be written is detected before the contraction" {
    slow_job=(-e 'ab,bc,ca' --extents 'a=2,b=2,c=2' --random 1 --time 600)
    assert_input_error 'absent/result.h5: No such file' contract "${slow_job[@]}" -o absent/result.h5
    assert_input_error 'Is a directory' plan "${slow_job[@]}" -o .
    assert_input_error 'absent/report.json' plan "${slow_job[@]}" --report=absent/report.json
}

@test "a write that fails leaves the old file and nothing else" {
    mkdir out
    for file in out/result.h5 out/result.json; do
        echo old >$file
        run bash -c 'ulimit -f 64 && ASAN_OPTIONS=detect_leaks=0 exec "$@"' - \
            "$TNC" contract -e 'a->a' --extents a=100000 --random 1 -o $file
        [[ $status == 1 && $output == *"cannot write $file"*"File too large" && $(<$file) == old ]]
    done
    [[ $(find out -type f | wc -l) == 2 ]]
}

@test "an output keeps its permissions and its symbolic link" {
    write_network 'a->' "$(make_iota_tensor 3)"
    touch kept.json && chmod 640 kept.json && ln -s kept.json link.json
    assert_success contract net.json -o link.json
    assert_json 'real == 6' kept.json
    [[ -L link.json && $(stat -c %a kept.json) == 640 ]]
}

@test "a closed pipe ends the run with one message" {
    "$TNC" contract -e 'a->a' --extents a=1000000 --random 1 2>errors | head -c 1 >/dev/null
    [[ ${PIPESTATUS[0]} == 1 && $(<errors) == 'tnc: cannot write to standard output: Broken pipe' ]]
}

@test "running out of memory ends the run with one message" {
    skip_if_sanitized
    write_repeated_network ring 300000 '[[1, 0], [0, 1]]'
    ulimit -v 120000
    assert_exit_status 1 contract net.json
    assert_stderr_contains memory
}

@test "an option that takes a value may be given only once" {
    assert_input_error '--expect is given twice' circuit c.qasm --expect Z0 --expect Z1
    assert_input_error '--output is given twice' contract net.json -o a.h5 --output=b.h5
}

@test "a misplaced argument gets the intended command line" {
    write_network 'a->' "$(make_iota_tensor 2)"
    assert_input_error '--report=plan.html' plan --report plan.html <net.json
    assert_input_error '--report=plan.json' plan --report plan.json <net.json
    assert_success plan --report net.json </dev/null
    assert_input_error '--abs-cutoff or --rel-cutoff' svd net.json --cutoff 0.1
}

#!/usr/bin/env bats
# Plan files, the search and the report.
load helpers

write_chain() {
    write_network 'ab,bc,cd->ad' "$(make_iota_tensor 2 2)" "$(make_iota_tensor 2 2)" "$(make_iota_tensor 2 2)"
}

@test "paths are accepted in the formats of NumPy and opt_einsum" {
    write_chain
    for path in '[[0, 1, 2]]' '[[1], [0, 2], [0, 1]]' '["einsum_path", [2, 1], [0, 1]]' \
        "['einsum_path', (1,), (0, 2), (0, 1)]" '{"path": [[0, 2], [1, 0]], "note": 1}'; do
        assert_success contract net.json --plan - <<<"$path"
        assert_json 'real == [[37, 54], [81, 118]]'
    done
}

@test "OMEinsum's tree is accepted, with its slices" {
    write_chain
    print_leaf() { echo "{\"isleaf\": true, \"tensorindex\": $1}"; }
    print_tree() {
        echo "{\"label-type\": \"Char\", \"slices\": [\"c\"], \"tree\": {\"isleaf\": false,
            \"args\": [$(print_leaf "$1"), {\"isleaf\": false, \"args\": [$(print_leaf "$2"), $(print_leaf "$3")]}]}}"
    }
    assert_success contract net.json --report=report.json --plan <(print_tree 1 2 3)
    assert_json 'real == [[37, 54], [81, 118]]'
    assert_json 'sorted(path[0]) == [1, 2] and sliced_mode == ["c"]' report.json
    assert_input_error 'tensor 2 twice' plan net.json --plan <(print_tree 1 2 2)
    assert_input_error 'tensor 0' plan net.json --plan <(print_tree 0 1 2)
    assert_input_error 'list of tree nodes' plan net.json --plan - <<<'{"tree": {"args": [1, 2, 3]}}'
    assert_input_error 'line 2, column 9' plan net.json --plan - <<<$'{"tree": {"args": [{"args":\n[{}, {} {}]}]}}'
}

@test "a left-to-right tree may be of any depth" {
    write_repeated_network chain 20000 '[[1, 1], [0, 1]]'
    run_python 'leaves = "".join(""", {"tensorindex": %d}], "eins": {"iy": ["}"]}}""" % t for t in range(2, 20001))
print("""{"tree": """ + """{"args": [""" * 19999 + """{"tensorindex": 1}""" + leaves + "}")' >tree.json
    assert_success contract net.json --plan tree.json --report=report.json
    assert_json 'real == 20002'
    assert_json '[sorted(step) for step in path] == [[0, 1]] + [[0, n] for n in range(19998, 0, -1)]' report.json
}

@test "an invalid path is rejected with the step index" {
    write_chain
    for path in '[[0, 0], [0, 1]]' '[[0, 7], [0, 1]]' '[[0, 1], [0, -1]]' '[[0, 1.5]]' '[3]' '[[]]'; do
        assert_input_error 'step' contract net.json --plan - <<<"$path"
    done
    assert_input_error 'standard input' contract net.json --plan - <<<'[[0, 1]]'
}

@test "invalid slices are rejected" {
    write_chain
    print_sliced_plan() { echo "{\"path\": [[0, 1, 2]], \"${2:-slicing_config}\": [$1]}"; }
    assert_input_error "'z' is not in the network" plan net.json --plan <(print_sliced_plan '{"mode": "z"}')
    assert_input_error 'at least 1' plan net.json --plan <(print_sliced_plan '{"mode": "b", "sliced_extent": 0}')
    assert_input_error 'twice' plan net.json --plan <(print_sliced_plan '{"mode": "b"}, {"mode": "b"}')
    assert_input_error "did you mean 'slicing_config'" plan net.json --plan <(print_sliced_plan '' slicing)
}

@test "a plan made for other extents gets new metrics" {
    assert_success plan -e 'ab,bc->ac' --extents a=2,b=2,c=2 -o plan.json
    assert_success plan -e 'ab,bc->ac' --extents a=100,b=200,c=300 --plan plan.json
    assert_json 'flop_count == 2 * 100 * 200 * 300 and largest_tensor == 30000'
    assert_json 'peak_memory_bytes >= 8 * (20000 + 60000 + 30000)'
}

@test "small networks get the optimal order" {
    assert_success plan -e 'pq,pqr,psq->psr' --extents p=2,q=100,r=50,s=3 --objective flops
    assert_json 'flop_count == 2 * 30600'
    assert_success plan -e 'a,b,abc->c' --extents a=2,b=2,c=1000 --objective flops
    assert_json 'flop_count == 2 * 4004 and sorted(path[0]) == [0, 1]'
}

write_lattice() {
    run_python "n = $1"'
bonds = lambda r, c: [f"h{r},{c}", f"h{r},{(c + 1) % n}", f"v{r},{c}", f"v{(r + 1) % n},{c}"]
inputs = [bonds(r, c) for r in range(n) for c in range(n)]
sizes = {label: 2 for modes in inputs for label in modes}
json.dump({"inputs": inputs, "output": [], "size_dict": sizes}, open("net.json", "w"))'
}

@test "one seed and effort give the same plan on any number of threads" {
    write_lattice 8
    options=(net.json --seed 7 --effort 3 --memory 1G --max-width 12 --device cpu)
    assert_success plan "${options[@]}" --threads 1 -o one.json
    assert_success plan "${options[@]}" --threads 4 -o four.json
    assert_json 'num_slices > 1 and largest_tensor <= 2**12' one.json
    diff <(grep -E '"(path|slicing_config)"' one.json) <(grep -E '"(path|slicing_config)"' four.json)
}

@test "the report has every key, with consistent values" {
    assert_success contract -e 'ab,bc,cd->da' --extents a=4,b=5,c=6,d=7 --random 1 --report=report.json \
        --plan - <<<'{"path": [[0, 1], [0, 1]], "slicing_config": [{"mode": "d", "sliced_extent": 3}]}'
    assert_json 'list(doc)[:14] == """path num_slices num_sliced_modes sliced_mode sliced_extent
        slicing_config slicing_overhead phase1_flop_count flop_count runtime_est effective_flops_est
        largest_tensor intermediate_modes num_intermediate_modes""".split()' report.json
    assert_json '(num_slices, num_sliced_modes, sliced_mode, sliced_extent) == (3, 1, ["d"], [3])
        and intermediate_modes == [["a", "c"], ["d", "a"]] and num_intermediate_modes == [2, 2]
        and close(log2_cost, math.log2(3 * (4 * 5 * 6 + 4 * 6 * 3)))
        and close(2**log2_largest_tensor, largest_tensor) and peak_memory_bytes > 0
        and (version, device) == (1, "cpu") and plan_seconds >= 0 and contract_seconds > 0
        and "device_seconds" not in doc' report.json
}

@test "the text report lists the costliest step first" {
    options=(-e 'ab,bc,cd->ad' --extents 'a=2,b=2,c=900,d=800' --random 1)
    assert_success plan "${options[@]}" --report --plan - <<<'[[0, 1], [0, 1]]'
    [[ $(grep -A1 Operands <<<"$output") == *"1  '2' x step 0"* ]]
    assert_success contract "${options[@]}" --report -o result.h5
    assert_stderr_contains 'Peak memory' 'Contraction time' 'Costliest steps'
    assert_success plan "${options[@]}" --report=report.txt
    assert_json 'len(path) == 2'
    grep -q 'Costliest steps' report.txt
}

@test "names are escaped in HTML and on a terminal" {
    write_network 'a,a->' '{"name": "<b>&", "real": [1]}' '{"name": "\u001b[2J", "real": [1]}'
    assert_success plan net.json --report=report.html
    grep -q '&#60;b&#62;&#38;' report.html
    assert_success plan net.json --report
    [[ $output == *"'?[2J'"* ]]
}

@test "planning needs no data" {
    echo '{"einsum": "ab,b", "data": "absent.h5"}' >net.json
    assert_success plan net.json --extents a=2,b=3
    assert_json 'flop_count == 12'
    assert_input_error 'absent.h5: No such file' plan net.json
    assert_input_error 'absent.h5: No such file' contract net.json --extents a=2,b=3
}

@test "a batch mode is sliced to fit the cache, unless there is no memory limit" {
    options=(-e 'za,zb,zab,zbc,zac->z' --extents 'z=4000,a=64,b=64,c=64' --device cpu --threads 1)
    assert_success plan "${options[@]}" --memory 8G
    assert_json 'sliced_mode == ["z"] and slicing_overhead == 1'
    assert_success plan "${options[@]}" --memory none
    assert_json 'num_slices == 1'
}

@test "--min-slices is met" {
    write_lattice 4
    assert_success plan net.json --min-slices 20
    assert_json 'num_slices >= 20'
}

@test "Ctrl-C during a search gives the best plan so far" {
    write_lattice 14
    run --separate-stderr timeout --preserve-status -k 20 -s INT 1 \
        "$TNC" plan net.json --time 600 --memory none
    [[ $status == 0 ]]
    assert_json 'len(path) == 195 and plan_seconds < 20'
    assert_stderr_contains 'best plan so far'
}

@test "a terminal gets a progress bar with the best cost, and it is cleared" {
    write_lattice 14
    "$PYTHON" -c 'import pty, sys; pty.spawn(sys.argv[1:])' \
        "$TNC" plan net.json --time 1.5 --memory none -o plan.json >screen </dev/null
    grep -q 'searching \[#*-*\] [0-9]*%, [0-9]* s left, best cost 2^' screen
    [[ $(tail -c 4 screen) == $'\r\e[K' ]]
}

@test "NumPy follows the plan of a single tensor" {
    assert_success plan -e 'ii->' --extents i=3 -o plan.json
    assert_json 'path == [[0]]' plan.json
    run_python 'path = [tuple(step) for step in json.load(open("plan.json"))["path"]]
assert np.einsum("ii->", np.eye(3), optimize=["einsum_path", *path]).tolist() == 3'
}

@test "intermediate_modes includes the modes of extent 1" {
    assert_success plan -e 'ab,bc,cd->ad' --extents a=2,b=3,c=1,d=4 --plan - <<<'[[0, 1], [0, 1]]'
    assert_json 'intermediate_modes == [["a", "c"], ["a", "d"]]'
}

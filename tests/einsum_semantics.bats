#!/usr/bin/env bats
# The semantics of a network, in each notation.
load helpers

@test "a hyperedge gives the same result on every path" {
    write_network 'ah,bh,ch->h' "$(make_iota_tensor 2 3)" "$(make_iota_tensor 2 3)" "$(make_iota_tensor 2 3)"
    for first in 0,1 0,2 1,2; do
        assert_success contract net.json --plan - <<<"[[$first], [0, 1]]"
        assert_json 'real == [125, 343, 729]'
    done
}

@test "diagonals are read, traced and written" {
    write_network 'aab,bc->' "$(make_iota_tensor 2 2 3)" "$(make_iota_tensor 3 2)"
    assert_success contract net.json
    assert_json 'doc == {"modes": [], "shape": [], "dtype": "float64", "real": 289}'
    write_network 'paabb->ab' "$(make_iota_tensor 2 2 2 2 2)"
    assert_success contract net.json
    assert_json 'real == [[18, 24], [42, 48]]'
    write_network 'a->aa' "$(make_tensor '[5, 7]')"
    assert_success contract net.json
    assert_json 'real == [[5, 0], [0, 7]] and modes == ["a", "a"]'
}

assert_saved_plan_result() {
    assert_success plan net.json -o plan.json
    assert_success contract net.json --plan plan.json
    assert_json "$1"
}

@test "a transpose, a product of scalars and a trace have plans that save and load" {
    write_network 'ab->ba' "$(make_iota_tensor 2 3)"
    assert_saved_plan_result 'real == [[1, 4], [2, 5], [3, 6]]'
    write_network ',->' "$(make_tensor 2)" "$(make_tensor 3)"
    assert_saved_plan_result 'real == 6'
    write_network 'aa->' "$(make_iota_tensor 3 3)"
    assert_saved_plan_result 'real == 15'
}

@test "disconnected components are multiplied" {
    write_network 'ab,c,,dd->ca' "$(make_iota_tensor 2 2)" "$(make_iota_tensor 3)" "$(make_tensor 2)" "$(make_iota_tensor 2 2)"
    assert_success contract net.json
    assert_json 'real == [[30, 70], [60, 140], [90, 210]]'
}

@test "a grid with bonds of extent 1 is planned quickly by every method" {
    run_python 'bonds = lambda r, c: [f"h{r}{c}", f"h{r}{c + 1}", f"v{r}{c}", f"v{r + 1}{c}"]
tensors = [{"modes": bonds(r, c), "real": [[[[2]]]]} for r in range(6) for c in range(6)]
json.dump({"tensors": tensors, "output": []}, open("net.json", "w"))'
    for method in auto greedy partition eliminate anneal exact; do
        assert_success contract net.json --method $method --report=report.json
        assert_json 'real == 2**36'
        assert_json 'plan_seconds < 2' report.json
    done
}

@test "an empty sum is zero, and its report is JSON" {
    write_network 'ab,bc->ac' "$(make_tensor '[[], []]')" '{"shape": [0, 3], "real": []}'
    assert_success contract net.json --report=report.json
    assert_json 'real == [[0, 0, 0], [0, 0, 0]]'
    assert_json 'flop_count == 0 and log2_cost is None' report.json
}

@test "an empty result keeps its shape, and can be read back" {
    assert_success contract -e 'a,b,c->abc' --extents a=2,b=0,c=3 --random 1 -o empty.json
    assert_json 'shape == [2, 0, 3] and real == [[], []]' empty.json
    assert_success contract -e 'abc->ca' empty.json
    assert_json 'real == [[0, 0]] * 3'
}

@test "an extent mismatch names the label and both tensors" {
    write_network 'ab,bc->ac' "$(make_iota_tensor 2 3)" "$(make_iota_tensor 4 2)"
    assert_input_error "mode 'b' has extent 3 on tensor '0' but 4 on tensor '1'" contract net.json
    write_network 'ab,bc->ac' "$(make_iota_tensor 2 1)" "$(make_iota_tensor 3 2)"
    assert_input_error "mode 'b' has extent 1 on tensor '0' but 3 on tensor '1'" contract net.json
    assert_input_error "mode 'a' is declared with extent 5 but has 2" contract net.json --extents a=5
}

@test "slices of summed and output modes, with any chunk size, give the same result" {
    write_network 'ab,bc->ca' "$(make_iota_tensor 3 2)" "$(make_iota_tensor 2 5)"
    b='{"mode": "b", "sliced_extent": 1}' c='{"mode": "c", "sliced_extent": 1}'
    for slices in "$b" "$c" "$b, $c" '{"mode": "c", "sliced_extent": 2}'; do
        assert_success contract net.json --report=report.json \
            --plan - <<<"{\"path\": [[0, 1]], \"slicing_config\": [$slices]}"
        assert_json 'real == [[13, 27, 41], [16, 34, 52], [19, 41, 63], [22, 48, 74], [25, 55, 85]]'
        assert_json 'num_slices > 1' report.json
    done
}

@test "similar labels are distinct, and 7 is \"7\"" {
    run_python 'labels = ["a", "A", 0, 256, -1, 2**40, "\u00f7", "\u00c5", "\u212b", "q\"\\\n"]
tensors = [{"modes": [label], "real": [1, 1]} for label in labels]
tensors += [{"modes": [7], "real": [1, 2]}, {"modes": ["7"], "real": [3, 4]}]
json.dump({"tensors": tensors, "output": labels[3:]}, open("net.json", "w"))'
    assert_success contract net.json
    assert_json 'modes == [256, -1, 2**40, "\u00f7", "\u00c5", "\u212b", "q\"\\\n"]'
    assert_json 'real[1][1][1][1][1][1] == [88, 88]'
}

@test "every notation gives the same network" {
    tensors="\"tensors\": [$(make_iota_tensor 2 3), $(make_iota_tensor 3 2)]"
    for structure in '"einsum": "ik, kj -> ji"' '"einsum": "βk,kα"' '"ncon": [[-2, 1], [1, -1]]' \
        '"inputs": [["i", "k"], "kj"], "output": ["j", "i"], "size_dict": {"k": 3}' \
        '"einsum": {"ixs": [[1, 2], [2, 3]], "iy": [3, 1]}, "size": {"2": 3}'; do
        assert_success contract <<<"{$structure, $tensors}"
        assert_json 'real == [[22, 49], [28, 64]]'
    done
}

@test "ncon's output is ordered numerically beyond -9" {
    assert_success plan - <<<'{"ncon": [[-10, -2, 1], [1, -1, -9]], "extents":
        {"1": 1, "-1": 1, "-2": 1, "-9": 1, "-10": 1}}'
    assert_json 'intermediate_modes == [[-1, -2, -9, -10]]'
}

@test "an ellipsis is right-aligned, and comes first in an implicit output" {
    write_network '...i,...i' "$(make_iota_tensor 2 3 2)" "$(make_iota_tensor 3 2)"
    assert_success contract net.json
    assert_json 'real == [[5, 25, 61], [23, 67, 127]] and modes == ["...0", "...1"]'
    write_network 'i...->...i' "$(make_iota_tensor 2 3)"
    assert_success contract net.json
    assert_json 'real == [[1, 4], [2, 5], [3, 6]]'
    write_network 'i...->i' "$(make_iota_tensor 2 3)"
    assert_input_error 'the output must contain "..."' contract net.json
}

@test "an output mode that is on no tensor is broadcast" {
    assert_success contract <<<'{"tensors": [{"modes": ["a"], "real": [1, 2]}], "output": ["a", "z"],
        "extents": {"z": 3}}'
    assert_json 'real == [[1, 1, 1], [2, 2, 2]]'
}

@test "a name used twice is one tensor, with apply before conj" {
    write_network 'a,a->' '{"name": "x", "real": [1, 0], "imag": [2, 3]}' '{"name": "x", "conj": true}'
    assert_success contract net.json
    assert_json '(real, imag) == (14, 0)'
    write_network ',->' '"x"' '{"name": "x", "real": -4, "imag": 0, "apply": "sqrt", "conj": true}'
    assert_success contract net.json
    assert_json 'close([real, imag], [0, 8])'
    write_network 'a,a,a->a' '{"name": "x", "real": [-2, 4], "apply": "abs"}' \
        '{"name": "x", "apply": "reciprocal"}' '{"name": "x", "apply": "negate"}'
    assert_success contract net.json
    assert_json 'real == [-2, -4]'
}

@test "the result is alpha times the contraction plus beta times the addend" {
    write_network 'ab->ba' "$(make_iota_tensor 2 2)"
    echo '[[1, 0], [0, "NaN"]]' >addend.json
    assert_success contract net.json --alpha -2 --beta 10 --addend addend.json
    assert_json 'real == [[8, -6], [-4, "NaN"]]'
    assert_success contract net.json --beta 0 --addend addend.json
    assert_json 'real == [[1, 3], [2, 4]]'
    for alpha in 1-2i '(1-2j)' '1 - 2im'; do
        assert_success contract net.json --alpha "$alpha"
        assert_json 'real == [[1, 3], [2, 4]] and imag == [[-2, -6], [-4, -8]]'
    done
    echo '[1, 2, 3]' >addend.json
    assert_input_error 'has the shape (3), but the result has (2, 2)' contract net.json --addend addend.json
}

@test "random values depend only on the seed, and keep a result near 1" {
    options=(-e 'ab,bc,ca->' --extents 'a=600,b=500,c=40')
    assert_success contract "${options[@]}" --random 5 --threads 1 -o first.json
    assert_json '1e-3 < abs(real) < 10' first.json
    assert_success contract "${options[@]}" --random 5 --threads 3 --dtype float32
    assert_json "close(real, $(<first.json)['real'], 1e-3)"
    assert_success contract "${options[@]}" --random 6
    assert_json "not close(real, $(<first.json)['real'], 1e-3)"
}

@test "a rank mismatch gives both ranks" {
    assert_input_error "tensor '0' has rank 3, but its data, of rank 2, has the shape (2, 3)" \
        contract -e 'abc->' <(make_iota_tensor 2 3)
    assert_input_error "has rank 3 and extents (5, ?, ?), but its data, of rank 1" \
        contract -e 'abc->' <(make_iota_tensor 2) --extents a=5
}

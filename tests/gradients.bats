#!/usr/bin/env bats
# Gradients and semirings.
load helpers

@test "complex gradients follow PyTorch" {
    write_network 'a,a->' '{"name": "x", "real": [1], "imag": [2]}' \
        '{"name": "y", "real": [3], "imag": [4]}'
    assert_success grad net.json
    assert_json '(result["real"], result["imag"]) == (-5, 10) and list(grad) == ["x", "y"]'
    assert_json '(grad["x"]["real"], grad["x"]["imag"]) == ([3], [-4])'
    assert_success grad net.json --wrt x --alpha i
    assert_json '(grad["x"]["real"], grad["x"]["imag"]) == ([-4], [-3])'
}

@test "the gradient of a trace lies on the diagonal" {
    write_network 'aab,b->' "$(make_iota_tensor 2 2 2)" "$(make_tensor '[5, 7]')"
    assert_success grad net.json --wrt 0
    assert_json 'list(grad) == ["0"] and grad["0"]["modes"] == ["a", "a", "b"]'
    assert_json 'grad["0"]["real"] == [[[5, 7], [0, 0]], [[0, 0], [5, 7]]]'
}

@test "a factor of zero has a gradient" {
    write_network 'a,a,a->' "$(make_tensor '[0]')" "$(make_tensor '[2]')" "$(make_tensor '[3]')"
    assert_success grad net.json
    assert_json '[g["real"] for g in grad.values()] == [[6], [0], [0]]'
}

@test "a tensor used twice gets the sum, weighted by the cotangent" {
    write_network 'a,a->a' '{"name": "x", "real": [3, 4]}' '"x"'
    assert_success grad net.json --cotangent - <<<'[1, 10]'
    assert_json 'grad["x"]["real"] == [6, 80]'
}

@test "gradients go to /grad/NAME, and are valid inputs in either format" {
    write_network 'ab,b->' '{"name": "layer/W", "real": [[1, 2], [3, 4]]}' '{"name": "v", "real": [5, 6]}'
    assert_success grad net.json -o grad.h5
    assert_success grad net.json -o grad.json
    run_python 'f = h5py.File("grad.h5")
assert f["result"][()] == 56 and list(f["grad/v"]) == [4, 6]'
    for file in grad.h5 grad.json; do
        assert_success contract -e 'ab->ab' $file:grad/layer/W
        assert_json 'real == [[5, 6], [5, 6]]'
    done
    sed -i 's/"v"/"layer"/' net.json
    assert_input_error 'rename it or write JSON' grad net.json -o grad.h5
}

@test "a gradient out of range is written scaled" {
    write_network ',,->' "$(make_tensor 1e-300)" "$(make_tensor 1e300)" "$(make_tensor 1e300)"
    assert_exit_status 3 grad net.json -o grad.h5
    assert_stderr_contains "the gradient of '0' is outside"
    run_python 'f = h5py.File("grad.h5")
assert list(f["grad"]) == ["1", "2"] and f["scaled_grad/0"].attrs["log2_scale"] == 1994'
}

@test "--wrt suggests a name" {
    write_network 'a->' '{"name": "weights", "real": [1]}'
    assert_input_error "did you mean 'weights'" grad net.json --wrt wieghts
}

@test "each semiring has its own sum and product" {
    write_network 'ab,b->a' "$(make_tensor '[[1, 5], [4, 2]]')" "$(make_tensor '[3, 1]')"
    for pair in 'sum-product [8, 14]' 'max-plus [6, 7]' 'min-plus [4, 3]' 'max-times [5, 12]'; do
        assert_success contract net.json --semiring "${pair%% *}"
        assert_json "real == ${pair#* }"
    done
}

@test "a semiring's zero absorbs infinities" {
    write_network 'a,a->a' "$(make_tensor '["-Infinity", "Infinity"]')" "$(make_tensor '["Infinity", 1]')"
    assert_success contract net.json --semiring max-plus
    assert_json 'real == ["-Infinity", "Infinity"]'
    [[ -z $stderr ]]
    assert_success contract net.json --semiring min-plus
    assert_json 'real == ["Infinity", "Infinity"]'
    write_network 'a,a->a' "$(make_tensor '[0, 2]')" "$(make_tensor '["Infinity", "Infinity"]')"
    assert_success contract net.json --semiring max-times
    assert_json 'real == [0, "Infinity"]'
}

@test "under ties the gradient marks one consistent assignment" {
    differ=$(make_tensor '[[0, 1], [1, 0]]')
    write_network 'ab,bc,cd->' "$differ" "$differ" "$differ"
    for slices in 1 4; do
        assert_success grad net.json --semiring max-plus --min-slices $slices
        assert_json 'result["real"] == 3 and [g["real"] for g in grad.values()] in (
            [[[0, 1], [0, 0]], [[0, 0], [1, 0]], [[0, 1], [0, 0]]],
            [[[0, 0], [1, 0]], [[0, 1], [0, 0]], [[0, 0], [1, 0]]])'
    done
}

@test "max and min semirings reject unordered values" {
    write_network 'a->' "$(make_tensor '[1]' '[1]')"
    assert_input_error 'needs a real type' contract net.json --semiring max-plus
    write_network 'a->' "$(make_tensor '["NaN"]')"
    assert_input_error "tensor '0' has NaN" contract net.json --semiring min-plus
    write_network 'a->' '{"scaled": {"real": [1], "log2_scale": 5000}}'
    assert_input_error "tensor '0' is scaled" contract net.json --semiring max-plus
    write_network 'a->' "$(make_tensor '[1, -1]')"
    assert_input_error 'negative entries' contract net.json --semiring max-times
    assert_input_error 'sum-product' contract net.json --semiring max-plus --alpha 2
    write_network 'a->' '{"real": [1], "apply": "negate"}'
    assert_input_error 'negative entries' contract net.json --semiring max-times
    write_network 'a->' '{"real": [1, -2], "apply": "abs"}'
    assert_success contract net.json --semiring max-times
    assert_json 'real == 2'
}

@test "a complex alpha passes through conj and abs, also in parts" {
    write_network 'i->' '{"real": [1], "conj": true, "dtype": "complex128"}'
    assert_success grad net.json --alpha 1i
    assert_json '(grad["0"]["real"], grad["0"]["imag"], result["imag"]) == ([0], [1], 1)'
    write_network 'i->' '{"real": [3], "imag": [4], "apply": "abs"}'
    assert_success grad net.json --alpha 1i
    assert_json '(grad["0"]["real"], grad["0"]["imag"]) == ([0], [0])'
    # The result is alpha * x * conj(x), so the gradient is 2 Re(conj(alpha) * cotangent) * x.
    write_network 'i,i->i' '{"name": "x", "real": [1, 3], "imag": [2, 4]}' '{"name": "x", "conj": true}'
    make_tensor '[1, 0]' '[0, 1]' >cotangent.json
    echo '{"path": [[0, 1]], "slicing_config": [{"mode": "i", "sliced_extent": 1}]}' >plan.json
    for k in 0 1; do
        assert_success grad net.json --alpha 2+3i --cotangent cotangent.json --plan plan.json \
            --slices $k/2 -o part$k.h5
    done
    assert_success merge part*.h5
    assert_json '(grad["x"]["real"], grad["x"]["imag"]) == ([4, 18], [8, 24])'
    assert_json '(result["real"], result["imag"]) == ([10, 50], [15, 75])'
}

@test "an element whose assignments all have weight zero marks none" {
    write_network 'ij,j->i' "$(make_tensor '[[0, 5], [2, 7]]')" "$(make_tensor '[3, 0]')"
    assert_success grad net.json --semiring max-times
    assert_json '[g["real"] for g in grad.values()] == [[[0, 0], [1, 0]], [1, 0]]'
    assert_stderr_contains "no best assignment exists for 1 of the result's 2 elements"
    write_network 'i,i->' "$(make_tensor '[1, "Infinity"]')" "$(make_tensor '["Infinity", 1]')"
    assert_success grad net.json --semiring min-plus --min-slices 2
    assert_json '[g["real"] for g in grad.values()] == [[0, 0], [0, 0]]'
    assert_stderr_contains 'no best assignment exists'
}

@test "a traceback stays within the memory limit" {
    skip_if_sanitized
    (($(measure_peak_mebibytes grad -e 'ij,ij->ij' --extents i=2000,j=2000 --random 1 \
        --semiring max-plus --memory 170M -o out.h5) < 190))
    run_python 'assert all((g[:] == 1).all() for g in h5py.File("out.h5")["grad"].values())'
}

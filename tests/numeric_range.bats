#!/usr/bin/env bats
# Range, precision and types.
load helpers

@test "a result outside its type's range is written scaled, with status 3" {
    write_repeated_network chain 1100 '[[1, 1], [1, 1]]'
    assert_exit_status 3 contract net.json
    assert_json '"real" not in doc and math.log2(scaled["real"]) + scaled["log2_scale"] == 1101'
    assert_stderr_contains 'outside the range of float64'
    write_repeated_network chain 1100 '[[0.25, 0.25], [0.25, 0.25]]'
    assert_exit_status 3 contract net.json -o result.h5
    run_python 'f = h5py.File("result.h5")
assert list(f) == ["scaled"] and np.log2(f["scaled"][()]) + f["scaled"].attrs["log2_scale"] == -1099'
    assert_input_error "written as 'scaled'" contract -e '->' result.h5:result
}

@test "scaled results are valid inputs" {
    write_repeated_network chain 1100 '[[1, 1], [1, 1]]'
    assert_success contract net.json --scaled -o large.json
    write_repeated_network chain 1100 '[[0.25, 0.25], [0.25, 0.25]]'
    assert_success contract net.json --scaled -o small.h5
    assert_success contract -e ',' large.json small.h5:scaled
    assert_json 'real == 4'
}

@test "--scaled gives mantissa and exponent for any result" {
    write_network 'a->a' "$(make_tensor '[3, -12]')"
    assert_success contract net.json --scaled
    assert_json 'scaled == {"real": [0.1875, -0.75], "log2_scale": 4}'
}

@test "a range too wide for one scale gives the result or an error, never 0" {
    up=$(make_tensor '[1e200, 1e-200]') down=$(make_tensor '[1e-200, 1e200]')
    write_network 'a,a,a,a->' "$up" "$up" "$down" "$down"
    assert_success contract net.json --plan - <<<'[[0, 1], [0, 1], [0, 1]]'
    assert_json 'close(real, 2)'
}

@test "huge and tiny scalars cancel in any order" {
    write_network ',,,->' "$(make_tensor 1e200)" "$(make_tensor 1e200)" "$(make_tensor 1e-200)" "$(make_tensor 1e-200)"
    for path in '[0, 1], [0, 1]' '[0, 2], [0, 1]' '[0, 1], [0, 2]' '[2, 3], [0, 2]'; do
        assert_success contract net.json --plan - <<<"[$path, [0, 1]]"
        assert_json 'close(real, 1)'
    done
}

@test "slices of very different magnitudes are summed" {
    x=$(make_tensor '[[0, 0], [1e-200, 0], [3e200, 1e200], [1e200, 0]]')
    write_network 'ab,ab->' "$x" "$x"
    assert_success contract net.json --scaled \
        --plan - <<<'{"path": [[0, 1]], "slicing_config": [{"mode": "a", "sliced_extent": 1}]}'
    assert_json 'close(math.ldexp(scaled["real"] / 1e200, scaled["log2_scale"]), 11e200)'
}

@test "single precision is not rounded to TF32" {
    run_python 'with h5py.File("t.h5", "w") as f:
    f["A"], f["B"] = np.full((256, 256), 1 + 2**-12, "f4"), np.ones((256, 256), "f4")'
    assert_success contract -e 'ab,bc->ac' t.h5:A t.h5:B
    assert_json 'dtype == "float32" and real == [[256.0625] * 256] * 256'
}

@test "2^25 ones are summed exactly in single precision" {
    run_python 'h5py.File("t.h5", "w").create_dataset("A", (2**25,), "f4", fillvalue=1)'
    for slices in 1 64; do
        assert_success contract -e 'a->' t.h5:A --min-slices $slices
        assert_json 'dtype == "float32" and real == 33554432'
    done
}

@test "types promote as in NumPy" {
    run_python 'with h5py.File("t.h5", "w") as f:
    f["c8"], f["f8"] = np.array([1j], "c8"), np.array([1 + 2**-40])
    f["f4"], f["i1"] = np.ones(1, "f4"), np.ones(1, "i1")'
    assert_success contract -e 'a,a->' t.h5:c8 t.h5:f8
    assert_json '(dtype, real, imag) == ("complex128", 0, 1.0000000000009095)'
    assert_success contract -e 'a,a->' t.h5:c8 t.h5:f4
    assert_json 'dtype == "complex64"'
    assert_success contract -e 'a,a->' t.h5:f4 t.h5:i1
    assert_json 'dtype == "float64"'
    assert_success contract -e 'a->a' t.h5:f4 --addend t.h5:c8
    assert_json '(dtype, real, imag) == ("complex64", [1], [1])'
    assert_input_error "tensor '0' is complex" contract -e 'a->' t.h5:c8 --dtype float64
}

@test "double-precision data outside single precision's range is rescaled, not lost" {
    run_python 'with h5py.File("t.h5", "w") as f:
    f["large"], f["small"] = np.full(5000, 1e100), np.full(5000, 1e-100)'
    assert_success contract -e 'a,a->' t.h5:large t.h5:small --dtype float32
    assert_json 'close(real, 5000, 1e-5)'
    write_network 'a->a' "$(make_tensor '[1, 1e-100]')"
    assert_success contract net.json --dtype float32
    assert_stderr_contains 'underflowed to 0'
}

@test "elements that underflow relative to the largest are counted" {
    x=$(make_tensor '[1e300, 1e-300]')
    write_network 'a,a->a' "$x" "$x"
    assert_exit_status 3 contract net.json
    assert_stderr_contains 'underflowed to 0 in float64: 1 of them'
}

@test "a rounded result of integers causes a warning" {
    write_network ',->' "$(make_tensor 94906267)" "$(make_tensor 94906267)"
    assert_success contract net.json
    assert_stderr_contains 'rounded'
    write_network ',->' "$(make_tensor 94906265)" "$(make_tensor 94906265)"
    assert_success contract net.json
    assert_json 'real == 94906265**2'
    [[ -z $stderr ]]
}

@test "NaN and infinity reach the result as JSON, and their tensors are named" {
    write_network 'a,a->a' '{"name": "x", "real": ["NaN", 1, 2, 3]}' \
        '{"name": "y", "real": [1, "Infinity", "-Infinity", 2]}'
    assert_success contract net.json
    assert_json 'real == ["NaN", "Infinity", "-Infinity", 6]'
    assert_stderr_contains "tensor 'x' holds NaN" "tensor 'y' holds infinity"
    run_python 'A = np.ones(2**21 + 3, "f4")
A[-1] = np.nan
h5py.File("t.h5", "w")["A"] = A'
    assert_success contract -e 'a->' t.h5:A
    assert_json 'real == "NaN"'
    assert_stderr_contains "tensor '0' holds NaN"
}

@test "JSON results read back exactly" {
    run_python 'rng = np.random.default_rng(1)
with h5py.File("t.h5", "w") as f:
    f["f8"] = rng.normal(size=(30, 20, 2)) * 10.0 ** rng.integers(-100, 100, (30, 20, 2))
    f["c8"] = rng.normal(size=(30, 20, 2, 2)).astype("f4").view("c8")[..., 0]'
    for type in f8 c8; do
        assert_success contract -e 'abc->abc' t.h5:$type -o $type.json
        assert_success contract -e 'abc->abc' $type.json -o $type.h5
    done
    run_python 'for name, given in h5py.File("t.h5").items():
    again, text = h5py.File(name + ".h5")["result"], json.load(open(name + ".json"))
    assert again.dtype == given.dtype and (again[:] == given[:]).all()
    assert text["real"] == given[:].real.tolist()'
}

@test "alpha and the addend are applied before the result is rounded" {
    write_network 'i,i->i' '{"name": "x", "real": [1e-10, 5e-23]}' '"x"'
    assert_success contract net.json --dtype float32 --alpha 1e20
    assert_json 'abs(real[0] - 1) < 1e-6 and abs(real[1] / 2.5e-25 - 1) < 1e-6'
    write_network 'i,i->' "$(make_tensor '[1e8, 1]')" "$(make_tensor '[1, 1]')"
    assert_success contract net.json --dtype float32 --min-slices 2 --addend - <<<'-1e8'
    assert_json 'real == 1'
}

@test "an extreme alpha needs no more memory" {
    skip_if_sanitized
    job=(contract -e 'i,j->ij' --extents 'i=3500,j=3500' --random 1 --dtype float32 --memory 80M)
    (($(measure_peak_mebibytes "${job[@]}" --alpha 1e-20 -o small.h5) < 80))
    (($(measure_peak_mebibytes "${job[@]}" --alpha 1e-60 --scaled -o scaled.h5) < 80))
    run_python 'small, scaled = h5py.File("small.h5")["result"], h5py.File("scaled.h5")["scaled"]
factor = 2.0 ** int(scaled.attrs["log2_scale"]) * 1e40
assert np.allclose(scaled[7].astype(float) * factor, small[7], 1e-6, 0)'
}

@test "a GPU run that falls back to the CPU keeps the memory limit" {
    use_cuda_emulator
    run_python 'a = np.ones((2, 400000)); a[0, :2] = 1e300, 1e-300
h5py.File("t.h5", "w")["a"] = a'
    assert_input_error 'in the wider type' contract -e 'si,si->' t.h5:a t.h5:a --device cuda --memory 50M
}

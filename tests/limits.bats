#!/usr/bin/env bats
# Networks with many modes, many tensors or large extents. Tests that need gigabytes are in large/.
load helpers

@test "tensors of 70 modes, and a result of 33" {
    run_python 'extents = {m: 2 if m in (0, 32, 69) else 1 for m in range(70)}
tensor = {"modes": list(range(70)), "real": list(range(1, 9))}
network = {"tensors": [tensor, tensor], "output": list(range(33)), "extents": extents}
json.dump(network, open("net.json", "w"))'
    assert_success contract net.json -o result.json
    assert_json 'shape == [2] + [1] * 31 + [2]' result.json
    assert_success contract net.json -o result.h5
    run_python 'result = h5py.File("result.h5")["result"]
assert list(result) == [5, 25, 61, 113] and list(result.attrs["shape"]) == [2] + [1] * 31 + [2]'
    for file in result.json result.h5; do
        assert_success contract -e 'a...b->ba...' $file
        assert_json 'shape[:3] == [2, 2, 1] and str(real).translate({91: "", 93: ""}) == "5, 61, 25, 113"'
    done
}

@test "a ring of 70,000 matrices" {
    write_repeated_network ring 70000 '[[1, 0], [0, 1]]'
    assert_success contract net.json
    assert_json 'real == 2'
}

@test "50,000 vectors on one label" {
    write_repeated_network star 50000 '[1, 1]'
    assert_success contract net.json
    assert_json 'real == 2'
}

@test "a left-to-right path over 200,000 matrices does not overflow the stack" {
    write_repeated_network chain 200000 '[[1, 0], [0, 1]]'
    awk 'BEGIN { printf "[[0, 1]"; for (n = 199998; n > 0; n--) printf ", [0, %d]", n; print "]" }' \
        >path.json
    ulimit -s 1024
    assert_success plan net.json --plan path.json -o plan.json --report
    [[ $output == *"200000 tensors"* ]]
    assert_success contract net.json --plan plan.json
    assert_json 'real == 2'
    assert_success grad net.json --plan plan.json --wrt 0,100000
    assert_json 'result["real"] == 2 and all(g["real"] == [[1, 1], [1, 1]] for g in grad.values())'
}

@test "a complete graph on 80 tensors has finite logarithms" {
    run_python 'bond = lambda a, b: f"{min(a, b)}-{max(a, b)}"
inputs = [[bond(a, b) for b in range(80) if b != a] for a in range(80)]
sizes = {label: 2 for modes in inputs for label in modes}
json.dump({"inputs": inputs, "output": [], "size_dict": sizes}, open("net.json", "w"))'
    assert_success plan net.json --memory none --effort 1
    assert_json '1400 < log2_largest_tensor <= log2_cost < 3300 and num_slices == 1'
    assert_json 'flop_count is None and largest_tensor is None and peak_memory_bytes is None'
    assert_success plan net.json --memory none --plan - --report <<<"$output"
    [[ $output != *nan* && $output != *inf* ]]
}

@test "a batch of 70,000 small products" {
    run_python 'z = np.arange(70000.0)[:, None, None]
with h5py.File("t.h5", "w") as f:
    f["A"], f["B"] = z + np.ones((2, 2)), z * np.ones((2, 2))'
    assert_success contract -e 'zab,zbc->zac' t.h5:A t.h5:B -o result.h5
    run_python 'assert h5py.File("result.h5")["result"][-1, -1, -1] == 2 * 70000 * 69999'
}

write_tetrahedron() {
    run_python 'h5py.File("t.h5", "w")["T"] = np.ones((64, 64, 64))'
    echo '{"einsum": "abc,ade,bdf,cef->", "data": "t.h5", "tensors": ["T", "T", "T", "T"]}' >net.json
}

@test "a memory limit is met by slicing" {
    write_tetrahedron
    assert_success contract net.json --memory 32MiB --report=report.json
    assert_json 'real == 2**36'
    assert_json 'num_slices > 1 and peak_memory_bytes <= 32 << 20' report.json
}

@test "the measured peak is within the memory limit" {
    skip_if_sanitized
    write_tetrahedron
    idle=$(measure_peak_mebibytes contract -e 'abc->' t.h5:T)
    peak=$(measure_peak_mebibytes contract net.json --memory 32MiB)
    ((peak - idle <= 32))
}

@test "under a limit on address space, tnc slices" {
    skip_if_sanitized
    write_tetrahedron
    for limit in 160000 130000 100000; do
        ulimit -v $limit
        assert_success contract net.json --threads 64 --report=report.json
        assert_json 'real == 2**36'
        assert_json 'num_slices > 1' report.json
    done
}

@test "under any limit on address space, an SVD gives its result or a memory error" {
    skip_if_sanitized
    run_python 'h5py.File("t.h5", "w")["M"] = np.ones((600, 600)) + np.eye(600)'
    for limit in 150000 250000 400000; do
        run bash -c 'ulimit -v "$0" && exec timeout 60 "$@"' $limit \
            "$TNC" svd -e 'ab->ax,xb' t.h5:M --max-extent 1 --threads 4
        [[ $limit != 400000 && $status == [12] && $output == *memory* ]] ||
            assert_json 'close(S["real"], [601])'
    done
}

@test "an infeasible memory limit is rejected with the required minimum" {
    options=(-e 'a,b->ab' --extents 'a=1000,b=1000' --random 1)
    assert_input_error 'below the required minimum' contract "${options[@]}" --memory 1
    assert_stderr_contains bytes
}

@test "sizes that overflow are rejected" {
    assert_input_error 'memory' contract -e 'a,b,c->abc' --random 1 \
        --extents a=4294967296,b=4294967296,c=4294967296
    run "$TNC" contract -e 'abc->' --random 1 --extents a=4294967296,b=4294967296,c=4294967296 \
        --memory none
    [[ $status == 2 ]]
    run_python 'h5py.File("t.h5", "w").create_dataset("A", (2**30, 2**30), "f8", chunks=(1, 1))'
    assert_input_error 'more than 2^58 elements' contract -e 'ab->' t.h5:A
}

@test "an addend counts against the memory limit" {
    run_python 'h5py.File("t.h5", "w").update(a=np.ones(1024), c=np.ones((1024, 1024)))'
    assert_success contract -e 'a,b->ab' t.h5:a t.h5:a --memory 14MiB -o plain.json
    assert_input_error 'memory' contract -e 'a,b->ab' t.h5:a t.h5:a --memory 14MiB -o sum.json --addend t.h5:c
}

write_unit_star() {
    run_python 'vectors = [{"modes": [m], "real": [1]} for m in range(10000)]
hub = {"modes": list(range(10000)), "real": [2]}
json.dump({"tensors": [hub, *vectors], "output": []}, open("net.json", "w"))
json.dump([[0, 1]] + [[0, n] for n in range(9999, 0, -1)], open("path.json", "w"))'
}

@test "a tensor with 10,000 modes of extent 1 takes little memory on any path" {
    skip_if_sanitized
    write_unit_star
    (($(measure_peak_mebibytes contract net.json) < 64))
    assert_json 'real == 2' out.json
    (($(measure_peak_mebibytes contract net.json --plan path.json) < 64))
    assert_json 'real == 2' out.json
}

@test "the plan of 10,000 modes of extent 1 lists each in only a few steps" {
    write_unit_star
    assert_success plan net.json
    assert_json '10000 <= sum(num_intermediate_modes) < 10000 * 40'
}

@test "memory errors give sizes with a unit" {
    assert_input_error 'limit of 1.0 KiB is below the required minimum of 1.0 ZiB' \
        plan -e 'abc->' --extents a=4294967296,b=4294967296,c=8 --memory 1KiB --device cpu
    assert_input_error 'MiB (' plan -e 'a->' --extents a=1000000 --memory 1KiB --device cpu
}

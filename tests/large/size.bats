#!/usr/bin/env bats
# Tests that need gigabytes of memory and of disk. DEVICE chooses the back end.
load ../helpers

@test "an outer product with more than 2^31 elements" {
    run_python 'h5py.File("t.h5", "w")["v"] = (np.arange(46341) % 1000 + 1).astype("f4")'
    assert_success contract -e 'a,b->ab' t.h5:v t.h5:v -o result.h5 --device "${DEVICE:-cpu}"
    run_python 'result, v = h5py.File("result.h5")["result"], h5py.File("t.h5")["v"][:]
assert result.shape == (46341, 46341) and result[-1, -1] == 341 * 341
assert all((result[row] == v[row] * v).all() for row in (0, 23170, 46340))'
}

@test "a 1 GiB dataset is read with no second copy" {
    skip_if_sanitized
    run_python 'h5py.File("t.h5", "w")["A"] = np.ones((8192, 16384))'
    peak=$(measure_peak_mebibytes contract -e 'ab->' t.h5:A)
    assert_json 'real == 2**27' out.json
    ((peak < 1024 + 64))
    peak=$(measure_peak_mebibytes contract -e 'ab->' t.h5:A --dtype float32)
    assert_json 'real == 2**27' out.json
    ((peak < 512 + 64))
    peak=$(measure_peak_mebibytes contract -e 'ab->ab' t.h5:A -o copy.h5)
    run_python 'assert (h5py.File("copy.h5")["result"][-1] == 1).all()'
    ((peak < 1024 + 64))
}

@test "a chunked dataset is narrowed with no double-precision copy" {
    skip_if_sanitized
    run_python 'h5py.File("t.h5", "w").create_dataset("A", data=np.ones((8192, 8192)), chunks=(8192, 64))'
    peak=$(measure_peak_mebibytes contract -e 'ab->' t.h5:A --dtype float32)
    assert_json 'real == 2**26' out.json
    ((peak < 256 + 64))
}

@test "580,000 tensors" {
    write_repeated_network ring 580000 '[[0, 1], [1, 0]]'
    assert_success contract net.json
    assert_json 'real == 2'
}

@test "100,000 datasets" {
    run_python 'with h5py.File("t.h5", "w") as f:
    for t in range(100000):
        f[str(t)] = np.eye(2)
ring = [[t + 1, (t + 1) % 100000 + 1] for t in range(100000)]
json.dump({"ncon": ring, "data": "t.h5"}, open("net.json", "w"))'
    assert_success contract net.json
    assert_json 'real == 2'
}

#!/usr/bin/env bats
# Reading files that other programs wrote, and the files that tnc writes.
load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" && "$PYTHON" "$BATS_TEST_DIRNAME/hdf5_files.py"
}

setup() {
    cd "$BATS_TEST_TMPDIR" && ln -s "$BATS_FILE_TMPDIR"/* .
}

@test "Julia's arrays are read with their modes in Julia's axis order" {
    assert_success contract <<<'{"einsum": "ab,b->a", "tensors": ["A", "v"], "data": "julia.h5",
        "order": "column-major"}'
    assert_json 'real == [1, 3]'
    assert_success contract <<<'{"einsum": "ab,ab->ab", "data": "julia.h5", "tensors":
        [{"name": "A", "order": "column-major"}, {"real": [[1, 10], [1, 1]]}]}'
    assert_json 'real == [[1, 20], [3, 4]]'
}

@test "a column-major result records its order, which overrides --order" {
    write_network 'ab->ab' "$(make_iota_tensor 2 3)"
    assert_success contract net.json --order column-major -o result.h5
    run_python 'result = h5py.File("result.h5")["result"]
assert result[:].T.tolist() == [[1, 2, 3], [4, 5, 6]]
assert result.attrs["order"] == "column-major" and list(result.attrs["modes"]) == ["a", "b"]'
    assert_success contract -e 'ab->ab' result.h5:result --order row-major --addend result.h5
    assert_json 'real == [[2, 4, 6], [8, 10, 12]]'
    make_iota_tensor 2 3 >addend.json
    assert_success contract net.json --order column-major --addend addend.json -o sum.h5
    run_python 'assert h5py.File("sum.h5")["result"][:].T.tolist() == [[2, 4, 6], [8, 10, 12]]'
}

@test "complex numbers are read with any member names and layout" {
    for form in h5py long capitals swapped padded big-endian half; do
        assert_success contract -e 'a->' "types.h5:complex/$form"
        assert_json '(real, imag) == (1, 2)'
    done
}

@test "booleans, integers and floats of every size and byte order are read" {
    for form in '?' bitfield i1 '>i2' u4 '>u8' f2 '>f4' '>f8' g; do
        assert_success contract -e 'a->a' "types.h5:/real/$form" --dtype complex64
        assert_json 'real == [1, 0, 1] and imag == [0, 0, 0]'
    done
    assert_success contract -e 'a->a' types.h5:halves -o result.h5
    run_python 'assert (h5py.File("result.h5")["result"][:] == h5py.File("types.h5")["halves"][:]).all()'
}

@test "chunked, compressed and linked datasets are read" {
    for dataset in layouts.h5:{contiguous,chunked,gzip,lzf,soft} links.h5:external; do
        assert_success contract -e 'ab->ab' "$dataset" --dtype complex128 -o "result-${dataset#*:}.h5"
    done
    assert_success contract -e 'ab->ab' layouts.h5:large -o large.h5
    assert_success contract -e 'ab->ab' layouts.h5:large --dtype complex64 -o narrow.h5
    run_python 'import glob
f = h5py.File("layouts.h5")
for path in glob.glob("result-*.h5") + ["large.h5", "narrow.h5"]:
    assert (h5py.File(path)["result"][:] == f["chunked" if "-" in path else "large"][:]).all(), path'
}

@test "the sources of a virtual dataset must exist, and count as inputs" {
    mkdir data
    run_python 'h5py.File("data/source.h5", "w")["v"] = [1.0, 2]
layout = h5py.VirtualLayout((2,), "f8")
layout[:] = h5py.VirtualSource("source.h5", "v", (2,))
with h5py.File("data/t.h5", "w") as f:
    f.create_virtual_dataset("virtual", layout)
    f.create_dataset("outside", data=[3.0, 4], external="raw")'
    assert_success contract -e 'a,a' data/t.h5:virtual data/t.h5:outside
    assert_json 'real == 11'
    assert_input_error "one of this run's inputs" contract -e a data/t.h5:virtual -o data/source.h5
    assert_input_error "one of this run's inputs" contract -e a data/t.h5:outside -o raw
    rm data/source.h5
    assert_input_error 'source file source.h5' contract -e a data/t.h5:virtual
}

@test "a dataset of any layout is narrowed as NumPy rounds it, or rescaled" {
    run_python 'x = np.random.default_rng(0).standard_normal((7, 90, 300))
with h5py.File("double.h5", "w") as f:
    f.create_dataset("chunked", data=x, chunks=(3, 41, 70))
    f.create_dataset("columns", data=x + 1j * x[::-1], chunks=(7, 90, 1), compression="lzf")
    f["swapped"], f["integers"] = x.astype(">f8"), (x * 1e12).astype("i8")
    f["huge"], f["tails"] = x * 2.0**900, np.where(x > 0, x, 1e-300)
print((x <= 0).sum())' >underflow_count
    for name in chunked columns swapped integers huge tails; do
        assert_success contract -e 'abc->abc' double.h5:$name --dtype complex64 --scaled -o "narrow-$name.h5"
    done
    assert_stderr_contains "underflowed to 0 in complex64: $(<underflow_count) of them"
    run_python 'for name, original in h5py.File("double.h5").items():
    narrow = h5py.File(f"narrow-{name}.h5")["scaled"]
    assert (narrow[:] == (original[:] / 2.0 ** narrow.attrs["log2_scale"]).astype("c8")).all(), name'
}

@test "a tensor that is only copied keeps its elements in any order" {
    run_python 'h5py.File("t.h5", "w")["A"] = np.arange(8.0).reshape(2, 2, 2) * (1 + 1j)'
    for out in abc cba bac; do
        for order in row-major column-major; do
            assert_success contract -e "abc->$out" t.h5:A --order $order -o $out-$order.h5
            assert_success contract -e "abc->$out" t.h5:A --order $order -o $out-$order.json
        done
    done
    run_python 'a = h5py.File("t.h5")["A"][:]
for output in ("abc", "cba", "bac"):
    for order, transform in (("row-major", np.asarray), ("column-major", np.transpose)):
        expected = np.einsum("abc->" + output, transform(a))
        assert (transform(h5py.File(f"{output}-{order}.h5")["result"][:]) == expected).all()
        assert (json.load(open(f"{output}-{order}.json"))["imag"] == expected.imag).all()'
    assert_success contract -e 'aab->aab' t.h5:A
    assert_json 'real == [[[0, 1], [0, 0]], [[0, 0], [6, 7]]]'
}

@test "netCDF's missing elements are rejected with their count" {
    run_python 'with h5py.File("integers.nc", "w") as f:
    f.attrs["_NCProperties"] = "version=2"
    f["short"], f["unsigned"] = np.array([1, -32767], "i2"), np.array([2**32 - 1, 1], "u4")
    f["bytes"], f["both"] = np.array([200, 100], "u1").view("i1"), [1.0, 2, 3]
    f["bytes"].attrs["_Unsigned"] = "true"
    f["both"].attrs.update(_FillValue=1.0, missing_value=2.0)
h5py.File("plain.h5", "w")["short"] = np.array([1, -32767], "i2")'
    for dtype in float32 complex128; do
        assert_input_error '2 of 3 elements equal a netCDF fill' contract -e 'a->' netcdf.nc:masked --dtype $dtype
        assert_input_error '1 of 1 elements' contract -e 'a->' netcdf.nc:unwritten --dtype $dtype
    done
    assert_input_error '1 of 2 elements' contract -e 'a->' integers.nc:short
    assert_input_error '1 of 2 elements' contract -e 'a->' integers.nc:unsigned
    assert_input_error '2 of 3 elements' contract -e 'a->' integers.nc:both
    assert_success contract -e 'a,b->' integers.nc:bytes plain.h5:short
    assert_json 'real == 300 * -32766'
}

@test "a last axis marked __complex__ holds the real and imaginary parts" {
    run_python 'with h5py.File("triqs.h5", "w") as f:
    f["small"], f["large"], f["odd"] = [[1.0, 2], [3, 4]], np.tile([1.0, 2], (5000, 1)), [1.0, 2, 3]
    for dataset in f.values():
        dataset.attrs["__complex__"] = "1"'
    assert_success contract -e 'a->a' triqs.h5:small
    assert_json '(real, imag) == ([1, 3], [2, 4])'
    for dtype in complex64 complex128; do
        assert_success contract -e 'a->' triqs.h5:large --dtype $dtype
        assert_json '(real, imag) == (5000, 10000)'
    done
    assert_input_error 'last axis of extent 2' contract -e 'a->' triqs.h5:odd
}

@test "a file that is still open for writing is neither read nor replaced" {
    run_python 'import os, subprocess
with h5py.File("open.h5", "w") as f:
    f["A"] = [1.0]
    f.flush()
    for arguments in ["open.h5:A"], ["julia.h5:v", "-o", "open.h5"]:
        command = [os.environ["TNC"], "contract", "-e", "a", *arguments]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode == 2 and "open for writing" in process.stderr, process'
    assert_success contract -e a open.h5:A
}

@test "unreadable datasets get a message with the cause" {
    run_python 'with h5py.File("special.h5", "w") as f:
    f.create_group("sparse").attrs["MATLAB_sparse"] = 3
    f.create_dataset("blosc", (2,), "f8", compression=32001, allow_unknown_filter=True)
    f["blosc"].id.write_direct_chunk((0,), bytes(16))
    layout = h5py.VirtualLayout((2,), "f8")
    layout[:] = h5py.VirtualSource("julia.h5", "missing", (2,))
    f.create_virtual_dataset("virtual", layout)
h5py.File("a.jld2", "w", userblock_size=512)["A"] = [[1.0, 2]]
open("a.jld2", "r+b").write(b"HDF5-based Julia Data Format, version 0.1.1")
h5py.File("new.h5", "w", libver="latest")["A"] = [1.0]
stream = open("new.h5", "r+b")
stream.seek(8)
stream.write(bytes([9]))'
    assert_input_error 'save full(A)' contract -e 'ab->' special.h5:sparse
    assert_input_error 'needs HDF5 filter 32001' contract -e 'a->' special.h5:blosc
    assert_input_error 'julia.h5:missing of virtual dataset does not exist' contract -e 'a->' special.h5:virtual
    assert_input_error 'written by JLD2 requires "order"' contract -e 'ab->' a.jld2:A
    assert_input_error 'too new for HDF5' contract -e 'a->' new.h5:A
}

@test "an HDF5 output keeps the objects that tnc did not write" {
    run_python 'with h5py.File("mine.h5", "w", userblock_size=512, libver="latest") as f:
    f["data/x"], f["link"], f.attrs["note"] = [1, 2], h5py.SoftLink("/data/x"), "kept"'
    write_network 'ab->ax,xb' "$(make_iota_tensor 2 2)"
    assert_success svd net.json -o mine.h5
    assert_success svd net.json -o mine.h5:factors
    assert_success contract -e 'a->a' julia.h5:v -o mine.h5:runs/C
    assert_success contract -e 'a->' julia.h5:v --scaled -o mine.h5:runs/C
    assert_success contract -e 'a->a' mine.h5:data/x -o mine.h5:copy
    assert_success contract -e 'a->a' julia.h5:v -o mine.h5
    run_python 'f = h5py.File("mine.h5")
assert set(f) == {"data", "link", "factors", "runs", "copy", "result"}, list(f)
assert dict(f.attrs) == {"note": "kept"} and list(f["link"]) == list(f["copy"]) == [1, 2]
assert set(f["factors"]) == set("USV") and f["factors"].attrs["full_extent"] == 2
assert list(f["runs"]) == ["scaled_C"] and list(f["result"]) == [1, 0]'
    assert_input_error "'data' was not written by tnc" contract -e a julia.h5:v -o mine.h5:data
    run_python 'h5py.File("other.h5", "w")["result"] = 1'
    assert_input_error "'result' was not written by tnc" contract -e a julia.h5:v -o other.h5
    assert_input_error 'only results' plan -e a julia.h5:v -o mine.h5:plan
    assert_input_error 'NAME is missing' contract -e a julia.h5:v -o mine.h5:
}

@test "an object that is added to an earlier output is kept" {
    assert_success contract -e a julia.h5:v -o out.h5
    assert_success contract -e a julia.h5:v -o out.h5:C
    assert_success contract -e a julia.h5:v -o second.h5
    run_python 'h5py.File("second.h5", "r+")["added"] = 1'
    assert_success contract -e a julia.h5:v --scaled -o second.h5
    run_python 'assert set(h5py.File("out.h5")) == {"result", "C"}
assert set(h5py.File("second.h5")) == {"added", "scaled"}'
}

@test "a streamed result replaces an earlier one beside other objects" {
    run_python 'h5py.File("mine.h5", "w")["x"] = np.arange(1.0, 1501)'
    cp mine.h5 input.h5
    assert_success contract -e 'a,b->ab' input.h5:x input.h5:x --memory 6M -o mine.h5:C
    assert_success contract -e 'a->aa' input.h5:x --memory 6M -o mine.h5:C
    run_python 'f = h5py.File("mine.h5")
assert (f["C"][:] == np.diag(f["x"][:])).all()'
}

@test "an output of another known format is rejected, and a dangling link is followed" {
    for suffix in npy npz csv txt mat; do
        assert_input_error "not .$suffix" contract -e a julia.h5:v -o "r.$suffix"
    done
    mkdir directory && ln -s target.h5 directory/link.h5
    assert_success contract -e a julia.h5:v --scaled -o directory/link.h5
    [[ -L directory/link.h5 ]]
    assert_success contract -e a directory/target.h5
    assert_json 'real == [1, 0]'
}

@test "JSON errors have the right column and cause" {
    echo '{"real":[NaN,NaN,NaN,oops]}' >t.json
    assert_input_error 'line 1, column 22' contract -e a t.json
    echo '[5e-324, 0e-400, "1e-400", -1e-400]' >t.json
    assert_input_error 'column 29: a number is too small' contract -e a t.json
    echo '[5e-324, 0e-400]' >t.json
    assert_success contract -e a t.json
    assert_input_error 'tnc circuit FILE' contract "$ROOT/tests/circuits/qiskit.qasm"
}

@test "MATLAB's and Octave's files are read if the order is specified" {
    for file in matlab.mat octave.h5; do
        assert_input_error 'requires "order"' contract -e 'ab,b,->a' $file:A $file:v $file:s
        assert_success contract -e 'ab,b,->a' $file:A $file:v $file:s --order column-major
        assert_json 'real == [2, 6]'
        assert_success contract -e 'ab->ba' $file:empty --order column-major
        assert_json 'shape == [3, 0]'
    done
    assert_success contract -e 'a->a' octave.h5:range --order column-major
    assert_json 'real == [0, 0.1, 0.2, 0.3]'
    assert_input_error 'written by Octave' contract -e 'ab->' octave.h5:A/value
    assert_input_error 'text' contract -e 'a->' matlab.mat:word --order column-major
}

@test "HDF5 2's complex type is read, or rejected with a workaround" {
    if "$TNC" --version | grep -q 'HDF5 1\.'; then
        assert_input_error 'native complex' contract -e 'a->' native.h5:z
        assert_stderr_contains 'store a compound'
    else
        assert_success contract -e 'a->' native.h5:z
        assert_json '(real, imag) == (1, 2)'
    fi
}

@test "axes of extent 1 are dropped or added only if that is unambiguous" {
    assert_shape() { assert_success contract -e "$1->$1" <(make_iota_tensor "${@:3}") && assert_json "shape == $2"; }
    assert_shape a '[3]' 1 3 1
    assert_shape ab '[3, 1]' 3 1 1
    assert_shape abc '[2, 1, 3]' 2 1 1 3
    assert_shape ab '[1, 1]' 1
    assert_input_error 'specify the extents' contract -e 'ab->' <(make_iota_tensor 1 3 1)
    assert_input_error 'specify the extents' contract -e 'ab->' <(make_iota_tensor 3)
    assert_input_error 'has the shape (2, 3)' contract -e 'a->' <(make_iota_tensor 2 3)
    assert_success contract -e 'ab,b->a' <(make_iota_tensor 3) <(make_iota_tensor 3 1)
    assert_json 'real == [14]'
}

@test "flat data is reshaped to the known extents" {
    assert_success contract -e 'ab->ab' <(make_iota_tensor 6) --extents a=2,b=3
    assert_json 'real == [[1, 2, 3], [4, 5, 6]]'
    assert_input_error 'has the shape (6)' contract -e 'ab->ab' <(make_iota_tensor 6) --extents a=2,b=4
}

@test "\"data\" is relative to the network file, and --data to the working directory" {
    mkdir directory && cp julia.h5 directory/here.h5
    echo '{"data": "here.h5", "output": ["a"], "tensors": [{"name": "A", "modes": ["a", "b"]},
        {"modes": ["b"], "data": "../julia.h5", "dataset": "/v"}]}' >directory/net.json
    assert_success contract directory/net.json
    assert_json 'real == [1, 2]'
    assert_input_error 'here.h5: No such file' contract <directory/net.json
    rm directory/here.h5
    assert_success contract directory/net.json --data julia.h5
    assert_json 'real == [1, 2]'
}

@test "more files than the handle cache holds are read, with colons in their names" {
    for n in {1..20}; do
        cp julia.h5 "run:$n.h5"
        operands+=("run:$n.h5:v")
    done
    assert_success contract -e "$(printf 'a,%.0s' {1..39})a->a" "${operands[@]}" "${operands[@]}"
    assert_json 'real == [1, 0]'
}

@test "a result is a valid entry of the next network" {
    write_network 'ab->ba' "$(make_iota_tensor 2 3)"
    assert_success contract net.json --dtype complex64
    assert_success contract <<<"{\"tensors\": [$output], \"output\": [\"a\"]}"
    assert_json '(real, dtype) == ([6, 15], "complex64")'
}

@test "JSON may have CRLF, a byte-order mark or UTF-16" {
    text=$'{"einsum": "é->",\r\n"tensors": [{"real": [1, 2]}]}\r\n'
    printf '\xef\xbb\xbf%s' "$text" >bom.json
    iconv -f UTF-8 -t UTF-16 <<<"$text" >utf16.json
    for file in bom.json utf16.json; do
        assert_success contract $file
        assert_json 'real == 3'
    done
    iconv -f UTF-8 -t LATIN1 <<<"$text" >latin.json
    assert_input_error 'line 1 is not valid UTF-8' contract latin.json
}

@test "NaN and Infinity are read as Python writes them" {
    assert_success contract <<<'{"tensors": [{"modes": ["\"NaN"], "real": [NaN, -Infinity, "Infinity"]}],
        "output": ["\"NaN"]}'
    assert_json 'real == ["NaN", "-Infinity", "Infinity"] and modes == ["\"NaN"]'
}

@test "data that is not a numeric array is rejected" {
    assert_input_error 'types.h5:text: expected a numeric dataset, found strings' contract -e '->' types.h5:text
    assert_input_error 'not a complex number' contract -e 'a->' types.h5:record
    assert_input_error 'packed' contract -e 'a->' netcdf.nc:packed
    assert_input_error 'netCDF dimension' contract -e 'a->' netcdf.nc:x
    assert_input_error 'found a group' contract -e 'a->' types.h5:real
    assert_input_error 'no valid shape' contract -e '->' types.h5:null
    assert_input_error 'types.h5:no/such: no such dataset' contract -e 'a->' types.h5:no/such
    head -c 3000 layouts.h5 >truncated.h5
    assert_input_error 'truncated file' contract -e 'ab->' truncated.h5:gzip
    echo words >words.h5
    assert_input_error 'not an HDF5 file' contract -e 'a->' words.h5:A
    run_python 'np.save("a.npy", [1.0])'
    assert_input_error 'save the array with h5py' contract -e 'a->' a.npy
    assert_input_error 'this is an HDF5 file' contract julia.h5
    assert_input_error 'not a text file' contract /dev/zero
    assert_input_error 'Is a directory' contract .
}

@test "--random fills only tensors without data" {
    echo '{"einsum": "ab,b,c->ac", "tensors": ["A", "v", "w"], "data": "julia.h5"}' >net.json
    assert_input_error 'no such dataset' contract net.json --extents c=1
    assert_success contract net.json --extents c=1 --random 3
    assert_json 'real[1][0] == 2 * real[0][0] != 0'
    assert_stderr_contains 'random values: 1 of them'
}

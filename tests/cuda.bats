#!/usr/bin/env bats
# The CUDA back end from the command line: on the host emulator, and as built for real GPUs.
# shellcheck disable=SC2030,SC2031 # variables are local to a test
load helpers

skip_unless_cuda_is_built() {
    [[ -e $BUILT/libtnc-cuda.so ]] || skip "needs nvcc"
}

assert_matches_numpy() {
    use_cuda_emulator
    "$PYTHON" "$ROOT/tests/reference.py" "$TNC" "$1" --count "$2" --device "$3"
}

# assert_matches_cpu DEVICE ARGUMENT...: a contraction of random data gives the CPU's value.
assert_matches_cpu() {
    assert_success contract --random 1 --device cpu -o cpu.h5 "${@:2}"
    assert_success contract --random 1 --device "$1" -o gpu.h5 --report=report.json "${@:2}"
    run_python 'x, y = (h5py.File(name)["result"][()] for name in ("cpu.h5", "gpu.h5"))
assert np.linalg.norm(x - y) <= 1e4 * np.finfo(x.dtype).eps * np.linalg.norm(x) > 0'
}

# write_gate_network DTYPE EXTENTS GATES: writes net.json, a state with modes of those extents and a gate
# on each tuple of mode indices, and plan.json, which applies them in turn.
write_gate_network() {
    run_python "extents, gates = $2, $3
state = list(range(len(extents)))
tensors = [state[:]]
for group in gates:
    old = [state[i] for i in group]
    for i in group:
        state[i] = len(extents)
        extents.append(extents[i])
    tensors.append([state[i] for i in group] + old)
json.dump(dict(tensors=[dict(modes=t) for t in tensors], output=state, dtype='$1',
               extents=dict(enumerate(extents))), open('net.json', 'w'))
json.dump([[0, 1]] + [[0, n] for n in range(len(gates) - 1, 0, -1)], open('plan.json', 'w'))"
}

# assert_chain_is_fused ARGUMENT...: that network gives the CPU's value, and launches the chain kernel.
assert_chain_is_fused() {
    assert_matches_cpu cuda net.json --plan plan.json "$@" # also runs a pending self-test
    rm -f log
    TNC_EMULATOR_LOG=log TNC_EMULATOR_SAMPLE=0 run "$TNC" contract net.json --plan plan.json --random 1 \
        --device cuda -o unused.h5 "$@"
    grep -q chain_kernel log
}

@test "a chain of gates reads and writes its tensor once" {
    use_cuda_emulator
    write_gate_network complex128 '[2] * 16' '[(15, 3), (3, 9), (0, 14), (9, 15), (14, 6), (0, 3)]'
    TNC_EMULATOR_LOG=log assert_matches_cpu cuda net.json --plan plan.json
    awk '{ sectors += $1; passes += $3; min_passes += $4 }
        END { exit !(sectors > 0 && sectors * 32 < 1.05 * 2 * 16 * 2^16 && passes < 1.1 * min_passes) }' log
}

@test "chains agree with the CPU in each type, with partial tiles, slices and semirings" {
    use_cuda_emulator
    write_gate_network complex64 '[3, 1031, 3, 2, 5]' '[(0,), (2, 3), (4,), (0, 3)]'
    assert_chain_is_fused
    TNC_EMULATOR_CAPABILITY=86 assert_chain_is_fused
    write_gate_network float32 '[7, 2, 613, 2, 4, 2]' '[(1, 3), (4,), (5,), (5, 1), (3,)]'
    assert_chain_is_fused --semiring max-plus
    write_gate_network float64 '[2] * 18' '[(17, 2), (2, 9), (9, 16)]'
    assert_chain_is_fused --min-slices 4 --repeat 2
}

@test "a gradient runs chains backwards from a cotangent of ones" {
    use_cuda_emulator
    write_gate_network complex128 '[2] * 15' '[(14, 3), (3, 9), (0, 14), (9, 2)]'
    for device in cpu cuda; do
        assert_success grad net.json --plan plan.json --wrt 0 --random 1 --device $device -o $device.h5
    done
    run_python 'def read_arrays(name):
    arrays = []
    h5py.File(name).visititems(lambda _, x: arrays.append(x[()]) if hasattr(x, "shape") else None)
    return arrays
for x, y in zip(read_arrays("cpu.h5"), read_arrays("cuda.h5"), strict=True):
    assert np.linalg.norm(x - y) < 1e-12 * np.linalg.norm(x)'
}

@test "compute-bound steps are not fused" {
    use_cuda_emulator
    write_gate_network complex128 '[2] * 15' '[(0, 1, 2, 3, 4), (1, 2, 3, 4, 5)]'
    TNC_EMULATOR_LOG=log assert_matches_cpu cuda net.json --plan plan.json
    run ! grep chain_kernel log
}

@test "random contractions on a GPU agree with NumPy" {
    assert_matches_numpy contract 32 cuda
}

@test "random gradients and semirings on a GPU agree with NumPy" {
    assert_matches_numpy grad 12 cuda
    assert_matches_numpy semiring 9 cuda
    assert_matches_numpy assignment 6 cuda
}

@test "two GPUs share the slices" {
    assert_matches_numpy contract 12 cuda:0,1
    assert_matches_cpu cuda:0,1 -e 'abc,cde,efa,bdf->' --extents a=9,b=8,c=7,d=9,e=8,f=11 --min-slices 30
    assert_json 'device == "cuda" and num_slices >= 30 and device_seconds > 0' report.json
}

@test "large steps, copies for cuBLAS and repeats give the CPU's result" {
    use_cuda_emulator
    assert_matches_cpu cuda -e 'abcd,ce,fb,eg->gdfa' --extents a=33,b=17,c=20,d=9,e=12,f=5,g=14 --repeat 12
    TNC_CUDA_KERNEL=cublas assert_matches_cpu cuda:1 -e 'ab,bc,cd->da' --extents a=30,b=40,c=50,d=20 --dtype complex64
}

@test "too little free memory on the GPU means more slices" {
    use_cuda_emulator
    echo '[[0, 1], [0, 2], [0, 1]]' >outer.json
    TNC_EMULATOR_MEMORY=26000000 assert_matches_cpu cuda -e 'a,b,a,b->' --extents a=800,b=800 --plan outer.json
    assert_json 'num_slices > 1 and peak_memory_bytes < 26e6' report.json
    TNC_EMULATOR_MEMORY=1000000 assert_exit_status 2 contract -e 'ab,bc->ac' --extents a=2,b=2,c=2 --random 1 --device cuda
    assert_stderr_contains memory
}

@test "a GPU rescales what would overflow or underflow" {
    use_cuda_emulator
    write_repeated_network chain 1100 '[[1, 1], [1, 1]]'
    assert_exit_status 3 contract net.json --device cuda
    assert_json 'scaled["real"] * 2.0 ** (scaled["log2_scale"] - 1101) == 1'
    write_network 'a,a,a,a->' "$(make_tensor '[1e200, 1e-200]')" "$(make_tensor '[1e200, 1e-200]')" \
        "$(make_tensor '[1e-200, 1e200]')" "$(make_tensor '[1e-200, 1e200]')"
    assert_success contract net.json --device cuda
    assert_json 'abs(real - 2) < 1e-14'
}

@test "TF32 is used only on request" {
    use_cuda_emulator
    run_python 'h5py.File("t.h5", "w").update(a=np.full((4, 256), 1 + 2**-12, "f"), b=np.ones((256, 4), "f"))'
    TNC_CUDA_KERNEL=cublas assert_success contract -e 'ik,kj->ij' t.h5:a t.h5:b --device cuda --report=full.json
    assert_json 'real[3][3] == 256.0625'
    assert_json '"precision" not in doc' full.json
    TNC_CUDA_KERNEL=cublas assert_success contract -e 'ik,kj->ij' t.h5:a t.h5:b --device cuda --precision tf32 \
        --report=tf32.json
    assert_json 'real[3][3] == 256'
    assert_json 'precision == "tf32"' tf32.json
    assert_success contract -e 'ik,kj->ij' t.h5:a t.h5:b --device cuda --precision tf32 --plan tf32.json --report
    assert_stderr_contains 'cuda, with TF32'
}

@test "devices lists the CPU and each GPU" {
    assert_success devices
    [[ $output == "cpu "*"GiB free"*"batched GEMM"*$'\n'cuda* ]]
    assert_input_error 'no arguments' devices cuda
    use_cuda_emulator
    assert_success devices
    [[ $output == *"cuda:1  Simulated GPU 1, 4.0 of 4.0 GiB free"* ]]
}

@test "selftest runs each kernel on the chosen cases" {
    assert_success selftest --device cpu anti-trace
    [[ $output == "cpu: 1 case passed"*"cpu (portable): 1 case passed" ]]
    assert_input_error "no case has 'nothing'" selftest --device cpu nothing
    use_cuda_emulator
    assert_success selftest --device cuda:1 'in range' anti-trace
    [[ $output == "cuda:1: 2 cases passed"*"cuda:1 (cublas): 2 cases passed" ]]
    TNC_CUDA_KERNEL=fast assert_input_error 'TNC_CUDA_KERNEL must be' selftest --device cuda
}

@test "each missing barrier of the tile kernel's loop is detected" {
    use_cuda_emulator
    for barrier in 1 2 3 4 5; do
        TNC_EMULATOR_SKIP_BARRIER=$barrier run ! "$TNC" selftest --device cuda 'long sums'
        [[ $output == *"fails the case"* || $output == *emulator:* || $output == *"runtime error"* ]]
    done
}

@test "each missing barrier of the chain kernel is detected" {
    use_cuda_emulator
    for barrier in 1 2 3 4; do
        TNC_EMULATOR_SKIP_BARRIER=$barrier run ! "$TNC" selftest --device cuda 'long fused'
        [[ $output == *"fails the case"* || $output == *emulator:* || $output == *"runtime error"* ]]
    done
}

@test "a bad leading dimension is detected" {
    use_cuda_emulator
    TNC_CUDA_KERNEL=cublas TNC_EMULATOR_LEADING=-9 assert_exit_status 1 selftest --device cuda 'plain GEMM'
    assert_stderr_contains 'cuBLAS: an unsupported value'
    TNC_CUDA_KERNEL=cublas TNC_EMULATOR_LEADING=1 assert_exit_status 1 selftest --device cuda 'plain GEMM'
    assert_stderr_contains "fails the case 'plain GEMM'"
}

@test "a missing GPU or an old driver gives a clear error" {
    use_cuda_emulator
    write_network 'a,a->' "$(make_iota_tensor 2)" "$(make_iota_tensor 2)"
    assert_input_error 'there is no GPU cuda:2' contract net.json --device cuda:0,2
    TNC_EMULATOR_DEVICES=0 assert_input_error 'the NVIDIA driver sees no GPU' contract net.json --device cuda
    TNC_EMULATOR_DRIVER=11040 assert_input_error 'supports CUDA 11.4' contract net.json --device cuda
}

@test "auto selects a GPU for a long job, unless the GPU cannot run the kernels" {
    use_cuda_emulator
    ln -s "$BUILT/emulator/libtnc-cuda.so" libcuda.so.1
    LD_LIBRARY_PATH+=:$PWD
    assert_success plan -e 'ab,bc->ac' --extents a=20000,b=20000,c=20000 --memory 30GB --threads 2
    assert_json 'device == "cuda"'
    assert_success plan -e 'ab,bc->ac' --extents a=2000,b=2000,c=2000 --threads 2
    assert_json 'device == "cpu"'
    for capability in 75 100; do
        export TNC_EMULATOR_CAPABILITY=$capability
        assert_success plan -e 'ab,bc->ac' --extents a=20000,b=20000,c=20000 --memory 30GB --threads 2
        assert_json 'device == "cpu"'
    done
    assert_exit_status 1 contract -e 'a,a->' --extents a=2 --random 1 --device cuda
    assert_stderr_contains "cannot load this build's kernels" CUDA_ARCHITECTURES=100
}

@test "without a driver, the real library says so and auto uses the CPU" {
    skip_unless_cuda_is_built
    if command -v nvidia-smi; then skip "this machine has a driver"; fi
    # The sanitizer's dlopen does not see the program's run path.
    if grep -q __asan_init "$TNC"; then export LD_LIBRARY_PATH=$BUILT; fi
    write_network 'a,a->' "$(make_iota_tensor 2)" "$(make_iota_tensor 2)"
    assert_input_error 'no NVIDIA driver is installed' contract net.json --device cuda
    assert_input_error 'no NVIDIA driver is installed' selftest --device cuda
    assert_success contract net.json
    assert_json 'real == 5'
}

@test "no kernel spills registers" {
    skip_unless_cuda_is_built
    grep -q ' 0 bytes spill stores' "$BUILT/cuda/resources.txt"
    run ! grep -E '(^| )[1-9][0-9]* bytes (stack frame|spill)' "$BUILT/cuda/resources.txt"
}

#!/usr/bin/env bats
# The self-test before the first use of a GPU, with faults injected into the emulator.
# shellcheck disable=SC2030,SC2031,SC2154 # variables are local to a test; `run` sets stderr
load helpers

JOB=(-e 'ab,bc,cd->da' --extents 'a=70,b=80,c=90,d=20' --random 1 --dtype complex64)
LONG_JOB=(-e 'ab,bc->ac' --extents 'a=20000,b=20000,c=20000' --memory 30GB --threads 2)

use_empty_cache() {
    use_cuda_emulator
    export XDG_CACHE_HOME=$PWD/cache
}

# The job on a GPU gives the CPU's result. Sets $stderr.
assert_correct_result() {
    assert_success contract "${JOB[@]}" --device cpu -o cpu.h5
    assert_success contract "${JOB[@]}" --device cuda -o gpu.h5
    run_python 'x, y = (h5py.File(name)["result"][()] for name in ("cpu.h5", "gpu.h5"))
assert np.linalg.norm(x - y) <= 1e-5 * np.linalg.norm(x) > 0'
}

# Succeeds if a job that needs no chain kernel launches it, which only the self-test does.
does_job_run_selftest() {
    rm -f log
    TNC_EMULATOR_LOG=log assert_success contract -e 'a,a->' --extents a=2 --random 1 --device cuda
    [[ $status == 0 && -z $stderr ]] || exit 1
    grep -q chain log
}

assert_selftest_is_skipped() {
    if does_job_run_selftest; then return 1; fi
}

@test "the self-test runs once for each build, GPU model and driver" {
    use_cuda_emulator
    assert_selftest_is_skipped
    TNC_EMULATOR_CAPABILITY=86 does_job_run_selftest
    TNC_EMULATOR_DRIVER=99000 does_job_run_selftest
    TNC_EMULATOR_CAPABILITY=86 assert_selftest_is_skipped
    assert_selftest_is_skipped
    mkdir rebuilt
    run_python "import re
library = open('$BUILT/emulator/libtnc-cuda.so', 'rb').read()
library = re.sub(rb'(?s)(?<=\x03\0\0\0GNU\0).{8}', b'12345678', library, count=1)
open('rebuilt/libtnc-cuda.so', 'wb').write(library)"
    LD_LIBRARY_PATH=$PWD/rebuilt does_job_run_selftest
}

@test "a corrupt or unwritable cache only repeats the self-test" {
    use_cuda_emulator
    printf X | dd of="$XDG_CACHE_HOME/tnc/cuda-selftest" bs=1 seek=16 conv=notrunc status=none
    echo 'not a cache' >"$XDG_CACHE_HOME/tnc/cuda-tuning"
    does_job_run_selftest
    assert_selftest_is_skipped
    launch_count=$(wc -l <log)
    touch file
    XDG_CACHE_HOME=$PWD/file does_job_run_selftest
    (($(wc -l <log) > launch_count))
}

@test "concurrent processes merge their records in ~/.cache" {
    use_cuda_emulator
    export XDG_CACHE_HOME=relative HOME=$PWD/home
    TNC_EMULATOR_DEVICES=1 TNC_EMULATOR_CAPABILITY=80 "$TNC" devices &
    TNC_EMULATOR_DEVICES=1 "$TNC" devices
    wait $!
    [[ -s home/.cache/tnc/cuda-selftest && ! -e relative ]]
    assert_selftest_is_skipped
    TNC_EMULATOR_CAPABILITY=80 assert_selftest_is_skipped
}

@test "a kernel that gives wrong results is never used, and every run says so" {
    use_empty_cache
    export TNC_EMULATOR_SKIP_KERNEL=mma TNC_CUDA_KERNEL=mma
    assert_correct_result
    assert_stderr_contains 'the mma kernel is not used on GPU 0, since it failed its self-test ('
    TNC_EMULATOR_LOG=log assert_correct_result
    [[ $stderr == 'tnc: the mma kernel is not used on GPU 0, since it failed its self-test' ]]
    run ! grep mma log
}

@test "small steps are launched one by one if the batch kernel fails" {
    use_empty_cache
    write_repeated_network chain 20 '[[1, 1], [1, 1]]'
    TNC_EMULATOR_SKIP_KERNEL=batch_kernel assert_success contract net.json --device cuda
    assert_json 'real == 2**21'
    assert_stderr_contains 'the batch kernel is not used'
}

@test "if an indispensable kernel fails, the GPU is rejected and auto uses the CPU" {
    use_empty_cache
    TNC_EMULATOR_SKIP_KERNEL=dots assert_exit_status 1 contract "${JOB[@]}" --device cuda
    assert_stderr_contains 'GPU 0 is not usable, since the dots kernel failed its self-test ('
    ln -s "$BUILT/emulator/libtnc-cuda.so" libcuda.so.1
    LD_LIBRARY_PATH+=:$PWD assert_success plan "${LONG_JOB[@]}"
    assert_json 'device == "cpu"'
    assert_stderr_contains 'the CPU is used instead of cuda:0: GPU 0 is not usable'
}

@test "a kernel that faults ends the first run, and later runs avoid it" {
    use_empty_cache
    export TNC_EMULATOR_FAULTING_KERNEL=mma TNC_CUDA_KERNEL=mma
    assert_exit_status 1 contract "${JOB[@]}" --device cuda
    assert_stderr_contains 'the mma kernel faulted in its self-test on GPU 0 (an illegal memory'
    assert_correct_result
    [[ $stderr == 'tnc: the mma kernel is not used on GPU 0, since it failed its self-test' ]]
}

@test "a lack of memory is not recorded as a failure" {
    use_empty_cache
    # The device's workspace fits, and the tensors of the larger cases do not.
    TNC_EMULATOR_MEMORY=$(((16 << 20) + 40000)) run ! "$TNC" contract "${JOB[@]}" --device cuda --memory 1GB
    [[ $output == *'cannot test the '*'out of memory'* ]]
    assert_correct_result
    [[ -z $stderr ]]
}

@test "cuBLAS is tested at its first use" {
    use_cuda_emulator
    export TNC_CUDA_KERNEL=cublas TNC_EMULATOR_LEADING=1
    for _ in first second; do
        assert_correct_result
        assert_stderr_contains 'cuBLAS is not used on GPU 0, since it failed its self-test'
    done
}

@test "each solver is tested at its first use" {
    use_cuda_emulator
    svd=(svd -e 'ab->ax,xb' --extents 'a=9,b=7' --random 1 --device cuda)
    TNC_EMULATOR_DIVERGES=2 assert_success "${svd[@]}" --svd-algo gesvdj
    assert_success "${svd[@]}" --svd-algo gesvdj
    assert_stderr_contains "cuSOLVER's gesvdj is not used on GPU 0"
    assert_json "info['algo'] == 'gesvd'"
    XDG_CACHE_HOME=$PWD/cache TNC_EMULATOR_SKIP_KERNEL=matrix assert_success "${svd[@]}"
    assert_stderr_contains "matrix kernel failed its self-test, so the CPU's solver was used"
}

@test "selftest records a failure, and still tests a kernel that has failed" {
    use_cuda_emulator
    export TNC_CUDA_KERNEL=mma
    for _ in first second; do
        TNC_EMULATOR_SKIP_KERNEL=mma assert_exit_status 1 selftest --device cuda 'batched GEMM'
    done
    # One case that passes does not clear the failure of another.
    assert_success selftest --device cuda anti-trace
    assert_correct_result
    assert_stderr_contains 'the mma kernel is not used'
}

#!/usr/bin/env bats
# svd, qr and gate-split.
# shellcheck disable=SC2154 # `run` sets stderr
load helpers

GATE='ipj,jqk,pqrs->irj,jsk'
MPS=(-e "$GATE" --extents 'i=3,j=3,k=3,p=2,q=2,r=2,s=2' --random 1)
PEPS=(-e 'abcjp,jdefq,pqrs->abcjr,jdefs' --random 1
    --extents 'a=3,b=3,c=3,d=3,e=3,f=3,j=3,p=2,q=2,r=2,s=2')

# write_diagonal_network VALUE...: writes net.json, which decomposes a diagonal matrix.
write_diagonal_network() {
    local IFS=,
    write_network 'ab->ax,xb' "$(make_tensor "$(run_python "print(np.diag([$*]).tolist())")")"
}

# assert_reduced_extent COUNT OPTION...
assert_reduced_extent() {
    assert_success svd net.json "${@:2}"
    assert_json "info['reduced_extent'] == $1 == len(S['real']) == U['shape'][1] == V['shape'][0]"
}

# write_matrix_with_spectrum VALUES: writes A in t.h5, a dense matrix with those singular values.
write_matrix_with_spectrum() {
    run_python "rng, s = np.random.default_rng(1), np.array($1)
u, v = (np.linalg.qr(rng.normal(size=(len(s), len(s))))[0] for _ in 'uv')
h5py.File('t.h5', 'w')['A'] = u * s @ v"
}

# assert_reconstructs TOLERANCE: out.h5 is an SVD of that matrix.
assert_reconstructs() {
    run_python "a, f = h5py.File('t.h5')['A'][()], h5py.File('out.h5')
u, s, v = (f[name][()] for name in 'USV')
assert abs(u * s @ v - a).max() <= $1 * s[0]
assert abs(u.T @ u - np.eye(len(s))).max() < 1e-13 and abs(v @ v.T - np.eye(len(s))).max() < 1e-13"
}

@test "random SVDs agree with NumPy" {
    "$PYTHON" "$ROOT/tests/split_reference.py" svd 60 "$TNC"
}

@test "random QRs agree with NumPy" {
    "$PYTHON" "$ROOT/tests/split_reference.py" qr 36 "$TNC"
}

@test "random gate splits agree with NumPy" {
    "$PYTHON" "$ROOT/tests/split_reference.py" gate-split 80 "$TNC"
}

@test "the criterion that keeps the fewest values applies" {
    write_diagonal_network 4 2 1 0.5
    assert_reduced_extent 4 --abs-cutoff 0.3
    assert_reduced_extent 2 --rel-cutoff 0.3
    assert_reduced_extent 1 --discarded-weight 0.3
    assert_json 'close(info["discarded_weight"], 5.25 / 21.25) and info["full_extent"] == 4'
    assert_reduced_extent 2 --abs-cutoff 1
    assert_reduced_extent 2 --abs-cutoff 0.3 --rel-cutoff 0.3 --discarded-weight 0.02 --max-extent 3 --normalize l1
    assert_json 'close(S["real"], [2 / 3, 1 / 3]) and close(info["discarded_weight"], 1.25 / 21.25)'
    assert_json 'S["modes"] == ["x"] and info["algo"] == "gesdd"'
}

@test "a cutoff of 0 keeps zeros, a weight of 0 drops them, and a tiny weight is not rounded away" {
    write_diagonal_network 1 1e-12 0
    assert_reduced_extent 3 --abs-cutoff 0 --rel-cutoff 0
    assert_reduced_extent 2 --discarded-weight 0
    assert_reduced_extent 1 --max-extent 1
    assert_json 'close(info["discarded_weight"], 1e-24)'
}

@test "at least one value is kept, and no more than there are" {
    write_diagonal_network 0 0 0 0
    for option in --abs-cutoff --rel-cutoff --discarded-weight; do
        assert_reduced_extent 1 "$option" 0.1 --normalize l1
        assert_json 'S["real"] == [0] and info["discarded_weight"] == 0 and "NaN" not in str(doc)'
    done
    assert_reduced_extent 1 --normalize l2
    assert_json 'S["real"] == [0] and "NaN" not in str(doc)'
    write_diagonal_network 1 0.5
    assert_reduced_extent 1 --abs-cutoff 2
    write_network 'ab->ax,xb' "$(make_iota_tensor 2 3)"
    assert_reduced_extent 2 --max-extent 100
}

@test "clustered and tiny values reconstruct" {
    for factor in 1 1e-200 1e300; do
        write_matrix_with_spectrum "[$factor] * 32 + [1e-17 * $factor] * 32"
        for algo in auto gesvd; do
            assert_success svd -e 'ab->ax,xb' t.h5:A -o out.h5 --svd-algo "$algo"
            assert_reconstructs 1e-14
        done
    done
}

@test "QR iteration is the fallback when divide and conquer fails" {
    # The real LAPACK, with this routine replaced.
    ln -s "$(cc -print-file-name=liblapack.so.3)" libreal.so
    mkdir link && cc -shared -x c /dev/null -o link/libreal.so
    cat >failing.c <<'END'
void dbdsdc_(char *uplo, char *compq, int *n, double *d, double *e, double *u, int *ldu,
             double *vt, int *ldvt, double *q, int *iq, double *work, int *iwork, int *info) {
    d[0] = e[0] = 7;
    *info = 0;
    FAULT;
}
END
    write_matrix_with_spectrum '1 / np.arange(1, 41)'
    for fault in '*info = 1' 'u[5] = 0.0 / 0.0'; do
        cc -shared -fPIC -DFAULT="$fault" failing.c -Wl,--no-as-needed -Llink -lreal -o liblapack.so.3
        LD_LIBRARY_PATH=$PWD assert_success svd -e 'ab->ax,xb' t.h5:A -o out.h5
        assert_reconstructs 1e-14
        run_python 'assert h5py.File("out.h5").attrs["algo"] == "gesvd"'
    done
}

@test "calls into a serial OpenBLAS, which is not thread-safe, do not overlap" {
    ln -s "$(cc -print-file-name=liblapack.so.3)" libreal.so
    mkdir link && cc -shared -x c /dev/null -o link/libreal.so
    cat >serial.c <<'END'
#include <dlfcn.h>
#include <unistd.h>
#define ARGUMENTS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o
static _Atomic int active_count;
int openblas_get_parallel(void) { return IS_PARALLEL; }
void dgemm_(ARGUMENTS(void *)) {
    if (active_count++ > 0)
        _exit(9);
    usleep(1000);
    ((void (*)(ARGUMENTS(void *)))dlsym(dlopen("libreal.so", RTLD_LAZY), "dgemm_"))(ARGUMENTS());
    active_count--;
}
END
    write_matrix_with_spectrum '1 / np.arange(1, 501)'
    for is_parallel in 1 0; do # the first run shows that an overlap is detected
        cc -shared -fPIC -DIS_PARALLEL=$is_parallel serial.c -Wl,--no-as-needed -Llink -lreal -o liblapack.so.3
        LD_LIBRARY_PATH=$PWD assert_exit_status $((9 * is_parallel)) \
            svd -e 'ab->ax,xb' t.h5:A --device cpu --threads 2 -o out.h5
    done
    assert_reconstructs 1e-14
}

@test "the randomized solver finds the leading values, and counts the weight of the rest" {
    write_matrix_with_spectrum '0.8 ** np.arange(120)'
    for dtype in float64 complex64; do
        assert_success svd -e 'ab->ax,xb' t.h5:A --svd-algo gesvdr --max-extent 8 --dtype "$dtype"
        assert_json 'close(S["real"], [0.8**k for k in range(8)], 1e-5) and info["algo"] == "gesvdr"'
        assert_json 'close(info["discarded_weight"], 0.64**8, 1e-4) and info["full_extent"] == 120'
    done
    assert_success svd -e 'ab->ax,xb' t.h5:A --svd-algo gesvdr --max-extent 20 --discarded-weight 0.011 -o out.h5
    run_python 'assert h5py.File("out.h5").attrs["reduced_extent"] == 11'
    assert_reconstructs '0.8**11'
    assert_input_error 'needs --max-extent' svd -e 'ab->ax,xb' t.h5:A --svd-algo gesvdr
}

@test "the randomized solver reconstructs a complex matrix of low rank, wide or tall" {
    run_python 'rng = np.random.default_rng(2)
x, y = (rng.normal(size=(n, 4)) + 1j * rng.normal(size=(n, 4)) for n in (30, 70))
h5py.File("t.h5", "w")["A"] = x @ y.T'
    for outputs in ax,xb bx,xa; do
        assert_success svd -e "ab->$outputs" t.h5:A --svd-algo gesvdr --max-extent 4 --partition u -o out.h5
        assert_success contract -e "$outputs->ab" out.h5:U out.h5:V --addend t.h5:A --beta -1 -o residual.h5
        run_python 'assert abs(h5py.File("residual.h5")["result"][()]).max() < 1e-12'
    done
}

@test "an algorithm that the device lacks is replaced, with a message" {
    write_diagonal_network 2 1
    assert_reduced_extent 2 --svd-algo gesvdj --device cpu
    assert_json 'info["algo"] == "gesdd"'
    assert_stderr_contains 'gesvdj is not on this device'
}

@test "factors outside the range are written scaled" {
    local huge='{"real": [[4e200, 0], [0, 1e200]]}'
    write_network 'ab,bc->ax,xc' "$huge" "$huge"
    assert_exit_status 3 svd net.json --abs-cutoff 1e308
    assert_stderr_contains 'factor S is outside the range'
    assert_json 'close([math.log10(s) + S["scaled"]["log2_scale"] * math.log10(2)
        for s in S["scaled"]["real"]], [400 + math.log10(16), 400]) and "real" in U'
    assert_exit_status 3 svd net.json -o out.h5
    run_python 'assert set(h5py.File("out.h5")) == {"U", "scaled_S", "V"}'
    assert_exit_status 3 qr net.json
    assert_json '"real" in Q and "scaled" in R'
    assert_success svd net.json --partition uv
    assert_json 'close(abs(U["real"][0][0]), 4e200) and close(abs(V["real"][1][1]), 1e200)'
    assert_success svd net.json --normalize linf
    assert_json 'close(S["real"], [1, 1 / 16])'
    assert_success svd net.json --scaled
    assert_json 'all("scaled" in tensor for tensor in (U, S, V))'
}

@test "a reduced split carries the scales of its three tensors" {
    local tiny='{"real": [[[3e-30], [4e-30]]], "dtype": "float32"}'
    write_network 'ipj,kqj,pq->ipx,xqk' "$tiny" "$tiny" '{"real": [[1e-9, 1e-9], [1e-9, 1e-9]], "dtype": "float32"}'
    for algo in direct reduced; do
        assert_exit_status 3 gate-split net.json --algo "$algo" --max-extent 1 --partition v
        assert_json 'close(math.hypot(*sum(V["scaled"]["real"][0], [])) * 2.0 ** V["scaled"]["log2_scale"],
            25e-69, 1e-6)'
    done
}

@test "gate-split selects the cheaper algorithm" {
    assert_success gate-split "${MPS[@]}"
    assert_json 'info["gate_algo"] == "direct" and info["full_extent"] == 6'
    assert_success gate-split "${PEPS[@]}"
    assert_json 'info["gate_algo"] == "reduced" and U["shape"] == [3, 3, 3, 12, 2]'
}

@test "a split takes a saved plan, is sliced, and is reported" {
    assert_success gate-split "${PEPS[@]}" --max-extent 3 -o expected.json
    assert_success plan "${PEPS[@]}" --min-slices 3 -o plan.json
    assert_success gate-split "${PEPS[@]}" --max-extent 3 --plan plan.json --report=report.json
    assert_json "close(S['real'], $(run_python 'print(json.load(open("expected.json"))["S"]["real"])'))"
    assert_json 'num_slices >= 3 and contract_seconds > 0' report.json
    assert_input_error 'needs --algo direct' gate-split "${PEPS[@]}" --plan plan.json --algo reduced
}

@test "outputs may be only the bond, have an ellipsis, or come from ncon" {
    write_network 'a,a->x,x' "$(make_tensor '[1, 2]')" "$(make_tensor '[-3, -4]')"
    assert_success svd net.json
    assert_json 'S["real"] == [11] and U["real"][0] * V["real"][0] == -1'
    write_network '...c->...x,xc' "$(make_iota_tensor 2 3 4)"
    assert_success qr net.json
    assert_json 'Q["shape"] == [2, 3, 4] and R["modes"] == ["x", "c"]'
    echo "{\"ncon\": [[-1, -2]], \"outputs\": [[-2, 0], [0, -1]], \"tensors\": [$(make_iota_tensor 2 3)]}" >net.json
    assert_success qr net.json
    assert_json 'Q["modes"] == [-2, 0] and Q["shape"] == [3, 2]'
}

@test "a summed mode of extent 0 gives zeros, and an open one is rejected" {
    assert_success gate-split -e "$GATE" --extents i=3,j=0,k=3,p=2,q=2,r=2,s=2 --random 1 --algo reduced
    assert_json 'not any(S["real"])'
    assert_input_error "mode 'a' has extent 0" svd -e 'ab->ax,xb' --extents a=0,b=2 --random 1
}

@test "values that are not finite are rejected by name" {
    for value in NaN Infinity; do
        write_network 'ab->ax,xb' "{\"name\": \"T\", \"real\": [[1, \"$value\"]]}"
        assert_input_error "tensor 'T' holds" svd net.json -o out.h5
        assert_input_error "tensor 'T' holds" qr net.json -o out.h5
    done
    for function in sqrt reciprocal; do
        write_network 'ab->ax,xb' "{\"name\": \"T\", \"real\": [[-1, 0]], \"apply\": \"$function\"}"
        assert_input_error "$function" svd net.json -o out.h5
        assert_stderr_contains "tensor 'T' holds"
    done
    [[ ! -e out.h5 ]]
}

@test "outputs that do not make one new bond are rejected" {
    make_iota_tensor 2 2 >m.json
    assert_input_error 'they share none' svd -e 'ab->a,b' m.json
    assert_input_error "they share 'x' and 'y'" svd -e 'ab->axy,xyb' m.json
    assert_input_error 'occurs twice' qr -e 'ab->axx,xb' m.json
    assert_input_error 'name of an open mode' svd -e 'ab->ab,b' m.json
    assert_input_error "unexpected ','" svd -e 'ab->ax,xy,yb' m.json
    assert_input_error 'use --max-extent' svd -e 'ab->ax,xb' m.json --extents x=1
    assert_input_error 'needs two outputs' svd -e 'ab->ab' m.json
    assert_input_error 'for the commands svd' contract -e 'ab->ax,xb' m.json
    assert_input_error 'takes three tensors' gate-split -e 'ab->ax,xb' m.json
    echo '{"tensors": [{"modes": ["a"], "real": [1]}]}' >net.json
    assert_input_error 'needs two outputs' qr net.json
    assert_network_error 'a list of two lists' '{"tensors": [{"modes": []}], "outputs": [["x"]]}'
    assert_network_error '"outputs" cannot' '{"einsum": "a->a", "outputs": [["x"], ["x"]]}'
}

@test "options out of range are rejected" {
    write_diagonal_network 2 1
    assert_input_error 'from 0 to 1' svd net.json --discarded-weight 1.5
    assert_input_error 'nonnegative' svd net.json --abs-cutoff -1
    assert_input_error 'an integer' svd net.json --max-extent 0
    assert_input_error "not an option of 'tnc qr'" qr net.json --max-extent 1
    assert_input_error "not an option of 'tnc svd'" svd net.json --algo reduced
}

@test "a split that is too large is rejected before it starts" {
    local outer=(-e 'a,b->ax,xb' --random 1 --device cpu)
    assert_input_error 'the memory limit is' svd "${outer[@]}" --extents a=1500,b=1500 --memory 64M
    assert_input_error 'limited to 26000 values' svd "${outer[@]}" --extents a=30000,b=30000 --memory none
    assert_input_error '2^31 - 1 rows' qr "${outer[@]}" --extents a=3000000000,b=1 --memory none
}

@test "only a split loads LAPACK, and --threads 1 starts no thread" {
    LD_DEBUG=files assert_success contract -e 'ab->ba' --extents a=2,b=2 --random 1
    [[ $stderr != *lapack* && $stderr != *openblas* ]]
    cat >count.c <<'END'
int pthread_create(void) { __builtin_trap(); }
END
    skip_if_sanitized
    cc -shared -fPIC count.c -o count.so
    LD_PRELOAD=$PWD/count.so OPENBLAS_NUM_THREADS=4 \
        assert_success svd -e 'ab->ax,xb' --extents a=400,b=400 --random 1 --threads 1 -o out.h5
}

@test "an MPS evolved by gate-split matches the exact state" {
    run "$ROOT/networks/evolve_mps.sh" 6 3
    assert_json 'real < 1e-26'
}

@test "a truncated MPS evolution equals the Schmidt truncation of the full state" {
    expected=$(run_python 'field = np.array([[0.8, 0.6j], [0.6j, 0.8]])
gate = np.diag(0.96 + 0.28j * np.array([1, -1, -1, 1])) @ np.kron(field, field)
exact = truncated = np.eye(64, dtype=complex)[0]
for site in [0, 1, 2, 3, 4, 4, 3, 2, 1, 0, 0, 1, 2, 3, 4]:
    exact, truncated = (gate @ state.reshape(2**site, 4, -1) for state in (exact, truncated))
    u, s, v = np.linalg.svd(truncated.reshape(2 ** (site + 1), -1), full_matrices=False)
    truncated = u[:, :2] * s[:2] @ v[:2]
print(np.linalg.norm(exact.ravel() - truncated.ravel()) ** 2)')
    run "$ROOT/networks/evolve_mps.sh" 6 3 --max-extent 2
    assert_json "real > 1e-6 and close(real, $expected, 1e-9)"
}

@test "selftest checks each solver of a device" {
    assert_success selftest --device cpu split
    [[ $output == 'cpu: 4 cases passed' ]]
    use_cuda_emulator
    assert_success selftest --device cuda:1 split
    [[ $output == 'cuda:1: 5 cases passed' ]]
    TNC_EMULATOR_DIVERGES=2 assert_exit_status 1 selftest --device cuda split
    assert_stderr_contains "fails the case 'split by gesvdj'"
}

@test "random splits on a GPU agree with NumPy" {
    use_cuda_emulator
    for kind in svd qr gate-split; do
        "$PYTHON" "$ROOT/tests/split_reference.py" "$kind" 12 "$TNC" --device cuda:1
    done
}

@test "a GPU's solver that fails or perturbs falls back to an exact one" {
    use_cuda_emulator
    write_matrix_with_spectrum '1 / np.arange(1, 9)'
    for algo in gesvd gesvdj gesvdp gesvdr; do
        assert_success svd -e 'ab->ax,xb' t.h5:A --device cuda --svd-algo "$algo" --max-extent 2
        assert_json "close(S['real'], [1, 0.5]) and info['algo'] == '$algo' and
            close(info['discarded_weight'], 1 - 1.25 / sum(k**-2 for k in range(1, 9)))"
    done
    for case in 1:gesvd 2:gesvdj; do
        TNC_EMULATOR_DIVERGES=${case%:*} assert_success svd -e 'ab->ax,xb' t.h5:A --device cuda \
            --svd-algo "${case#*:}" -o out.h5
        assert_stderr_contains "${case#*:} gave no accurate result"
        assert_reconstructs 1e-14
    done
    TNC_EMULATOR_DIVERGES=3 assert_exit_status 1 svd -e 'ab->ax,xb' t.h5:A --device cuda
    assert_stderr_contains 'did not converge'
    write_matrix_with_spectrum '[1, 1, 0]'
    assert_success svd -e 'ab->ax,xb' t.h5:A --device cuda --svd-algo gesvdp -o out.h5
    assert_stderr_contains 'gesvdp gave no accurate result, so gesvd was used'
    assert_reconstructs 1e-14
}

@test "a GPU's default algorithm depends on the size, and a perturbed result is replaced" {
    use_cuda_emulator
    local size last algo
    while read -r size last algo; do
        run_python "h5py.File('t.h5', 'w')['A'] = np.diag([*range($size, 1, -1), $last]) * 1.0"
        assert_success svd -e 'ab->ax,xb' t.h5:A --device cuda -o out.h5
        [[ -z $stderr ]]
        assert_reconstructs 1e-14
        run_python "assert h5py.File('out.h5').attrs['algo'] == '$algo'"
    done <<<$'64 1 gesvdj\n65 1 gesvd\n256 1 gesvdp\n256 0 gesvd'
}

@test "a cuSOLVER error or a workspace size that overflows falls back to another solver" {
    use_cuda_emulator
    write_matrix_with_spectrum '1 / np.arange(1, 9)'
    local svd=(svd -e 'ab->ax,xb' t.h5:A --device cuda -o out.h5)
    # The runs with no injected error pass the first-use self-tests, which would otherwise fail.
    assert_success "${svd[@]}" --svd-algo gesvd
    assert_success "${svd[@]}"
    TNC_EMULATOR_REJECTS=2 assert_success "${svd[@]}"
    assert_reconstructs 1e-14
    run_python 'assert h5py.File("out.h5").attrs["algo"] == "gesvd"'
    TNC_EMULATOR_REJECTS=1 TNC_EMULATOR_OVERFLOWS=1 assert_success "${svd[@]}" --svd-algo gesvd
    assert_stderr_contains "gesvdj overflows, so the CPU's solver was used"
    assert_reconstructs 1e-14
    "$PYTHON" "$ROOT/tests/split_reference.py" qr 4 "$TNC" --device cuda
    TNC_EMULATOR_OVERFLOWS=1 "$PYTHON" "$ROOT/tests/split_reference.py" qr 4 "$TNC" --device cuda 2>log
    grep -q "orgqr overflows, so the CPU's solver was used" log
    TNC_EMULATOR_OVERFLOWS=1 assert_success gate-split "${PEPS[@]}" --device cuda
    assert_stderr_contains "ormqr overflows, so the CPU's solver was used"
}

@test "a decomposition under a tight address-space limit succeeds or fails, and does not hang" {
    skip_if_sanitized
    write_matrix_with_spectrum '1 / np.arange(1, 401)'
    (ulimit -v 600000 && timeout 60 "$TNC" svd -e 'ab->ax,xb' t.h5:A --device cpu --threads 2 -o out.h5)
    assert_reconstructs 1e-14
    ulimit -v 150000
    assert_exit_status 1 svd -e 'ab->ax,xb' t.h5:A --device cpu --threads 1
    assert_stderr_contains 'OpenBLAS needs 128 MiB'
}

@test "matrices of many panels decompose alike on each instruction set and on several threads" {
    run_python 'rng = np.random.default_rng(3)
h5py.File("t.h5", "w")["A"] = rng.normal(size=(530, 520)) + 1j * rng.normal(size=(530, 520))'
    assert_success svd -e 'ab->ax,xb' t.h5:A --threads 3 -o out.h5
    assert_success qr -e 'ab->ax,xb' t.h5:A --threads 3 -o qr.h5
    run_python 'a, f, g = h5py.File("t.h5")["A"][()], h5py.File("out.h5"), h5py.File("qr.h5")
u, s, v, q, r = *(f[name][()] for name in "USV"), g["Q"][()], g["R"][()]
assert abs(u * s @ v - a).max() < 1e-11 and abs(q @ r - a).max() < 1e-12
assert all(abs(x.conj().T @ x - np.eye(520)).max() < 1e-13 for x in (u, v, q))'
    TNC_ISA=portable assert_success selftest --device cpu split
    if grep -q avx2 /proc/cpuinfo; then TNC_ISA=avx2 assert_success selftest --device cpu split; fi
}

@test "rows and columns whose magnitudes span the full range keep orthonormal factors" {
    for dtype in float32 complex128; do
        run_python "rng, min_log10 = np.random.default_rng(4), np.log10(np.finfo('$dtype').tiny) - 6
a, sizes = rng.normal(size=(40, 40)).astype('$dtype'), np.logspace(0, min_log10, 40)
with h5py.File('t.h5', 'w') as f:
    f.update(columns=a * sizes, rows=(a * sizes).T, both=(a * sizes**0.5).T * sizes**0.5, ones=a**0)"
        for name in columns rows both ones; do
            assert_success svd -e 'ab->ax,xb' "t.h5:$name" --dtype "$dtype" -o "svd-$name.h5"
            assert_success qr -e 'ab->ax,xb' "t.h5:$name" --dtype "$dtype" -o "qr-$name.h5"
        done
        run_python "limits = np.finfo('$dtype')
for name, a in h5py.File('t.h5').items():
    u, s, v = (h5py.File(f'svd-{name}.h5')[part][()] for part in 'USV')
    q, r = (h5py.File(f'qr-{name}.h5')[part][()] for part in 'QR')
    assert abs(u * s @ v - a).max() < 40 * limits.eps * s[0], name
    assert all(abs(q @ r - a).max(0) < 100 * limits.eps * (abs(a[()]).max(0) + limits.tiny)), name
    assert all(abs(x.conj().T @ x - np.eye(40)).max() < 100 * limits.eps for x in (u, v, q)), name"
    done
}

@test "a reduced split is correct with a thread for each factor" {
    local wide=(-e 'ajp,jbq,pqrs->ajr,jbs' --extents 'a=1003,b=900,j=11,p=2,q=2,r=2,s=2' --random 1)
    assert_success gate-split "${wide[@]}" --threads 2 --partition u -o out.h5
    assert_success contract -e 'ajr,jbs->arbs' out.h5:U out.h5:V -o reconstructed.h5
    assert_success contract "${wide[@]/->*/->arbs}" -o full.h5
    run_python 'x, y = (h5py.File(name)["result"][()] for name in ("full.h5", "reconstructed.h5"))
assert abs(x - y).max() < 1e-13 * abs(x).max()'
}

@test "a split stays within the minimum memory limit that it accepts" {
    skip_if_sanitized
    local square=(svd -e 'ab->xa,bx' --extents 'a=900,b=900' --random 1 --threads 1 -o out.h5)
    assert_input_error 'the memory limit is' "${square[@]}" --memory 30M
    required=${stderr#*\(} required=${required%% *}
    baseline=$(measure_peak_mebibytes "${square[@]/900,b=900/90,b=90}")
    (($(measure_peak_mebibytes "${square[@]}" --memory "$required") <= baseline + (required >> 20)))
}

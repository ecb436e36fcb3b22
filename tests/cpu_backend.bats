#!/usr/bin/env bats
# Networks that are large enough for threads, fused chains and batches, against NumPy.
load helpers

# assert_matches_numpy EXPRESSION EXTENTS PATH [DTYPE]: checks the result and all
# gradients, on one thread and on three.
assert_matches_numpy() {
    echo "$3" >plan.json
    run_python "import subprocess
terms, output = '$1'.split('->')
terms, extents, rng = terms.split(','), dict($2), np.random.default_rng(1)
arrays = [rng.normal(size=[extents[m] for m in term]) for term in terms]
if '${4:-float64}'[0] == 'c':
    arrays = [a + 1j * rng.normal(size=a.shape) for a in arrays]
with h5py.File('t.h5', 'w') as f:
    f.update({str(i): a for i, a in enumerate(arrays)})
json.dump({'einsum': '$1', 'data': 't.h5', 'dtype': '${4:-float64}'}, open('net.json', 'w'))
expected = {'result': np.einsum('$1', *arrays, optimize='greedy')}
for i, term in enumerate(terms):
    others = ','.join([output, *terms[:i], *terms[i + 1:]])
    operands = [np.ones(expected['result'].shape), *arrays[:i], *arrays[i + 1:]]
    expected[f'grad/{i}'] = np.einsum(f'{others}->{term}', *operands, optimize='greedy').conj()
for command, threads in ('contract', '1'), ('contract', '3'), ('grad', '1'), ('grad', '3'):
    subprocess.run(['$TNC', command, 'net.json', '--plan=plan.json', '--device=cpu', '-o', 'out.h5',
                    '--threads', threads, '--report=report.json'], check=True)
    with h5py.File('out.h5') as f:
        for name in expected if command == 'grad' else ['result']:
            error = abs(f[name][()] - expected[name]).max() / abs(expected[name]).max()
            assert error < 2000 * np.finfo(f[name].dtype).eps, (command, threads, name, error)"
}

@test "a long batch runs in slices, and the report keeps the initial plan" {
    assert_matches_numpy 'za,abc,cd,zb,de->ze' 'z=2003, a=5, b=12, c=11, d=13, e=3' \
        '[[0, 1], [0, 3], [0, 2], [0, 1]]'
    assert_json 'num_slices == 1 and peak_memory_bytes < 3 * 2**21 + 3e6' report.json
}

@test "a long batch that is summed" {
    assert_matches_numpy 'za,abc,cd,zb,ze->de' 'z=1500, a=5, b=12, c=11, d=13, e=3' \
        '[[0, 1], [0, 3], [0, 2], [0, 1]]' complex64
}

@test "a chain that ends in a sum over its tiles" {
    assert_matches_numpy 'ab,apc,bpd,cqe,dqf->ef' 'a=19, b=18, c=17, d=21, e=20, f=15, p=203, q=150' \
        '[[0, 1], [0, 3], [0, 2], [0, 1]]' complex128
}

@test "a long sum into a result whose modes are shuffled" {
    assert_matches_numpy 'akbc,dkef->cdbfae' 'a=5, b=7, c=6, d=3, e=9, f=7, k=700' '[[0, 1]]' float32
}

@test "one plan and thread count give the same bits each time" {
    local repetition
    assert_success plan -e 'ab,apc,bpd,cqe,dqf->ef' --extents a=19,b=18,c=17,d=21,e=20,f=15,p=203,q=150 \
        --effort 5 -o plan.json
    for repetition in 1 2 3 4 5; do
        "$TNC" contract -e 'ab,apc,bpd,cqe,dqf->ef' --plan plan.json --random 1 --threads 3 \
            --extents a=19,b=18,c=17,d=21,e=20,f=15,p=203,q=150 --device cpu >"$repetition.json"
        cmp 1.json "$repetition.json"
    done
}

@test "alpha and an addend preserve elements of every magnitude" {
    write_network 'a->a' "$(make_tensor '[3, 0, 1e-300, 1e-290, "Infinity"]')"
    make_tensor '[1, 0, 0, 1e-300, 1]' >addend.json
    assert_success contract net.json --alpha 1e-15 --beta 2 --addend addend.json
    assert_json 'real == [2 + 3e-15, 0, 1e-315, 2.00001e-300, "Infinity"]'
}

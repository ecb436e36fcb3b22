#!/usr/bin/env bats
# The networks in networks/, and the commands that the manual shows.
load helpers

# Runs the command in the file's "meta", and compares the output with its "answer".
assert_example_result() {
    local command answer
    read -ra command < <(sed -n 's/^ *"run": "tnc \(.*\)",$/\1/p' "$1")
    answer=$(sed -n 's/^ *"answer": //p' "$1")
    assert_success "${command[@]}"
    assert_json "all(
        all(close(grad[name]['real'], marks) for name, marks in expected.items()) if key == 'grad'
        else close(doc.get('result', doc)[key], expected, 1e-11) for key, expected in $answer.items())"
}

@test "every example gives its expected result" {
    cd "$ROOT/networks"
    for example in {matrix_chain,ising,mps_overlap,circuit,markov_field,spin_glass}.json; do
        assert_example_result "$example"
    done
}

@test "the examples match their generator's output" {
    "$PYTHON" "$ROOT/networks/generate.py" .
    # The last digits may depend on the C library.
    truncate_digits() { sed -E 's/(\.[0-9]{9})[0-9]+/\1/g' "$1"; }
    for example in *.json; do
        diff <(truncate_digits "$example") <(truncate_digits "$ROOT/networks/$example")
    done
}

@test "the manual's commands print the documented output" {
    ln -s "$ROOT/networks" networks
    "$PYTHON" "$ROOT/tests/run_doc_examples.py" "$TNC" "$ROOT"/man/*.[15] "$ROOT/README.md" \
        "$ROOT/docs/commands.md"
    # h5py emulates Julia's file, whose axes it lists in reverse.
    run_python 'h5py.File("j.h5", "w").update(A=[[1, 4], [2, 5], [3, 6]], B=[[1, 0, 0], [0, 1, 0]])'
    eval "\"\$TNC\" $(sed -n 's/^run(.tnc \(.*\).)$/\1/p' product.jl)"
    run_python 'assert h5py.File("c.h5")["result"][:].T.tolist() == [[1, 2], [4, 5]]'
}

@test "the examples of --help run" {
    tnc() { "$TNC" "$@"; }
    set -o pipefail
    echo 'qreg q[6]; h q;' >qaoa.qasm
    assert_success contract -e 'a->' <(make_iota_tensor 3) --plan <(echo '[]') --slices 0/1 -o part0.h5
    for command in $(list_commands | grep -v selftest); do
        rank=3 && [[ $command != contract && $command != grad ]] || rank=2
        run_python "a = np.ones([2] * $rank); h5py.File('t.h5', 'w').update(A=a, B=a, G=np.ones([2] * 4))"
        eval "$(tnc "$command" --help | sed -n 's/^example: //p')"
    done
}

@test "the manual has every command and option" {
    for command in $(list_commands); do
        grep -qE "Cm $command( |$)" "$ROOT"/man/*.1
        "$TNC" "$command" --help | sed -n 's/^  -\([a-z-]*\).*/\1/p' | while read -r option; do
            grep -qE -- "Fl $option( |$)" "$ROOT"/man/*.1 || { echo "-$option" && false; }
        done
    done
}

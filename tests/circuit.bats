#!/usr/bin/env bats
# Tests of the command `tnc circuit`.
load helpers

# convert_and_contract ARGUMENT...: writes the network to net.json, and its result to $output.
convert_and_contract() {
    assert_success circuit "$@" -o net.json
    assert_success contract net.json
}

# write_qasm STATEMENT...: writes c.qasm, with the statements from line 3 on.
write_qasm() {
    printf '%s\n' 'OPENQASM 2.0;' 'include "qelib1.inc";' "$@" >c.qasm
}

# assert_qasm_error TEXT STATEMENT...: line 3 declares qreg q[2] and creg c[2].
assert_qasm_error() {
    write_qasm 'qreg q[2]; creg c[2];' "${@:2}"
    assert_input_error "c.qasm: $1" circuit c.qasm
}

assert_qsim_error() {
    printf '%s\n' "${@:2}" >c.qsim
    assert_input_error "c.qsim: $1" circuit c.qsim
}

@test "random OpenQASM circuits agree with a state vector" {
    "$PYTHON" "$ROOT/tests/circuit_reference.py" "$TNC" qasm --count 30
}

@test "random qsim circuits agree with a state vector" {
    "$PYTHON" "$ROOT/tests/circuit_reference.py" "$TNC" qsim --count 12
}

@test "circuits exported by Qiskit and Cirq reproduce their state vectors" {
    for name in qiskit:q0-last cirq:q0-first; do
        convert_and_contract "$ROOT/tests/circuits/${name%:*}.qasm" --bits xxx --bit-order "${name#*:}"
        echo "$output" >state.json
        # The export drops the global phase, and Cirq's rounds the angles.
        run_python "doc = json.load(open('state.json'))
actual = np.ravel(doc['real']) + 1j * np.ravel(doc['imag'])
expected = np.loadtxt('$ROOT/tests/circuits/${name%:*}.txt', complex)
assert abs(actual * np.vdot(actual, expected) - expected).max() < 1e-9"
    done
}

@test "qubits are numbered across registers, and gates broadcast over registers" {
    write_qasm 'qreg b[2]; creg c[2]; qreg a[2]; qreg z[1];' 'x b[1]; cx b, a; x z; cx z[0], b;' \
        'barrier a, b[0]; measure a -> c; measure a[0] -> c[1]; barrier a;'
    convert_and_contract c.qasm --bits '10 01 1' --bit-order q0-first --bits-of qubits
    assert_json 'real == 1 and imag == 0'
    convert_and_contract c.qasm --bits x1x01 --bit-order q0-last --bits-of qubits
    assert_json 'modes == ["q4", "q2"] and real == [[0, 0], [1, 0]]'
}

@test "--bits-of is required if classical bits differ from qubits" {
    write_qasm 'qreg q[2]; creg c[2]; x q[0]; measure q[0] -> c[1]; measure q[1] -> c[0];'
    assert_input_error 'specify --bits-of' circuit c.qasm --bits 10 --bit-order q0-last
    convert_and_contract c.qasm --bits 10 --bit-order q0-last --bits-of clbits
    assert_json 'real == 1'
    convert_and_contract c.qasm --bits 01 --bit-order q0-last --bits-of qubits
    assert_json 'real == 1'
    write_qasm 'qreg q[2]; creg c[2]; measure q[0] -> c[1];'
    assert_input_error 'bit 0 is never written' circuit c.qasm --bits 00 --bits-of clbits
}

@test "an initial reset, an inverted measurement and a global phase are read" {
    write_qasm 'include "hqslib1.inc"; qreg q[1]; creg c[1]; gate g a { reset a; gphase(pi / 2); }' \
        'reset q; g q; gphase(pi / 2); x q; measure q -> c; x q;'
    assert_input_error 'and then flipped' circuit c.qasm --bits 0
    convert_and_contract c.qasm --bits x --bits-of qubits
    assert_json 'real == [-1, 0]'
    convert_and_contract c.qasm --bits x --bits-of clbits
    assert_json 'real == [0, -1]'
}

@test "expressions have the usual precedence" {
    for expression in '2^3^0' '-2^2+6' '8/2/2' '5-2-1' '2^-1*4' '+(1+.1e1)' 'sqrt(4.)' 'ln(exp(2))' \
        '2*sin(pi/2)*cos(0)+tan(0)' '4*asin(1)/acos(-1)+atan(0)' '--2'; do
        write_qasm "qreg q[1]; ry($expression) q;"
        convert_and_contract c.qasm
        assert_json 'close(real, math.cos(1))'
    done
}

@test "definitions nest, take parameters, and may shadow a built-in gate" {
    write_qasm 'gate rz(t) a { u1(t) a; }' 'gate inner(s, t) a, b { rz(s - t) b; barrier a; x a; }' \
        'gate nothing() a {}' 'gate outer(t) b, a { nothing a; inner(3 * t, t) a, b; }' \
        'opaque unused(t) a; qreg q[2]; x q[0]; outer(0.25) q[0], q[1];'
    convert_and_contract c.qasm --bits 11
    assert_json 'close(real, math.cos(0.5)) and close(imag, math.sin(0.5))'
}

@test "OpenQASM requires --bit-order only if the result depends on it" {
    write_qasm 'qreg q[3]; x q[0];'
    for bits in 000 101 0x0; do assert_success circuit c.qasm --bits $bits; done
    for bits in 100 x00 x0x; do assert_input_error --bit-order circuit c.qasm --bits $bits; done
    printf '010\n110\n' >bits.txt
    assert_input_error --bit-order circuit c.qasm --bits-file bits.txt
    printf '3\n0 x 0\n' >c.qsim
    convert_and_contract c.qsim --bits 100
    assert_json 'real == 1'
}

@test "a circuit may consist of only a global phase" {
    printf '2\n0 p pi\n' >c.qsim
    convert_and_contract c.qsim
    assert_json 'real == -1'
}

@test "multiples of pi/2 leave no rounding residues" {
    write_qasm 'qreg q[2]; rx(pi) q; u3(pi, 1.5707963267948966, 3*pi) q; cu1(pi/2) q[0], q[1];' \
        'h q; t q; t q; sdg q; h q; rxx(-7*pi) q[0], q[1];'
    assert_success circuit c.qasm --bits xx --bit-order q0-last
    [[ $output != *[0-9].[0-9]* && $output != *e-* ]]
    write_qasm 'qreg q[1]; ry(2e-30) q;'
    convert_and_contract c.qasm --bits 1
    assert_json 'close(real, 1e-30)'
}

@test "diagonal gates are hyperedges, however they are decomposed" {
    cirq=$(sed -n '/Gate: ZZ/,/^$/p' "$ROOT/tests/circuits/cirq.qasm")
    for gate in 'rzz(0.3) q[0], q[1];' 'cx q[1], q[0]; rz(0.3) q[0]; cx q[1], q[0];' "$cirq"; do
        write_qasm 'qreg q[3]; h q;' "$gate" 'cp(0.2) q[1], q[2]; h q;'
        assert_success circuit c.qasm
        assert_json 'len({label for t in tensors for label in t["modes"]}) == 3'
    done
    assert_success circuit c.qasm --plain
    assert_json 'max(map((labels := sum((t["modes"] for t in tensors), [])).count, labels)) == 2'
}

@test "the light cone of a QAOA layer reaches only the neighbours" {
    write_qasm 'qreg q[500]; h q;' "$(for q in $(seq 499 -1 0); do
        echo "cx q[$q], q[$(((q + 1) % 500))]; rz(0.7) q[$(((q + 1) % 500))];"
        echo "cx q[$q], q[$(((q + 1) % 500))];"
    done)" 'rx(0.4) q;'
    convert_and_contract c.qasm --expect 'Z7 Z8'
    assert_json 'close(real, math.sin(0.8) * math.sin(1.4) / 2)'
    assert_json 'len(tensors) < 25' net.json
    for notation in 'z8*z7' Z7Z8 'Z_7, Z_8 I3'; do
        assert_success circuit c.qasm --expect "$notation"
        [[ $output == "$(cat net.json)" ]]
    done
}

@test "a batch has one label, and a table only for the qubits that differ" {
    printf '3\n0 h 0\n1 cnot 0 1\n' >c.qsim
    printf '# strings\r\n"000"\r\n\r\n1 1 0\r\n100\r\n110' >bits.txt
    convert_and_contract c.qsim --bits-file bits.txt
    assert_json 'modes == ["batch"] and close(real, [0.5**0.5, 0.5**0.5, 0, 0.5**0.5])'
    assert_json 'sum("batch" in t["modes"] for t in tensors) == 2' net.json
}

@test "CRLF, CR, byte-order marks and UTF-16 give the same network" {
    write_qasm 'qreg q[2]; // two' 'h q[0];' 'cx q[0],' '   q[1];'
    printf '2\n# two\n0 h 0\n\n1\tcnot 0 1 \n' >c.qsim
    assert_success circuit c.qasm
    expected=$output
    for file in c.qasm c.qsim; do
        sed '1s/^/\xef\xbb\xbf/; s/$/\r/' $file >crlf
        tr '\n' '\r' <$file >cr
        iconv -t UTF-16 $file >utf16
        for variant in crlf cr utf16; do
            assert_success circuit - <$variant
            [[ $output == "$expected" ]]
        done
    done
}

@test "non-unitary and unknown operations are rejected with their line number" {
    assert_qasm_error "line 5: 'reset' is not unitary" 'h q;' 'reset q[0];'
    assert_qasm_error "line 4: 'if' is not unitary" 'if (c == 1) x q[0];'
    assert_qasm_error "line 6: 'h' acts on qubit 1 after its measurement on line 4" \
        'measure q[1] -> c[0];' 'h q[0];' 'h q;'
    assert_qasm_error "line 4: unknown gate 'hadamard'" 'hadamard q;'
    assert_qasm_error "line 5: unknown gate 'later'" 'gate g a {' 'later a; }'
    assert_qasm_error "line 5: the gate 'o' is opaque" 'opaque o a; gate g a { o a; }' 'g q;'
    assert_qasm_error 'line 4: only "qelib1.inc"' 'include "mine.inc";'
    assert_qasm_error 'line 4: unsupported OpenQASM version 3.0' 'OPENQASM 3.0;'
    assert_qsim_error "line 3: 'x' acts on qubit 0 after its measurement on line 2" 2 '0 m 0 1' '1 x 0'
    assert_qsim_error "line 2: unknown gate 'w'" 2 '0 w 0'
}

@test "invalid OpenQASM is rejected with its line number" {
    assert_qasm_error "line 4: expected ';', not 'x'" 'h q' 'x q;'
    assert_qasm_error "line 4: 'cx' takes 2 qubits, not 1" 'cx q[0];'
    assert_qasm_error "line 4: 'rx' takes 1 parameter, not 0" 'rx q[0];'
    assert_qasm_error 'line 4: duplicate qubit' 'cx q, q[1];'
    assert_qasm_error 'line 4: duplicate qubit' 'gate g a, b { cx a, a; }'
    assert_qasm_error 'line 4: index 2 is out of range' 'h q[2];'
    assert_qasm_error "line 4: there is no qreg named 'c'" 'h c;'
    assert_qasm_error 'line 4: the registers differ in size: 2 and 3' 'qreg r[3]; cx q, r;'
    assert_qasm_error "line 4: 'q' is declared twice" 'qreg q[1];'
    assert_qasm_error "line 4: the parameter 'theta' has no value" 'rx(theta) q;'
    assert_qasm_error 'line 5: a parameter is not a finite' 'gate g(t) a { rx(1/t) a; }' 'g(0) q;'
    assert_qasm_error "line 4: the definition of 'g' has no closing" 'gate g a { h a;'
    assert_input_error 'no qubits' circuit /dev/null
}

@test "an invalid qsim file is rejected with its line number" {
    assert_qsim_error 'line 1: the first line of a qsim file must contain only' '0 h 0'
    assert_qsim_error 'line 2: no qubit 2' 2 '0 h 2'
    assert_qsim_error "line 2: 'cz' takes 2 qubits and 0 parameters" 2 '0 cz 0' '1 h 1'
    assert_qsim_error "line 2: 'fs' takes 2 qubits and 2 parameters" 2 '0 fs 0 1 0.5'
    assert_qsim_error "line 2: expected the end of the line, not ','" 2 '0 rx 0 0,5'
    assert_qsim_error 'line 2: an expression continues past the end of the line' 2 '0 rx 0 -' 1
    assert_qsim_error 'line 2: duplicate qubit' 2 '0 c 1 x 1'
    assert_qsim_error 'line 3: time 1 is out of order' 2 '2 h 0' '1 x 0'
}

@test "bits are read as NumPy and spreadsheets write them, and no string is dropped" {
    printf '3\n0 ry 0 1\n0 ry 1 2\n' >c.qsim
    expected=$(printf '010\n110\n' | "$TNC" circuit c.qsim --bits-file -)
    run_python 'np.savetxt("bits", [[0, 1, 0], [1, 1, 0]], header="NOTE: no #N/A here")'
    for file in bits <(printf '0.0,1.0,0\n1E+00;1.;0\n'); do
        assert_success circuit c.qsim --bits-file "$file"
        [[ $output == "$expected" ]]
    done
    for line in 110.0 0.5,1,0; do
        assert_input_error "not '.'" circuit c.qsim --bits "$line"
    done
    for line in '#N/A,1,0' '#DIV/0!'; do
        assert_input_error "the spreadsheet error" circuit c.qsim --bits-file <(printf '010\n%s\n' "$line")
    done
}

@test "invalid bitstrings and Pauli strings are rejected" {
    printf '2\n' >c.qsim
    assert_input_error '--bits: the string has 3 bits, but the circuit has 2' circuit c.qsim --bits 010
    assert_input_error "a bit must be 0, 1 or x, not '2'" circuit c.qsim --bits 02
    printf '01\n\n1\n' >bits.txt
    assert_input_error 'bits.txt: line 3: the string has 1 bit,' circuit c.qsim --bits-file bits.txt
    printf '0x\nx0\n' >bits.txt
    assert_input_error 'line 2: all strings must have x' circuit c.qsim --bits-file bits.txt
    assert_input_error 'no bits' circuit c.qsim --bits-file /dev/null
    assert_input_error "as in 'Z0 X3', not 'ZZ'" circuit c.qsim --expect ZZ
    assert_input_error 'no qubit 2' circuit c.qsim --expect Z2
    assert_input_error 'qubit 1 occurs twice' circuit c.qsim --expect 'Z1 X1'
    assert_input_error 'only one of' circuit c.qsim --expect Z0 --bits 00
    assert_input_error "one of this run's inputs" circuit c.qsim -o c.qsim
}

# print_doubling_definitions FIRST COUNT: gates g0 to gCOUNT on one line, each of which calls the previous one twice.
print_doubling_definitions() {
    echo -n "gate g0 a { $1 }"
    for g in $(seq "$2"); do echo -n " gate g$g a { g$((g - 1)) a; g$((g - 1)) a; }"; done
}

@test "a circuit that exceeds a limit is rejected before expansion" {
    assert_qasm_error "line 4: the definition of gate 'g' is recursive" 'gate g a { g a; }'
    assert_qasm_error 'line 5: the circuit exceeds the limit' "$(print_doubling_definitions 'h a;' 23)" 'g23 q[0];'
    assert_qasm_error 'line 5: gate expansion exceeds the limit' "$(print_doubling_definitions '' 1100)" 'g1100 q;'
    assert_qasm_error 'line 4: a circuit is limited to 1048576 qubits' 'qreg r[99999999999999999999];'
    assert_qasm_error 'line 4: an expression is limited' "rx($(printf '(%.0s' {1..2000})1) q;"
    assert_qasm_error "line 4: '$(printf 'a%.0s' {1..20})...' exceeds" "$(printf 'a%.0s' {1..256}) q;"
    assert_qsim_error 'line 1: a circuit is limited' 1048577
}

@test "deep definitions, many controls and many qubits are supported" {
    write_qasm 'gate g0 a { x a; }' "$(seq 50000 | awk '{ print "gate g" $1 " a { g" $1 - 1 " a; }" }')" \
        'qreg q[1]; g50000 q;'
    convert_and_contract c.qasm --bits 1
    assert_json 'real == 1'
    { echo 101 && seq -f '0 ry %g 2' 100 && echo "1 c $(seq -s ' ' 100) x 0"; } >c.qsim
    convert_and_contract c.qsim --expect Z0
    assert_json 'close(real, 1 - 2 * math.sin(1) ** 200)'
    write_qasm 'qreg q[3000]; h q;'
    assert_success circuit c.qasm -o net.json
    assert_exit_status 3 contract net.json
    assert_json 'close(math.log2(scaled["real"]) + scaled["log2_scale"], -1500)'
}

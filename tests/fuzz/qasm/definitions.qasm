# Z0 X2
OPENQASM 2.0;
include "qelib1.inc";
opaque delay(t) a;
gate zz(t) a, b { cx a, b; rz(-t / 2) b; barrier a; cx a, b; }
gate layer(t, s) a, b, c { zz(2 * t ^ 2) a, b; u3(sin(s), pi, 1e-3) c; rccx c, b, a; }
qreg q[2];
qreg r[2];
creg c[2];
h q;
layer(0.3, ln(2)) q[0], r[1], q[1];
swap q, r; // whole registers
delay(4) r;
measure q -> c;

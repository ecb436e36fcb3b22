// Generated from Cirq v1.7.0

OPENQASM 2.0;
include "qelib1.inc";


// Qubits: [q(0), q(1), q(2)]
qreg q[3];
creg m_m[3];


h q[0];
h q[1];
h q[2];

// Gate: ZZ**0.3123456789123
rz(pi*0.3123456789) q[0];
rz(pi*0.3123456789) q[1];
u3(pi*0.5,0,pi*0.25) q[0];
u3(pi*0.5,pi*1.0,pi*0.75) q[1];
sx q[0];
cx q[0],q[1];
rx(pi*0.1876543211) q[0];
ry(pi*0.5) q[1];
cx q[1],q[0];
sxdg q[1];
s q[1];
cx q[0],q[1];
u3(pi*0.5,pi*0.4376543211,pi*1.0) q[0];
u3(pi*0.5,pi*1.9376543211,0) q[1];

ry(pi*0.2) q[1];

// Gate: ISWAP
cx q[2],q[0];
h q[2];
cx q[0],q[2];
s q[2];
cx q[0],q[2];
sdg q[2];
h q[2];
cx q[2],q[0];

u3(pi*-0.6, pi*0.8, pi*-0.8) q[0];

// Gate: CCZ
h q[1];
ccx q[0],q[2],q[1];
h q[1];

sxdg q[2];

// Gate: cirq.MeasurementGate(3, cirq.MeasurementKey(name='m'), ())
measure q[0] -> m_m[0];
measure q[1] -> m_m[1];
measure q[2] -> m_m[2];

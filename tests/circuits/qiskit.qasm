OPENQASM 2.0;
include "qelib1.inc";
gate r(param0,param1) q0 { u(param0,-(pi/2) + param1,(pi/2) - param1) q0; }
gate ecr q0,q1 { s q0; sx q1; cx q0,q1; x q0; }
gate xx_plus_yy(param0,param1) q0,q1 { rz(param1) q0; sdg q1; sx q1; s q1; s q0; cx q1,q0; ry((-0.5)*param0) q1; ry((-0.5)*param0) q0; cx q1,q0; sdg q0; sdg q1; sxdg q1; s q1; rz(-param1) q0; }
gate ccz q0,q1,q2 { h q2; ccx q0,q1,q2; h q2; }
gate qft q0,q1,q2 { h q2; cp(pi/2) q2,q1; cp(pi/4) q2,q0; h q1; cp(pi/2) q1,q0; h q0; swap q0,q2; }
gate rzx(param0) q0,q1 { h q1; cx q0,q1; rz(param0) q1; cx q0,q1; h q1; }
opaque delay(param0) q0;
qreg a[1];
qreg b[2];
creg meas[3];
h a[0];
h b[0];
h b[1];
r(0.3,0.8) b[0];
ecr b[1],a[0];
xx_plus_yy(0.4,1.1) b[0],b[1];
barrier a[0],b[0],b[1];
ccz a[0],b[0],b[1];
cu(0.1,0.2,0.3,0.4) b[1],b[0];
qft b[1],a[0],b[0];
rzx(0.7) a[0],b[0];
delay(8.0) a[0];
sx b[1];
barrier a[0],b[0],b[1];
measure a[0] -> meas[0];
measure b[0] -> meas[1];
measure b[1] -> meas[2];

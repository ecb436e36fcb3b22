# 0x11x0
qreg q[3];
h q;
cswap q[0], q[1], q[2];
cu(1, 2, 3, 4) q[1], q[0];

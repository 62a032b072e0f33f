// Reductions that the AVX2 and AVX-512 kernels share. Each leaves its result in the lowest
// lane of its first register, pairs lanes as fold does, and overwrites register 14.

#define GREATER $0x1e

#define REDUCE8(OP, y, x) \
	VEXTRACTF128 $1, y, X14; \
	OP           X14, x, x; \
	VPERMILPS    $0x4e, x, X14; \
	OP           X14, x, x; \
	VMOVSHDUP    x, X14; \
	OP           X14, x, x

#define REDUCE16(OP, z, y, x) \
	VEXTRACTF64X4 $1, z, Y14; \
	OP            Y14, y, y; \
	REDUCE8(OP, y, x)

// FOLD_Z folds the 32 partial sums in z and z1.
#define FOLD_Z(z, z1, y, x) \
	VADDPS z1, z, z; \
	REDUCE16(VADDPS, z, y, x)

// FOLD_Y folds the 32 partial sums in y to y3.
#define FOLD_Y(y, y1, y2, y3, x) \
	VADDPS y2, y, y; \
	VADDPS y3, y1, y1; \
	VADDPS y1, y, y; \
	REDUCE8(VADDPS, y, x)

// SPLAT_Z and SPLAT_Y fill a register with a 32-bit constant, through AX.
#define SPLAT_Z(value, z) \
	MOVL         value, AX; \
	VPBROADCASTD AX, z

#define SPLAT_Y(value, y, x) \
	MOVL         value, AX; \
	VMOVD        AX, x; \
	VPBROADCASTD x, y

// LOW_MASK sets the low CX bits of k, for CX below 64, through AX.
#define LOW_MASK(k) \
	XORL  AX, AX; \
	BTSQ  CX, AX; \
	DECQ  AX; \
	KMOVQ AX, k

// EACH_32 runs LOW and HIGH on the halves of each 32 of CX values, a multiple of 16, with AX at
// the first of the 32. The halves keep separate partial sums. It overwrites DX.
#define EACH_32(LOW, HIGH) \
	XORL  AX, AX; \
	MOVQ  CX, DX; \
	ANDQ  $-32, DX; \
	JZ    half; \
whole: \
	LOW; \
	HIGH; \
	ADDQ  $32, AX; \
	CMPQ  AX, DX; \
	JLT   whole; \
half: \
	CMPQ  AX, CX; \
	JEQ   summed; \
	LOW; \
summed:

#define CLEAR2(a, b) VPXOR a, a, a; VPXOR b, b, b
#define CLEAR4(a, b, c, d) CLEAR2(a, b); CLEAR2(c, d)

// SUM_Z and SUM_Y leave in X0 the sum over CX values, where ADD(at, sums) adds one register's
// worth, from value AX+at, to sums. AHEAD runs before each 32 values, to prefetch.
#define NO_AHEAD

#define SUM_Z(AHEAD, ADD) \
	CLEAR2(X0, X1); \
	EACH_32(AHEAD; ADD(0, Z0), ADD(16, Z1)); \
	FOLD_Z(Z0, Z1, Y0, X0)

#define SUM_Y(AHEAD, ADD) \
	CLEAR4(X0, X1, X2, X3); \
	EACH_32(AHEAD; ADD(0, Y0); ADD(8, Y1), ADD(16, Y2); ADD(24, Y3)); \
	FOLD_Y(Y0, Y1, Y2, Y3, X0)

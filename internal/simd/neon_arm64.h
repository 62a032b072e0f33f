// NEON instructions that Go's assembler lacks, and idioms that the kernels share.
//
// The instructions take register numbers in Go's order, so FSUB(m, n, d) is Vd = Vn - Vm. They
// work on four 32-bit lanes unless their comment says otherwise.

#define OP3(code, m, n, d) WORD $(code | (m)<<16 | (n)<<5 | (d))
#define OP2(code, n, d) OP3(code, 0, n, d)

#define FADD(m, n, d) OP3(0x4e20d400, m, n, d)
#define FSUB(m, n, d) OP3(0x4ea0d400, m, n, d)
#define FMUL(m, n, d) OP3(0x6e20dc00, m, n, d)
#define FMIN(m, n, d) OP3(0x4ea0f400, m, n, d)
#define FMAX(m, n, d) OP3(0x4e20f400, m, n, d)
#define FADDP(m, n, d) OP3(0x6e20d400, m, n, d)
#define FCMGT(m, n, d) OP3(0x6ea0e400, m, n, d)
#define FABS(n, d) OP2(0x4ea0f800, n, d)
#define FMINV(n, d) OP2(0x6eb0f800, n, d)
#define FMAXV(n, d) OP2(0x6e30f800, n, d)
#define UMAXV(n, d) OP2(0x6eb0a800, n, d)
#define SCVTF(n, d) OP2(0x4e21d800, n, d)
#define FCVTNS(n, d) OP2(0x4e21a800, n, d)
#define FCVTZU(n, d) OP2(0x6ea1b800, n, d)

// SDOT adds to each lane of Vd the products of its four signed bytes in Vn and Vm.
#define SDOT(m, n, d) OP3(0x4e809400, m, n, d)

// These sign-extend the low or the high half of Vn's bytes (B) or 16-bit lanes (H).
#define SXTL_B(n, d) OP2(0x0f08a400, n, d)
#define SXTL2_B(n, d) OP2(0x4f08a400, n, d)
#define SXTL_H(n, d) OP2(0x0f10a400, n, d)
#define SXTL2_H(n, d) OP2(0x4f10a400, n, d)

// A quad is 16 values in four consecutive registers, and is named by the first.
#define QUAD2(OP, n, d) OP(n, d); OP(n+1, d+1); OP(n+2, d+2); OP(n+3, d+3)
#define QUAD3(OP, m, n, d) OP(m, n, d); OP(m+1, n+1, d+1); OP(m+2, n+2, d+2); OP(m+3, n+3, d+3)

// QUAD_BY is QUAD3 where m is one register.
#define QUAD_BY(OP, m, n, d) OP(m, n, d); OP(m, n+1, d+1); OP(m, n+2, d+2); OP(m, n+3, d+3)

#define LOAD16(r) VLD1.P 64(r), [V16.S4, V17.S4, V18.S4, V19.S4]
#define LOAD20(r) VLD1.P 64(r), [V20.S4, V21.S4, V22.S4, V23.S4]

#define CLEAR4(a, b, c, d) VMOVI $0, a.B16; VMOVI $0, b.B16; VMOVI $0, c.B16; VMOVI $0, d.B16
#define CLEAR_SUMS CLEAR4(V0, V1, V2, V3); CLEAR4(V4, V5, V6, V7)

// FOLD folds the 32 partial sums in quads d and d+4 into the low lane of v, which is register d.
// It overwrites V16.
#define FOLD(d, v) \
	QUAD3(FADD, d+4, d, d); \
	FADD(d+2, d, d); \
	FADD(d+3, d+1, d+1); \
	FADD(d+1, d, d); \
	VEXT $8, v.B16, v.B16, V16.B16; \
	FADD(16, d, d); \
	FADDP(d, d, d)

// EACH_32 runs TERMS(0) and TERMS(4) in turn, once for each 16 of R2 values. It overwrites R15.
#define EACH_32(TERMS) \
	LSR  $5, R2, R15; \
	CBZ  R15, half; \
whole: \
	TERMS(0); \
	TERMS(4); \
	SUB  $1, R15; \
	CBNZ R15, whole; \
half: \
	TBZ  $4, R2, summed; \
	TERMS(0); \
summed:

// SUM leaves in F0 the sum over R2 values, where TERMS(d) adds the next 16 to quad d.
#define SUM(TERMS) \
	CLEAR_SUMS; \
	EACH_32(TERMS); \
	FOLD(0, V0)

// NARROW packs the low bytes of the lanes of quad 20 into V20.
#define NARROW \
	VUZP1 V21.H8, V20.H8, V20.H8; \
	VUZP1 V23.H8, V22.H8, V22.H8; \
	VUZP1 V22.B16, V20.B16, V20.B16

// TO_BITS turns the byte masks in V20 into the 16 bits of r. It needs LOAD_LANE_BITS.
#define TO_BITS(r) \
	VAND  V31.B16, V20.B16, V20.B16; \
	VADDP V20.B16, V20.B16, V20.B16; \
	VADDP V20.B16, V20.B16, V20.B16; \
	VADDP V20.B16, V20.B16, V20.B16; \
	VMOV  V20.H[0], r

#define LOAD_LANE_BITS \
	MOVD $0x8040201008040201, R15; \
	VDUP R15, V31.D2

// PACK_ORDER takes the next four bits of a mask. It leaves in V20 the order that packs their
// lanes, and in R15 the size of those lanes. It needs LOAD_PACK_ORDER, and overwrites R14.
#define PACK_ORDER(mask) \
	UBFIZ $4, mask, $4, R14; \
	LSR   $4, mask; \
	LSR   $2, R14, R15; \
	ADD   R16, R14; \
	VLD1  (R14), [V20.B16]; \
	LSR   R15, R17, R15; \
	UBFIZ $2, R15, $4, R15

// Nibble i of R17 is the number of bits in i.
#define LOAD_PACK_ORDER \
	MOVD $·packOrder(SB), R16; \
	MOVD $0x4332322132212110, R17

// PACK stores the lanes of v that PACK_ORDER chose at r, and moves r past them.
#define PACK(v, r) \
	VTBL   V20.B16, [v.B16], V21.B16; \
	VST1.P [V21.S4], (r)(R15)

#define SPLAT(value, v) \
	MOVW value, R15; \
	VDUP R15, v.S4

//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"

#define PEAK \
	LOAD16(R0); \
	QUAD2(FABS, 16, 16); \
	VUMAX V17.S4, V16.S4, V16.S4; \
	VUMAX V19.S4, V18.S4, V18.S4; \
	VUMAX V18.S4, V16.S4, V16.S4; \
	VUMAX V16.S4, V0.S4, V0.S4

// func peakNEON(v []float32) float32
TEXT ·peakNEON(SB), NOSPLIT, $0-28
	MOVD  v_base+0(FP), R0
	MOVD  v_len+8(FP), R2
	ADD   R2<<2, R0, R1
	SUB   $64, R1
	VMOVI $0, V0.B16

loop:
	PEAK
	CMP   R1, R0
	BLO   loop
	MOVD  R1, R0
	PEAK
	UMAXV(0, 0)
	FMOVS F0, ret+24(FP)
	RET

#define DOT(sums) \
	LOAD16(R0); \
	LOAD20(R1); \
	QUAD3(FMUL, 20, 16, 16); \
	QUAD3(FADD, 16, sums, sums)

// func dotNEON(a, b []float32) float32
TEXT ·dotNEON(SB), NOSPLIT, $0-52
	MOVD  a_base+0(FP), R0
	MOVD  a_len+8(FP), R2
	MOVD  b_base+24(FP), R1
	SUM(DOT)
	FMOVS F0, ret+48(FP)
	RET

// func affineNEON(dst, src []float32, mul float32, sub []float32)
TEXT ·affineNEON(SB), NOSPLIT, $0-80
	MOVD  dst_base+0(FP), R0
	MOVD  dst_len+8(FP), R2
	MOVD  src_base+24(FP), R1
	FMOVS mul+48(FP), F0
	VDUP  V0.S[0], V0.S4
	MOVD  sub_base+56(FP), R3
	CBZ   R2, done

loop:
	LOAD16(R1)
	LOAD20(R3)
	QUAD_BY(FMUL, 0, 16, 16)
	QUAD3(FSUB, 20, 16, 16)
	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], 64(R0)
	SUB    $16, R2
	CBNZ   R2, loop

done:
	RET

// func permuteNEON(dst, src []float32, from []int32, mul []float32)
TEXT ·permuteNEON(SB), NOSPLIT, $0-96
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R2
	MOVD src_base+24(FP), R1
	MOVD from_base+48(FP), R3
	MOVD mul_base+72(FP), R4
	CBZ  R2, done

loop:
	LDPW   8(R3), (R7, R8)
	LDPW.P 16(R3), (R5, R6)
	FMOVS  (R1)(R5<<2), F0
	FMOVS  (R1)(R6<<2), F1
	FMOVS  (R1)(R7<<2), F2
	FMOVS  (R1)(R8<<2), F3
	VZIP1  V1.S4, V0.S4, V0.S4
	VZIP1  V3.S4, V2.S4, V2.S4
	VZIP1  V2.D2, V0.D2, V0.D2
	VLD1.P 16(R4), [V1.S4]
	FMUL(1, 0, 0)
	VST1.P [V0.S4], 16(R0)
	SUB    $4, R2
	CBNZ   R2, loop

done:
	RET

// func quantiseNEON(dst []int8, v []float32, mul float32) (sum, squares int32)
TEXT ·quantiseNEON(SB), NOSPLIT, $0-64
	MOVD  dst_base+0(FP), R0
	MOVD  v_base+24(FP), R1
	MOVD  v_len+32(FP), R2
	FMOVS mul+48(FP), F2
	VDUP  V2.S[0], V2.S4
	VMOVI $0, V0.B16
	VMOVI $0, V1.B16
	VMOVI $1, V3.B16
	CBZ   R2, done

loop:
	LOAD20(R1)
	QUAD_BY(FMUL, 2, 20, 20)
	QUAD2(FCVTNS, 20, 20)
	NARROW
	VST1.P [V20.B16], 16(R0)
	SDOT(3, 20, 0)
	SDOT(20, 20, 1)
	SUB    $16, R2
	CBNZ   R2, loop

done:
	VADDV V0.S4, V0
	VADDV V1.S4, V1
	FMOVS F0, sum+56(FP)
	FMOVS F1, squares+60(FP)
	RET

// A sum is never -0, so adding the +0 of a value that is left out changes nothing.
#define BITS(sums) \
	LOAD16(R1); \
	QUAD_BY(FCMGT, 24, 16, 20); \
	VAND   V20.B16, V16.B16, V16.B16; \
	VAND   V21.B16, V17.B16, V17.B16; \
	VAND   V22.B16, V18.B16, V18.B16; \
	VAND   V23.B16, V19.B16, V19.B16; \
	QUAD3(FADD, 16, sums, sums); \
	NARROW; \
	TO_BITS(R3); \
	MOVH.P R3, 2(R0)

// func bitsNEON(dst []byte, v []float32, cut float32) float32
TEXT ·bitsNEON(SB), NOSPLIT, $0-60
	MOVD  dst_base+0(FP), R0
	MOVD  v_base+24(FP), R1
	MOVD  v_len+32(FP), R2
	FMOVS cut+48(FP), F24
	VDUP  V24.S[0], V24.S4
	LOAD_LANE_BITS
	SUM(BITS)
	FMOVS F0, ret+56(FP)
	RET

//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"
#include "records_arm64.h"

#define FOUR(OP) OP(R10, 0); OP(R11, 1); OP(R12, 2); OP(R13, 3)

// Lane i of register 16+r holds q[4*i+r], whose bit is number r or 4+r of byte i/2. A set bit
// becomes -1.
#define BIT_DOT(record, sums) \
	FMOVD.P 8(record), F4; \
	VZIP1   V4.B16, V4.B16, V4.B16; \
	VCMTST  V24.B16, V4.B16, V20.B16; \
	VCMTST  V25.B16, V4.B16, V21.B16; \
	VCMTST  V26.B16, V4.B16, V22.B16; \
	VCMTST  V27.B16, V4.B16, V23.B16; \
	SDOT(16, 20, sums); \
	SDOT(17, 21, sums); \
	SDOT(18, 22, sums); \
	SDOT(19, 23, sums)

// func bitDotsNEON(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·bitDotsNEON(SB), NOSPLIT, $0-96
	START_RECORDS
	SPLAT($0x10011001, V24)
	VSHL  $1, V24.B16, V25.B16
	VSHL  $2, V24.B16, V26.B16
	VSHL  $3, V24.B16, V27.B16
	VMOVI $0, V28.B16

four:
	NEXT_FOUR
	LSR $6, R2, R15
	CBZ R15, finish

loop:
	VLD4.P 64(R9), [V16.B16, V17.B16, V18.B16, V19.B16]
	FOUR(BIT_DOT)
	SUB    $1, R15
	CBNZ   R15, loop

finish:
	MERGE_FOUR
	VSUB V0.S4, V28.S4, V0.S4
	STORE_FOUR
	B    four

done:
	RET

#define BYTE_DOT(record, sums) \
	VLD1.P 16(record), [V20.B16]; \
	SDOT(16, 20, sums)

// func byteDotsNEON(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·byteDotsNEON(SB), NOSPLIT, $0-96
	START_RECORDS

four:
	NEXT_FOUR
	LSR $4, R2, R15
	CBZ R15, finish

loop:
	VLD1.P 16(R9), [V16.B16]
	FOUR(BYTE_DOT)
	SUB    $1, R15
	CBNZ   R15, loop

finish:
	MERGE_FOUR
	STORE_FOUR
	B four

done:
	RET

// LOAD_INT8 loads the next 16 values of the record into quad 16, and of q into quad 20.
#define LOAD_INT8 \
	VLD1.P 16(R10), [V19.B16]; \
	SXTL_B(19, 17); \
	SXTL2_B(19, 19); \
	SXTL_H(17, 16); \
	SXTL2_H(17, 17); \
	SXTL_H(19, 18); \
	SXTL2_H(19, 19); \
	QUAD2(SCVTF, 16, 16); \
	LOAD20(R9)

#define ADD_SQUARES(sums) \
	QUAD3(FSUB, 16, 20, 16); \
	QUAD3(FMUL, 16, 16, 16); \
	QUAD3(FADD, 16, sums, sums)

#define INT8_DOT(sums) \
	LOAD_INT8; \
	QUAD3(FMUL, 20, 16, 16); \
	QUAD3(FADD, 16, sums, sums)

// func int8DotsNEON(dst, q []float32, records []*byte, f fetch)
TEXT ·int8DotsNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	SUM(INT8_DOT)
	FMOVS (R10), F1
	FMULS F1, F0
	STORE_RECORD

#define INT8_SQUARE(sums) \
	LOAD_INT8; \
	QUAD_BY(FMUL, 24, 16, 16); \
	ADD_SQUARES(sums)

// func int8SquaresNEON(dst, q []float32, records []*byte, f fetch)
TEXT ·int8SquaresNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	ADD   R2, R10, R11
	VLD1R (R11), [V24.S4]
	SUM(INT8_SQUARE)
	STORE_RECORD

#define FLOAT_DOT(sums) \
	LOAD16(R10); \
	LOAD20(R9); \
	QUAD3(FMUL, 16, 20, 20); \
	QUAD3(FMUL, 16, 16, 16); \
	QUAD3(FADD, 20, sums, sums); \
	QUAD3(FADD, 16, sums+8, sums+8)

// func floatDotsNEON(dst, q []float32, records []*byte, f fetch, squares []float32)
TEXT ·floatDotsNEON(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVD squares_base+96(FP), R13

record:
	NEXT_RECORD
	CLEAR4(V8, V9, V10, V11)
	CLEAR4(V12, V13, V14, V15)
	SUM(FLOAT_DOT)
	FOLD(8, V8)
	FMOVS F8, (R13)(R5<<2)
	STORE_RECORD

#define FLOAT_SQUARE(sums) \
	LOAD16(R10); \
	LOAD20(R9); \
	ADD_SQUARES(sums)

// func floatSquaresNEON(dst, q []float32, records []*byte, f fetch)
TEXT ·floatSquaresNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	SUM(FLOAT_SQUARE)
	STORE_RECORD

#define FLOAT_DIFFERENCE(sums) \
	LOAD16(R10); \
	LOAD20(R9); \
	QUAD3(FSUB, 16, 20, 16); \
	QUAD2(FABS, 16, 16); \
	QUAD3(FADD, 16, sums, sums)

// func floatDifferencesNEON(dst, q []float32, records []*byte, f fetch)
TEXT ·floatDifferencesNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	SUM(FLOAT_DIFFERENCE)
	STORE_RECORD

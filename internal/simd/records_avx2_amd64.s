//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"
#include "records_amd64.h"

#define ONE_WORDS Y15

#define FOUR(OP) OP(AX, Y0); OP(BX, Y1); OP(DX, Y2); OP(R12, Y3)

// BIT_PRODUCTS leaves in v the products of q and 32 of the bits in Y6, added in pairs.
#define BIT_PRODUCTS(spread, q, v) \
	VPSHUFB    spread, Y6, v; \
	VPAND      Y12, v, v; \
	VPMINUB    Y13, v, v; \
	VPMADDUBSW q, v, v

#define BIT_DOT(record, sums) \
	VPBROADCASTQ (record)(R13*1), Y6; \
	BIT_PRODUCTS(Y10, Y4, Y7); \
	BIT_PRODUCTS(Y11, Y5, Y8); \
	VPADDW       Y8, Y7, Y7; \
	VPMADDWD     ONE_WORDS, Y7, Y7; \
	VPADDD       Y7, sums, sums

// func bitDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·bitDotsAVX2(SB), NOSPLIT, $0-96
	START_RECORDS
	SHRQ         $3, CX
	VMOVDQU      ·spreadBytes+0(SB), Y10
	VMOVDQU      ·spreadBytes+32(SB), Y11
	VPBROADCASTQ ·laneBits(SB), Y12
	SPLAT_Y($0x01010101, Y13, X0)
	SPLAT_Y($0x00010001, ONE_WORDS, X0)

four:
	NEXT_FOUR
	CLEAR4(X0, X1, X2, X3)
	JMP test

loop:
	VMOVDQU (SI)(R13*8), Y4
	VMOVDQU 32(SI)(R13*8), Y5
	FOUR(BIT_DOT)
	ADDQ    $8, R13

test:
	CMPQ R13, CX
	JLT  loop
	MERGE_FOUR(Y0, Y1, Y2, Y3, Y4)
	STORE_FOUR
	JMP  four

done:
	VZEROUPPER
	RET

// BYTE_PRODUCTS adds Y4*Y5 to sums. The record's sign moves to q, which has no -128 and so can
// take it, and two products of at most 128*127 cannot saturate a word.
#define BYTE_PRODUCTS(sums) \
	VPSIGNB    Y5, Y4, Y6; \
	VPABSB     Y5, Y5; \
	VPMADDUBSW Y6, Y5, Y5; \
	VPMADDWD   ONE_WORDS, Y5, Y5; \
	VPADDD     Y5, sums, sums

#define BYTE_DOT(record, sums) VMOVDQU (record)(R13*1), Y5; BYTE_PRODUCTS(sums)
#define BYTE_DOT_TAIL(record, sums) VMOVDQU (record)(R13*1), X5; BYTE_PRODUCTS(sums)

// func byteDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·byteDotsAVX2(SB), NOSPLIT, $0-96
	START_RECORDS
	SUBQ $16, CX
	SPLAT_Y($0x00010001, ONE_WORDS, X0)

four:
	NEXT_FOUR
	CLEAR4(X0, X1, X2, X3)
	JMP test

loop:
	VMOVDQU (SI)(R13*1), Y4
	FOUR(BYTE_DOT)
	ADDQ    $32, R13

test:
	CMPQ    R13, CX
	JLT     loop
	JGT     finish
	VMOVDQU (SI)(R13*1), X4
	FOUR(BYTE_DOT_TAIL)

finish:
	MERGE_FOUR(Y0, Y1, Y2, Y3, Y4)
	STORE_FOUR
	JMP four

done:
	VZEROUPPER
	RET

#define INT8_DOT(at, sums) \
	VPMOVSXBD at(BX)(AX*1), Y4; \
	VCVTDQ2PS Y4, Y4; \
	VMULPS    (4*at)(SI)(AX*4), Y4, Y4; \
	VADDPS    Y4, sums, sums

// func int8DotsAVX2(dst, q []float32, records []*byte, f fetch)
TEXT ·int8DotsAVX2(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	SUM_Y(AHEAD_INT8, INT8_DOT)
	VMULSS (BX)(CX*1), X0, X0
	STORE_RECORD

#define INT8_SQUARE(at, sums) \
	VPMOVSXBD at(BX)(AX*1), Y4; \
	VCVTDQ2PS Y4, Y4; \
	VMULPS    Y5, Y4, Y4; \
	VSUBPS    (4*at)(SI)(AX*4), Y4, Y4; \
	VMULPS    Y4, Y4, Y4; \
	VADDPS    Y4, sums, sums

// func int8SquaresAVX2(dst, q []float32, records []*byte, f fetch)
TEXT ·int8SquaresAVX2(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	VBROADCASTSS (BX)(CX*1), Y5
	SUM_Y(AHEAD_INT8, INT8_SQUARE)
	STORE_RECORD

#define FLOAT_DOT(at, dots, squares) \
	VMOVUPS at(BX)(AX*4), Y8; \
	VMULPS  at(SI)(AX*4), Y8, Y9; \
	VMULPS  Y8, Y8, Y8; \
	VADDPS  Y9, dots, dots; \
	VADDPS  Y8, squares, squares

// func floatDotsAVX2(dst, q []float32, records []*byte, f fetch, squares []float32)
TEXT ·floatDotsAVX2(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ squares_base+96(FP), R12

record:
	NEXT_PAIR
	CLEAR4(X0, X1, X2, X3)
	CLEAR4(X4, X5, X6, X7)
	EACH_32(AHEAD_FLOAT; FLOAT_DOT(0, Y0, Y4); FLOAT_DOT(32, Y1, Y5), FLOAT_DOT(64, Y2, Y6); FLOAT_DOT(96, Y3, Y7))
	FOLD_Y(Y0, Y1, Y2, Y3, X0)
	FOLD_Y(Y4, Y5, Y6, Y7, X4)
	VMOVSS X4, (R12)(R10*4)
	STORE_RECORD

#define FLOAT_SQUARE(at, sums) \
	VMOVUPS (4*at)(BX)(AX*4), Y4; \
	VSUBPS  (4*at)(SI)(AX*4), Y4, Y4; \
	VMULPS  Y4, Y4, Y4; \
	VADDPS  Y4, sums, sums

// func floatSquaresAVX2(dst, q []float32, records []*byte, f fetch)
TEXT ·floatSquaresAVX2(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	SUM_Y(AHEAD_FLOAT, FLOAT_SQUARE)
	STORE_RECORD

#define FLOAT_DIFFERENCE(at, sums) \
	VMOVUPS (4*at)(BX)(AX*4), Y4; \
	VSUBPS  (4*at)(SI)(AX*4), Y4, Y4; \
	VPAND   Y13, Y4, Y4; \
	VADDPS  Y4, sums, sums

// func floatDifferencesAVX2(dst, q []float32, records []*byte, f fetch)
TEXT ·floatDifferencesAVX2(SB), NOSPLIT, $0-96
	START_RECORDS
	SPLAT_Y($0x7fffffff, Y13, X13)

record:
	NEXT_PAIR
	SUM_Y(AHEAD_FLOAT, FLOAT_DIFFERENCE)
	STORE_RECORD

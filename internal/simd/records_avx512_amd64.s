//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"
#include "records_amd64.h"

#define FOUR(OP) OP(AX, Z0); OP(BX, Z1); OP(DX, Z2); OP(R12, Z3)

#define FINISH_FOUR \
	MERGE_FOUR(Z0, Z1, Z2, Z3, Z4); \
	VEXTRACTI64X4 $1, Z0, Y1; \
	VPADDD        Y1, Y0, Y0; \
	STORE_FOUR

#define BIT_DOT(record, sums) \
	KMOVQ      (record)(R13*1), K1; \
	VMOVDQU8.Z Z8, K1, Z5; \
	VPDPBUSD   Z4, Z5, sums

// func bitDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·bitDotsAVX512(SB), NOSPLIT, $0-96
	START_RECORDS
	SHRQ $3, CX
	SPLAT_Z($0x01010101, Z8)

four:
	NEXT_FOUR
	CLEAR4(X0, X1, X2, X3)
	JMP test

loop:
	VMOVDQU32 (SI)(R13*8), Z4
	FOUR(BIT_DOT)
	ADDQ      $8, R13

test:
	CMPQ R13, CX
	JLT  loop
	FINISH_FOUR
	JMP  four

done:
	VZEROUPPER
	RET

#define BYTE_DOT(record, sums) \
	VPXORD   (record)(R13*1), Z8, Z5; \
	VPDPBUSD Z4, Z5, sums

#define BYTE_DOT_TAIL(record, sums) \
	VMOVDQU8.Z (record)(R13*1), K1, Z5; \
	VPXORD     Z8, Z5, Z5; \
	VPDPBUSD   Z9, Z5, sums

#define RESET(record, sums) VMOVDQA32 Z10, sums

// VPDPBUSD wants one side unsigned, so records are raised by 128 and the sums start at -128*q.
//
// func byteDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)
TEXT ·byteDotsAVX512(SB), NOSPLIT, $0-96
	START_RECORDS
	SPLAT_Z($0x80808080, Z8)
	MOVQ       CX, DX
	ANDQ       $63, CX
	LOW_MASK(K1)
	ANDQ       $-64, DX
	MOVQ       DX, CX
	VMOVDQU8.Z (SI)(CX*1), K1, Z9
	CLEAR2(X0, X10)
	VPDPBUSD   Z9, Z8, Z0
	JMP        sumTest

sum:
	VPDPBUSD (SI)(DX*1), Z8, Z0

sumTest:
	SUBQ   $64, DX
	JGE    sum
	VPSUBD Z0, Z10, Z10

four:
	NEXT_FOUR
	FOUR(RESET)
	JMP test

loop:
	VMOVDQU32 (SI)(R13*1), Z4
	FOUR(BYTE_DOT)
	ADDQ      $64, R13

test:
	CMPQ     R13, CX
	JLT      loop
	KORTESTQ K1, K1
	JZ       finish
	FOUR(BYTE_DOT_TAIL)

finish:
	FINISH_FOUR
	JMP four

done:
	VZEROUPPER
	RET

#define INT8_DOT(at, sums) \
	VPMOVSXBD at(BX)(AX*1), Z4; \
	VCVTDQ2PS Z4, Z4; \
	VMULPS    (4*at)(SI)(AX*4), Z4, Z4; \
	VADDPS    Z4, sums, sums

// func int8DotsAVX512(dst, q []float32, records []*byte, f fetch)
TEXT ·int8DotsAVX512(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	SUM_Z(AHEAD_INT8, INT8_DOT)
	VMULSS (BX)(CX*1), X0, X0
	STORE_RECORD

#define INT8_SQUARE(at, sums) \
	VPMOVSXBD at(BX)(AX*1), Z4; \
	VCVTDQ2PS Z4, Z4; \
	VMULPS    Z5, Z4, Z4; \
	VSUBPS    (4*at)(SI)(AX*4), Z4, Z4; \
	VMULPS    Z4, Z4, Z4; \
	VADDPS    Z4, sums, sums

// func int8SquaresAVX512(dst, q []float32, records []*byte, f fetch)
TEXT ·int8SquaresAVX512(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	VBROADCASTSS (BX)(CX*1), Z5
	SUM_Z(AHEAD_INT8, INT8_SQUARE)
	STORE_RECORD

#define FLOAT_DOT(at, dots, squares) \
	VMOVUPS at(BX)(AX*4), Z4; \
	VMULPS  at(SI)(AX*4), Z4, Z5; \
	VMULPS  Z4, Z4, Z4; \
	VADDPS  Z5, dots, dots; \
	VADDPS  Z4, squares, squares

// func floatDotsAVX512(dst, q []float32, records []*byte, f fetch, squares []float32)
TEXT ·floatDotsAVX512(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ squares_base+96(FP), R12

record:
	NEXT_PAIR
	CLEAR4(X0, X1, X2, X3)
	EACH_32(AHEAD_FLOAT; FLOAT_DOT(0, Z0, Z2), FLOAT_DOT(64, Z1, Z3))
	FOLD_Z(Z0, Z1, Y0, X0)
	FOLD_Z(Z2, Z3, Y2, X2)
	VMOVSS X2, (R12)(R10*4)
	STORE_RECORD

#define FLOAT_SQUARE(at, sums) \
	VMOVUPS (4*at)(BX)(AX*4), Z4; \
	VSUBPS  (4*at)(SI)(AX*4), Z4, Z4; \
	VMULPS  Z4, Z4, Z4; \
	VADDPS  Z4, sums, sums

// func floatSquaresAVX512(dst, q []float32, records []*byte, f fetch)
TEXT ·floatSquaresAVX512(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_PAIR
	SUM_Z(AHEAD_FLOAT, FLOAT_SQUARE)
	STORE_RECORD

#define FLOAT_DIFFERENCE(at, sums) \
	VMOVUPS (4*at)(BX)(AX*4), Z4; \
	VSUBPS  (4*at)(SI)(AX*4), Z4, Z4; \
	VPANDD  Z13, Z4, Z4; \
	VADDPS  Z4, sums, sums

// func floatDifferencesAVX512(dst, q []float32, records []*byte, f fetch)
TEXT ·floatDifferencesAVX512(SB), NOSPLIT, $0-96
	START_RECORDS
	SPLAT_Z($0x7fffffff, Z13)

record:
	NEXT_PAIR
	SUM_Z(AHEAD_FLOAT, FLOAT_DIFFERENCE)
	STORE_RECORD

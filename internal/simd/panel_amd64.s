//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "reduce_amd64.h"
#include "records_amd64.h"

#define NOT_LESS $0x15

#define START_SIFT \
	MOVQ dst+0(FP), DI; \
	MOVQ products_base+8(FP), SI; \
	MOVQ products_len+16(FP), CX; \
	MOVQ s+32(FP), BX; \
	MOVQ scales+40(FP), R8; \
	MOVQ biases+48(FP), R9; \
	XORL DX, DX

// The products keep a tile of records by lanes in registers.
//	DI  dst      SI  the tile's records      R14  their sums
//	AX  the next value of each record        CX   that column of the panel

#define ONE_WORDS Y15

#define FOUR_Y(OP) OP(0, BX, Y0, Y1); OP(1, DX, Y2, Y3); OP(2, R8, Y4, Y5); OP(3, R9, Y6, Y7)

#define STORE_Y(i, record, low, high) \
	VMOVDQU low, (256*i)(DI); \
	VMOVDQU high, (256*i+32)(DI)

// ADD_PAIRS adds the pairs of 16-bit products in Y10 and Y11 to low and high.
#define ADD_PAIRS(low, high) \
	VPMADDWD ONE_WORDS, Y10, Y10; \
	VPMADDWD ONE_WORDS, Y11, Y11; \
	VPADDD   Y10, low, low; \
	VPADDD   Y11, high, high

// STRIP is the body of a kernel that multiplies one strip by four records at a time.
#define STRIP(START, MULTIPLY) \
	MOVQ    dst+0(FP), DI; \
	MOVQ    columns+8(FP), R12; \
	MOVQ    width+16(FP), R15; \
	MOVQ    records_base+24(FP), SI; \
	MOVQ    records_len+32(FP), R13; \
	SPLAT_Y($0x00010001, ONE_WORDS, X0); \
tile: \
	FOUR_Y(START); \
	MOVQ    R12, CX; \
	XORL    AX, AX; \
column: \
	VMOVDQU (CX), Y8; \
	VMOVDQU 32(CX), Y9; \
	FOUR_Y(MULTIPLY); \
	ADDQ    $64, CX; \
	ADDQ    $4, AX; \
	CMPQ    AX, R15; \
	JB      column; \
	FOUR_Y(STORE_Y); \
	ADDQ    $(4*256), DI; \
	ADDQ    $(4*8), SI; \
	ADDQ    $(4*4), R14; \
	SUBQ    $4, R13; \
	JG      tile; \
	VZEROUPPER; \
	RET

// SIX runs OP on each record of a tile, with its number and its four registers of products.
#define SIX(OP) \
	OP(0, BX, Z0, Z1, Z2, Z3); \
	OP(1, DX, Z4, Z5, Z6, Z7); \
	OP(2, R8, Z8, Z9, Z10, Z11); \
	OP(3, R9, Z12, Z13, Z14, Z15); \
	OP(4, R10, Z16, Z17, Z18, Z19); \
	OP(5, R11, Z20, Z21, Z22, Z23)

// The panel's values are raised by 128, so the products start at -128 times the record's sum.
#define START_Z(i, record, a, b, c, d) \
	MOVQ         (8*i)(SI), record; \
	IMUL3L       $-128, (4*i)(R14), AX; \
	VPBROADCASTD AX, a; \
	VMOVDQA32    a, b; \
	VMOVDQA32    a, c; \
	VMOVDQA32    a, d

#define MULTIPLY_Z(i, record, a, b, c, d) \
	VPBROADCASTD (record)(AX*1), Z28; \
	VPDPBUSD     Z28, Z24, a; \
	VPDPBUSD     Z28, Z25, b; \
	VPDPBUSD     Z28, Z26, c; \
	VPDPBUSD     Z28, Z27, d

#define STORE_Z(i, record, a, b, c, d) \
	VMOVDQU32 a, (256*i)(DI); \
	VMOVDQU32 b, (256*i+64)(DI); \
	VMOVDQU32 c, (256*i+128)(DI); \
	VMOVDQU32 d, (256*i+192)(DI)

// func panelDotsAVX512(dst *int32, columns *byte, width int, records []*byte, sums *int32)
TEXT ·panelDotsAVX512(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ width+16(FP), R15
	MOVQ records_base+24(FP), SI
	MOVQ sums+48(FP), R14
	MOVQ R15, R12
	SHLQ $4, R12                 // the size of a strip
	LEAQ (R12)(R12*2), R13

tile:
	SIX(START_Z)
	MOVQ columns+8(FP), CX
	XORL AX, AX
	PCALIGN $32

column:
	VMOVDQU32 (CX), Z24
	VMOVDQU32 (CX)(R12*1), Z25
	VMOVDQU32 (CX)(R12*2), Z26
	VMOVDQU32 (CX)(R13*1), Z27
	SIX(MULTIPLY_Z)
	ADDQ      $64, CX
	ADDQ      $4, AX
	CMPQ      AX, R15
	JB        column

	SIX(STORE_Z)
	ADDQ $(6*256), DI
	ADDQ $(6*8), SI
	ADDQ $(6*4), R14
	SUBQ $6, records_len+32(FP)
	JG   tile
	VZEROUPPER
	RET

// With one strip, a record's four registers take four columns in turn, and are added up at the end.
#define START_STRIP_Z(i, record, a, b, c, d) \
	MOVQ         (8*i)(SI), record; \
	IMUL3L       $-128, (4*i)(R14), AX; \
	VPBROADCASTD AX, a; \
	VPXORD       b, b, b; \
	VPXORD       c, c, c; \
	VPXORD       d, d, d

#define MULTIPLY_STRIP_Z(i, record, a, b, c, d) \
	VPDPBUSD.BCST (record), Z24, a; \
	VPDPBUSD.BCST 4(record), Z25, b; \
	VPDPBUSD.BCST 8(record), Z26, c; \
	VPDPBUSD.BCST 12(record), Z27, d; \
	ADDQ          $16, record

#define STORE_STRIP_Z(i, record, a, b, c, d) \
	VPADDD    b, a, a; \
	VPADDD    d, c, c; \
	VPADDD    c, a, a; \
	VMOVDQU32 a, (256*i)(DI)

// func stripDotsAVX512(dst *int32, columns *byte, width int, records []*byte, sums *int32)
TEXT ·stripDotsAVX512(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ records_base+24(FP), SI
	MOVQ records_len+32(FP), R13
	MOVQ sums+48(FP), R14

tile:
	SIX(START_STRIP_Z)
	MOVQ columns+8(FP), CX
	MOVQ width+16(FP), AX
	PCALIGN $32

four:
	VMOVDQU32 (CX), Z24
	VMOVDQU32 64(CX), Z25
	VMOVDQU32 128(CX), Z26
	VMOVDQU32 192(CX), Z27
	SIX(MULTIPLY_STRIP_Z)
	ADDQ      $256, CX
	SUBQ      $16, AX
	JG        four

	SIX(STORE_STRIP_Z)
	ADDQ $(6*256), DI
	ADDQ $(6*8), SI
	ADDQ $(6*4), R14
	SUBQ $6, R13
	JG   tile
	VZEROUPPER
	RET

#define START_SIGNED(i, record, low, high) \
	MOVQ (8*i)(SI), record; \
	CLEAR2(low, high)

// The record's sign moves to the panel, as in byteDotsAVX2.
#define MULTIPLY_SIGNED(i, record, low, high) \
	VPBROADCASTD (record)(AX*1), Y12; \
	VPSIGNB      Y12, Y8, Y10; \
	VPSIGNB      Y12, Y9, Y11; \
	VPABSB       Y12, Y12; \
	VPMADDUBSW   Y10, Y12, Y10; \
	VPMADDUBSW   Y11, Y12, Y11; \
	ADD_PAIRS(low, high)

// func stripDotsAVX2(dst *int32, columns *byte, width int, records []*byte)
TEXT ·stripDotsAVX2(SB), NOSPLIT, $0-48
	STRIP(START_SIGNED, MULTIPLY_SIGNED)

#define START_NARROW(i, record, low, high) \
	MOVQ         (8*i)(SI), record; \
	IMUL3L       $-const_narrowPeak, (4*i)(R14), AX; \
	VMOVD        AX, X12; \
	VPBROADCASTD X12, low; \
	VMOVDQA      low, high

#define MULTIPLY_NARROW(i, record, low, high) \
	VPBROADCASTD (record)(AX*1), Y12; \
	VPMADDUBSW   Y12, Y8, Y10; \
	VPMADDUBSW   Y12, Y9, Y11; \
	ADD_PAIRS(low, high)

// func narrowStripDotsAVX2(dst *int32, columns *byte, width int, records []*byte, sums *int32)
TEXT ·narrowStripDotsAVX2(SB), NOSPLIT, $0-56
	MOVQ sums+48(FP), R14
	STRIP(START_NARROW, MULTIPLY_NARROW)

#define NEXT_SIFT \
	ADDQ $256, SI; \
	INCQ DX; \
	CMPQ DX, CX; \
	JB   record; \
	VZEROUPPER; \
	RET

#define SIFT_Z(i) \
	VCVTDQ2PS (64*i)(SI), Z0; \
	VMULPS    (Sieve_Scales+64*i)(BX), Z0, Z0; \
	VMULPS    Z1, Z0, Z0; \
	VADDPS    Z2, Z0, Z0; \
	VCMPPS    NOT_LESS, (Sieve_Floors+64*i)(BX), Z0, K1; \
	KMOVW     K1, (2*i)(DI)(DX*8)

// func siftAVX512(dst *uint64, products []Products, s *Sieve, scales, biases *float32)
TEXT ·siftAVX512(SB), NOSPLIT, $0-56
	START_SIFT

record:
	VBROADCASTSS (R8)(DX*4), Z1
	VBROADCASTSS (R9)(DX*4), Z2
	SIFT_Z(0)
	SIFT_Z(1)
	SIFT_Z(2)
	SIFT_Z(3)
	NEXT_SIFT

#define SIFT_Y(i) \
	VCVTDQ2PS (32*i)(SI), Y0; \
	VMULPS    (Sieve_Scales+32*i)(BX), Y0, Y0; \
	VMULPS    Y1, Y0, Y0; \
	VADDPS    Y2, Y0, Y0; \
	VCMPPS    NOT_LESS, (Sieve_Floors+32*i)(BX), Y0, Y0; \
	VMOVMSKPS Y0, AX; \
	MOVB      AX, i(DI)(DX*8)

// func siftAVX2(dst *uint64, products []Products, s *Sieve, scales, biases *float32)
TEXT ·siftAVX2(SB), NOSPLIT, $0-56
	START_SIFT

record:
	VBROADCASTSS (R8)(DX*4), Y1
	VBROADCASTSS (R9)(DX*4), Y2
	SIFT_Y(0)
	SIFT_Y(1)
	SIFT_Y(2)
	SIFT_Y(3)
	SIFT_Y(4)
	SIFT_Y(5)
	SIFT_Y(6)
	SIFT_Y(7)
	NEXT_SIFT

// STORE_BOTH is STORE_FOUR for the dots in Y0, and for the squares in Y4, which go to R14.
#define STORE_BOTH \
	STORE_FOUR; \
	VEXTRACTI128 $1, Y4, X1; \
	VPADDD       X1, X4, X4; \
	VMOVD        X4, (R14)(AX*4); \
	VPEXTRD      $1, X4, (R14)(BX*4); \
	VPEXTRD      $2, X4, (R14)(DX*4); \
	VPEXTRD      $3, X4, (R14)(R12*4)

#define BOTH_Z(dots, squares) \
	VPABSB   Z9, Z10; \
	VPXORD   Z12, Z9, Z9; \
	VPDPBUSD Z8, Z9, dots; \
	VPDPBUSD Z10, Z10, squares

#define WHOLE_Z(record, dots, squares) VMOVDQU32 (record)(R13*1), Z9; BOTH_Z(dots, squares)
#define LAST_Z(record, dots, squares) VMOVDQU8.Z (record)(R13*1), K2, Z9; BOTH_Z(dots, squares)
#define FOUR_BOTH_Z(OP) OP(AX, Z0, Z4); OP(BX, Z1, Z5); OP(DX, Z2, Z6); OP(R12, Z3, Z7)

// As in byteDotsAVX512, records are raised by 128 and the dots start at -128*q. K2 masks the last 1 to 64 values.
//
// func byteSquaresAVX512(dst []int32, q []int8, records []*byte, f fetch, squares []int32)
TEXT ·byteSquaresAVX512(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ     squares_base+96(FP), R14
	SPLAT_Z($0x80808080, Z12)
	MOVQ     CX, DX
	NEGQ     CX
	MOVQ     $-1, AX
	SHRQ     CX, AX
	KMOVQ    AX, K2
	LEAQ     -1(DX), CX
	ANDQ     $-64, CX
	VPXORD   Z13, Z13, Z13
	VPXORD   Z0, Z0, Z0
	MOVQ     CX, R13
	KMOVQ    K2, K1

sum:
	VMOVDQU8.Z (SI)(R13*1), K1, Z8
	VPDPBUSD   Z8, Z12, Z0
	KXNORQ     K1, K1, K1
	SUBQ       $64, R13
	JGE        sum
	VPSUBD     Z0, Z13, Z13

four:
	NEXT_FOUR
	VMOVDQA32 Z13, Z0
	VMOVDQA32 Z13, Z1
	VMOVDQA32 Z13, Z2
	VMOVDQA32 Z13, Z3
	CLEAR4(X4, X5, X6, X7)
	JMP       test

loop:
	VMOVDQU32 (SI)(R13*1), Z8
	FOUR_BOTH_Z(WHOLE_Z)
	ADDQ      $64, R13

test:
	CMPQ          R13, CX
	JLT           loop
	VMOVDQU8.Z    (SI)(R13*1), K2, Z8
	FOUR_BOTH_Z(LAST_Z)
	MERGE_FOUR(Z0, Z1, Z2, Z3, Z8)
	MERGE_FOUR(Z4, Z5, Z6, Z7, Z8)
	VEXTRACTI64X4 $1, Z0, Y1
	VPADDD        Y1, Y0, Y0
	VEXTRACTI64X4 $1, Z4, Y1
	VPADDD        Y1, Y4, Y4
	STORE_BOTH
	JMP           four

done:
	VZEROUPPER
	RET

// The record's sign moves to q, and its magnitudes serve both products.
#define BOTH_Y(dots, squares) \
	VPSIGNB    Y9, Y8, Y10; \
	VPABSB     Y9, Y9; \
	VPMADDUBSW Y10, Y9, Y10; \
	VPMADDUBSW Y9, Y9, Y11; \
	ADD_PAIRS(dots, squares)

#define WHOLE_Y(record, dots, squares) VMOVDQU (record)(R13*1), Y9; BOTH_Y(dots, squares)
#define LAST_Y(record, dots, squares) VMOVDQU (record)(R13*1), X9; BOTH_Y(dots, squares)
#define FOUR_BOTH_Y(OP) OP(AX, Y0, Y4); OP(BX, Y1, Y5); OP(DX, Y2, Y6); OP(R12, Y3, Y7)

// func byteSquaresAVX2(dst []int32, q []int8, records []*byte, f fetch, squares []int32)
TEXT ·byteSquaresAVX2(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ squares_base+96(FP), R14
	SUBQ $16, CX
	SPLAT_Y($0x00010001, ONE_WORDS, X0)

four:
	NEXT_FOUR
	CLEAR4(X0, X1, X2, X3)
	CLEAR4(X4, X5, X6, X7)
	JMP test

loop:
	VMOVDQU (SI)(R13*1), Y8
	FOUR_BOTH_Y(WHOLE_Y)
	ADDQ    $32, R13

test:
	CMPQ    R13, CX
	JLT     loop
	JGT     finish
	VMOVDQU (SI)(R13*1), X8
	FOUR_BOTH_Y(LAST_Y)

finish:
	MERGE_FOUR(Y0, Y1, Y2, Y3, Y8)
	MERGE_FOUR(Y4, Y5, Y6, Y7, Y8)
	STORE_BOTH
	JMP four

done:
	VZEROUPPER
	RET

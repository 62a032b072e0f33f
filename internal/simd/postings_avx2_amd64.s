//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// SPLAT fills y with the value in a register. x is its lower half.
#define SPLAT(r, x, y) \
	VMOVD        r, x; \
	VPBROADCASTD x, y

// UNPACKER prepares UNPACK for the width in DX. It leaves 1 in each lane of Y13.
#define UNPACKER \
	SPLAT(DX, X14, Y14); \
	VPMULLD  ·laneNumbers(SB), Y14, Y11; \
	VPSRLD   $5, Y11, Y10; \
	VPCMPEQD Y13, Y13, Y13; \
	VPSRLD   $27, Y13, Y12; \
	VPSLLVD  Y14, Y13, Y14; \
	VPSRLD   $31, Y13, Y13; \
	VPAND    Y12, Y11, Y11; \
	VPADDD   Y13, Y12, Y12; \
	VPSUBD   Y11, Y12, Y12

// UNPACK puts the next 8 values at SI in Y0, each with 1 added. Y10 has the word in which each starts, Y11 and Y12
// the shifts for that word and the next, and Y14 the bits above the width.
#define UNPACK \
	VPERMD  (SI), Y10, Y0; \
	VPERMD  4(SI), Y10, Y1; \
	VPSRLVD Y11, Y0, Y0; \
	VPSLLVD Y12, Y1, Y1; \
	VPOR    Y1, Y0, Y0; \
	VPANDN  Y0, Y14, Y0; \
	VPADDD  Y13, Y0, Y0; \
	ADDQ    DX, SI

// func unpackSumsAVX2(dst *Integers, packed *byte, width uint, n int, base uint32)
TEXT ·unpackSumsAVX2(SB), NOSPLIT, $0-36
	MOVQ         dst+0(FP), DI
	MOVQ         packed+8(FP), SI
	MOVQ         width+16(FP), DX
	MOVQ         n+24(FP), CX
	MOVL         base+32(FP), AX
	SPLAT(AX, X2, Y2)
	UNPACKER
	VPBROADCASTD ·laneNumbers+28(SB), Y4

loop:
	UNPACK
	VPSLLDQ    $4, Y0, Y1
	VPADDD     Y1, Y0, Y0
	VPSLLDQ    $8, Y0, Y1
	VPADDD     Y1, Y0, Y0
	VPSHUFD    $0xFF, Y0, Y1
	VPERM2I128 $0x08, Y1, Y1, Y1
	VPADDD     Y1, Y0, Y0
	VPADDD     Y2, Y0, Y0
	VPERMD     Y0, Y4, Y2
	VMOVDQU    Y0, (DI)
	ADDQ       $32, DI
	SUBQ       $8, CX
	JG         loop
	VZEROUPPER
	RET

// func expandBitsAVX2(dst *Integers, bitmap []byte, base uint32)
TEXT ·expandBitsAVX2(SB), NOSPLIT, $0-36
	MOVQ         dst+0(FP), DI
	MOVQ         bitmap_base+8(FP), SI
	MOVQ         bitmap_len+16(FP), CX
	MOVL         base+32(FP), AX
	SPLAT(AX, X0, Y0)
	VPBROADCASTD ·laneNumbers+32(SB), Y1
	LEAQ         ·packOrder(SB), R9

loop:
	MOVBLZX   (SI), AX
	VPMOVZXBD (R9)(AX*8), Y2
	VPADDD    Y0, Y2, Y2
	VMOVDQU   Y2, (DI)
	POPCNTL   AX, AX
	LEAQ      (DI)(AX*4), DI
	VPADDD    Y1, Y0, Y0
	INCQ      SI
	DECQ      CX
	JG        loop
	VZEROUPPER
	RET

// func scoreBlockAVX2(f *BM25, dst *Scores, rows *Integers, packed *byte, width uint, n int, lengths []uint16)
TEXT ·scoreBlockAVX2(SB), NOSPLIT, $0-72
	MOVQ         f+0(FP), AX
	MOVQ         dst+8(FP), DI
	MOVQ         rows+16(FP), BX
	MOVQ         packed+24(FP), SI
	MOVQ         width+32(FP), DX
	MOVQ         n+40(FP), CX
	MOVQ         lengths_base+48(FP), R8
	MOVQ         lengths_len+56(FP), R9
	VBROADCASTSS BM25_Weight(AX), Y5
	VBROADCASTSS BM25_Base(AX), Y6
	VBROADCASTSS BM25_PerWord(AX), Y7
	SUBQ         $2, R9
	SPLAT(R9, X8, Y8) // the last row, since the lanes past n hold anything
	VPXOR        Y9, Y9, Y9
	UNPACKER

loop:
	VPMINUD    (BX), Y8, Y2
	VPCMPEQD   Y4, Y4, Y4
	VPXOR      Y3, Y3, Y3
	VPGATHERDD Y4, (R8)(Y2*2), Y3
	UNPACK
	VPBLENDW   $0xAA, Y9, Y3, Y3
	VCVTDQ2PS  Y3, Y3
	VCVTDQ2PS  Y0, Y0
	VMULPS     Y7, Y3, Y3
	VADDPS     Y6, Y3, Y3
	VADDPS     Y0, Y3, Y3
	VMULPS     Y5, Y0, Y0
	VDIVPS     Y3, Y0, Y0
	VMOVUPS    Y0, (DI)
	ADDQ       $32, BX
	ADDQ       $32, DI
	SUBQ       $8, CX
	JG         loop
	VZEROUPPER
	RET

// func multiplyAVX2(dst *Scores, values *byte, n int, weight float32)
TEXT ·multiplyAVX2(SB), NOSPLIT, $0-28
	MOVQ         dst+0(FP), DI
	MOVQ         values+8(FP), SI
	MOVQ         n+16(FP), CX
	VBROADCASTSS weight+24(FP), Y2
	VPXOR        Y3, Y3, Y3

loop:
	// The term's next block follows this one. With many terms open, the processor doesn't see that by itself.
	PREFETCHT0 (4*const_PostingBlock)(SI)
	PREFETCHT0 (8*const_PostingBlock)(SI)

	VMULPS  (SI), Y2, Y0
	VMULPS  32(SI), Y2, Y1
	VADDPS  Y3, Y0, Y0
	VADDPS  Y3, Y1, Y1
	VMOVUPS Y0, (DI)
	VMOVUPS Y1, 32(DI)
	ADDQ    $64, SI
	ADDQ    $64, DI
	SUBQ    $16, CX
	JG      loop
	VZEROUPPER
	RET

// KEEP appends the lanes of the rows in Y0 and the scores in Y1 that AX has. R8 counts them.
#define KEEP \
	VPMOVZXBD (R9)(AX*8), Y3; \
	VPERMD    Y0, Y3, Y2; \
	VPERMD    Y1, Y3, Y3; \
	VMOVDQU   Y2, (DI)(R8*4); \
	VMOVDQU   Y3, (DX)(R8*4); \
	POPCNTL   AX, AX; \
	ADDQ      AX, R8

// func keepAtLeastAVX2(keptRows *uint32, keptScores *float32, rows *uint32, scores []float32, least float32) int
TEXT ·keepAtLeastAVX2(SB), NOSPLIT, $0-64
	MOVQ         keptRows+0(FP), DI
	MOVQ         keptScores+8(FP), DX
	MOVQ         rows+16(FP), BX
	MOVQ         scores_base+24(FP), SI
	MOVQ         scores_len+32(FP), CX
	VBROADCASTSS least+48(FP), Y4
	LEAQ         ·packOrder(SB), R9
	XORQ         R8, R8

loop:
	SPLAT(CX, X6, Y6)
	VPCMPGTD  ·laneNumbers(SB), Y6, Y6
	VMOVDQU   (BX), Y0
	VMOVUPS   (SI), Y1
	VCMPPS    $0x1D, Y4, Y1, Y2
	VPAND     Y6, Y2, Y2
	VMOVMSKPS Y2, AX
	KEEP
	ADDQ      $32, BX
	ADDQ      $32, SI
	SUBQ      $8, CX
	JG        loop
	MOVQ      R8, ret+56(FP)
	VZEROUPPER
	RET

// func drainAVX2(w *Window, rows *uint32, scores *float32, base uint32, least float32) int
TEXT ·drainAVX2(SB), NOSPLIT, $0-40
	MOVQ         w+0(FP), SI
	MOVQ         rows+8(FP), DI
	MOVQ         scores+16(FP), DX
	MOVL         base+24(FP), AX
	SPLAT(AX, X0, Y0)
	VPADDD       ·laneNumbers(SB), Y0, Y0
	VBROADCASTSS least+28(FP), Y4
	MOVL         $const_Untouched, AX
	SPLAT(AX, X5, Y5)
	VPBROADCASTD ·laneNumbers+32(SB), Y6
	LEAQ         (4*const_WindowRows)(SI), CX
	LEAQ         ·packOrder(SB), R9
	XORQ         R8, R8

loop:
	VMOVUPS   (SI), Y1
	VMOVUPS   Y5, (SI)
	VPCMPEQD  Y5, Y1, Y3
	VCMPPS    $0x1D, Y4, Y1, Y2
	VPANDN    Y2, Y3, Y2
	VMOVMSKPS Y2, AX
	TESTL     AX, AX
	JZ        next
	KEEP

next:
	VPADDD Y6, Y0, Y0
	ADDQ   $32, SI
	CMPQ   SI, CX
	JB     loop
	MOVQ   R8, ret+32(FP)
	VZEROUPPER
	RET

//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"

#define COMPARE \
	VMOVUPS   (SI)(R8*4), Y4; \
	VCMPPS    GREATER, Y5, Y4, Y3; \
	VMOVMSKPS Y3, AX

// EACH_8 runs BODY on each 8 of the CX scores at SI, with their position in R8, the scores in Y4,
// and those that are above Y5 in both Y3 and AX. The last 8 overlap the ones before, and there
// AX has only the new scores, moved down to match R8.
#define EACH_8(BODY) \
	XORL R8, R8; \
	LEAQ -8(CX), R9; \
loop: \
	COMPARE; \
	BODY; \
	ADDQ $8, R8; \
	CMPQ R8, R9; \
	JLE  loop; \
	NEGQ CX; \
	ANDL $7, CX; \
	JZ   done; \
	MOVQ R9, R8; \
	COMPARE; \
	SHRL CX, AX; \
	ADDQ CX, R8; \
	BODY; \
done:

#define COUNT \
	POPCNTL AX, AX; \
	ADDQ    AX, BX

#define RANGE \
	VBLENDVPS Y3, Y4, Y6, Y2; \
	VMINPS    Y2, Y0, Y0; \
	VMAXPS    Y4, Y1, Y1; \
	COUNT

// func rangeAVX2(scores []float32, floor float32) (least, greatest float32, count int)
TEXT ·rangeAVX2(SB), NOSPLIT, $0-48
	MOVQ         scores_base+0(FP), SI
	MOVQ         scores_len+8(FP), CX
	VBROADCASTSS floor+24(FP), Y5
	SPLAT_Y($0x7f800000, Y6, X6)
	SPLAT_Y($0xff800000, Y7, X7)
	VMOVAPS      Y6, Y0
	VMOVAPS      Y7, Y1
	XORL         BX, BX
	EACH_8(RANGE)
	REDUCE8(VMINPS, Y0, X0)
	REDUCE8(VMAXPS, Y1, X1)

	// The greatest of all scores is the answer, unless it fails too.
	VCMPPS    GREATER, X5, X1, X3
	VBLENDVPS X3, X1, X7, X1
	VMOVSS    X0, least+32(FP)
	VMOVSS    X1, greatest+36(FP)
	MOVQ      BX, count+40(FP)
	VZEROUPPER
	RET

// func countAboveAVX2(scores []float32, floor float32) int
TEXT ·countAboveAVX2(SB), NOSPLIT, $0-40
	MOVQ         scores_base+0(FP), SI
	MOVQ         scores_len+8(FP), CX
	VBROADCASTSS floor+24(FP), Y5
	XORL         BX, BX
	EACH_8(COUNT)
	MOVQ         BX, ret+32(FP)
	VZEROUPPER
	RET

#define ABOVE \
	CMPQ         BX, DX; \
	JGT          done; \
	VMOVD        R8, X0; \
	VPBROADCASTD X0, Y0; \
	VPMOVZXBD    (R10)(AX*8), Y1; \
	VPADDD       Y0, Y1, Y1; \
	VMOVDQU      Y1, (DI)(BX*4); \
	COUNT

// func aboveAVX2(dst []uint32, scores []float32, floor float32) int
TEXT ·aboveAVX2(SB), NOSPLIT, $0-64
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), DX
	SUBQ         $16, DX
	MOVQ         scores_base+24(FP), SI
	MOVQ         scores_len+32(FP), CX
	VBROADCASTSS floor+48(FP), Y5
	LEAQ         ·packOrder(SB), R10
	XORL         BX, BX
	EACH_8(ABOVE)
	MOVQ         BX, ret+56(FP)
	VZEROUPPER
	RET

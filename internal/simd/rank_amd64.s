//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"

#define LESS $0x11
#define EQUAL $0x00

// func ranksAVX512(dst []uint32, scores []float32)
TEXT ·ranksAVX512(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ scores_base+24(FP), SI
	MOVQ scores_len+32(FP), R8
	SPLAT_Z($1, Z4)
	XORL BX, BX

sixteen:
	MOVQ      R8, CX
	SUBQ      BX, CX
	MOVL      $16, DX
	CMPQ      CX, DX
	CMOVQGT   DX, CX
	LOW_MASK(K2)
	VMOVUPS.Z (SI)(BX*4), K2, Z1
	VPXOR     X0, X0, X0
	XORL      DX, DX

rival:
	VCMPPS.BCST LESS, (SI)(DX*4), Z1, K1
	VPADDD      Z4, Z0, K1, Z0
	INCQ        DX
	CMPQ        DX, R8
	JLT         rival
	VMOVDQU32   Z0, (DI)(BX*4)
	ADDQ        $16, BX
	CMPQ        BX, R8
	JLT         sixteen
	VZEROUPPER
	RET

// EACH_8 runs the code between its two halves with BX at each 8 of the R8 values. The last 8 overlap the ones before.
#define START_EACH_8 \
	LEAQ -8(R8), R9; \
	XORL BX, BX; \
eight:

#define END_EACH_8 \
	CMPQ    BX, R9; \
	JEQ     done; \
	ADDQ    $8, BX; \
	CMPQ    BX, R9; \
	CMOVQGT R9, BX; \
	JMP     eight; \
done: \
	VZEROUPPER; \
	RET

// func ranksAVX2(dst []uint32, scores []float32)
TEXT ·ranksAVX2(SB), NOSPLIT, $0-48
	MOVQ    dst_base+0(FP), DI
	MOVQ    scores_base+24(FP), SI
	MOVQ    scores_len+32(FP), R8
	START_EACH_8
	VMOVUPS (SI)(BX*4), Y1
	VPXOR   X0, X0, X0
	XORL    DX, DX

rival:
	VBROADCASTSS (SI)(DX*4), Y2
	VCMPPS       GREATER, Y1, Y2, Y2
	VPSUBD       Y2, Y0, Y0
	INCQ         DX
	CMPQ         DX, R8
	JLT          rival
	VMOVDQU      Y0, (DI)(BX*4)
	END_EACH_8

// func excessAVX2(dst, values, weights []float32, level float32)
TEXT ·excessAVX2(SB), NOSPLIT, $0-76
	MOVQ         dst_base+0(FP), DI
	MOVQ         values_base+24(FP), SI
	MOVQ         values_len+32(FP), R8
	MOVQ         weights_base+48(FP), DX
	VBROADCASTSS level+72(FP), Y4
	SPLAT_Y($0xff7fffff, Y5, X5)
	SPLAT_Y($0xff800000, Y6, X6)
	START_EACH_8
	VMOVUPS      (SI)(BX*4), Y0
	VCMPPS       EQUAL, Y6, Y0, Y1
	VSUBPS       Y4, Y0, Y0
	VMULPS       (DX)(BX*4), Y0, Y0
	VMAXPS       Y5, Y0, Y0         // which gives Y5 for a NaN
	VBLENDVPS    Y1, Y6, Y0, Y0
	VMOVUPS      Y0, (DI)(BX*4)
	END_EACH_8

//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"

#define LESS $0x11

// EACH_16 runs BODY on each 16 of the CX scores at SI, with the scores in Z4 and those that are
// above Z5 in K1.
#define EACH_16(BODY) \
	JMP       test; \
loop: \
	VMOVUPS   (SI), Z4; \
	VCMPPS    GREATER, Z5, Z4, K1; \
	BODY; \
	ADDQ      $64, SI; \
	SUBQ      $16, CX; \
test: \
	CMPQ      CX, $16; \
	JGE       loop; \
	TESTQ     CX, CX; \
	JZ        done; \
	LOW_MASK(K2); \
	VMOVUPS.Z (SI), K2, Z4; \
	VCMPPS    GREATER, Z5, Z4, K2, K1; \
	BODY; \
done:

#define COUNT \
	KMOVW   K1, AX; \
	POPCNTL AX, AX; \
	ADDQ    AX, BX

#define RANGE \
	VMINPS Z4, Z0, K1, Z0; \
	VMAXPS Z4, Z1, K1, Z1; \
	COUNT

// func rangeAVX512(scores []float32, floor float32) (least, greatest float32, count int)
TEXT ·rangeAVX512(SB), NOSPLIT, $0-48
	MOVQ         scores_base+0(FP), SI
	MOVQ         scores_len+8(FP), CX
	VBROADCASTSS floor+24(FP), Z5
	SPLAT_Z($0x7f800000, Z0)
	SPLAT_Z($0xff800000, Z1)
	VMOVAPS      Z0, Z2
	VMOVAPS      Z1, Z3
	XORL         BX, BX
	JMP          twoTest

two:
	VMOVUPS  (SI), Z4
	VMOVUPS  64(SI), Z6
	VCMPPS   GREATER, Z5, Z4, K1
	VCMPPS   GREATER, Z5, Z6, K2
	VMINPS   Z6, Z2, K2, Z2
	VMAXPS   Z6, Z3, K2, Z3
	RANGE
	KMOVW    K2, AX
	POPCNTL  AX, AX
	ADDQ     AX, BX
	ADDQ     $128, SI
	SUBQ     $32, CX

twoTest:
	CMPQ         CX, $32
	JGE          two
	VMINPS       Z2, Z0, Z0
	VMAXPS       Z3, Z1, Z1
	EACH_16(RANGE)
	REDUCE16(VMINPS, Z0, Y0, X0)
	REDUCE16(VMAXPS, Z1, Y1, X1)
	VMOVSS       X0, least+32(FP)
	VMOVSS       X1, greatest+36(FP)
	MOVQ         BX, count+40(FP)
	VZEROUPPER
	RET

// func countAboveAVX512(scores []float32, floor float32) int
TEXT ·countAboveAVX512(SB), NOSPLIT, $0-40
	MOVQ         scores_base+0(FP), SI
	MOVQ         scores_len+8(FP), CX
	VBROADCASTSS floor+24(FP), Z5
	XORL         BX, BX
	JMP          fourTest

four:
	VCMPPS   LESS, (SI), Z5, K1
	VCMPPS   LESS, 64(SI), Z5, K2
	VCMPPS   LESS, 128(SI), Z5, K3
	VCMPPS   LESS, 192(SI), Z5, K4
	KUNPCKWD K1, K2, K1
	KUNPCKWD K3, K4, K3
	KUNPCKDQ K1, K3, K1
	KMOVQ    K1, AX
	POPCNTQ  AX, AX
	ADDQ     AX, BX
	ADDQ     $256, SI
	SUBQ     $64, CX

fourTest:
	CMPQ CX, $64
	JGE  four
	EACH_16(COUNT)
	MOVQ         BX, ret+32(FP)
	VZEROUPPER
	RET

#define ABOVE \
	CMPQ        BX, DX; \
	JGT         done; \
	VMOVDQA32   Z0, Z2; \
	VPCOMPRESSD Z2, K1, Z2; \
	VMOVDQU32   Z2, (DI)(BX*4); \
	VPADDD      Z1, Z0, Z0; \
	COUNT

// func aboveAVX512(dst []uint32, scores []float32, floor float32) int
TEXT ·aboveAVX512(SB), NOSPLIT, $0-64
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), DX
	SUBQ         $16, DX
	MOVQ         scores_base+24(FP), SI
	MOVQ         scores_len+32(FP), CX
	VBROADCASTSS floor+48(FP), Z5
	VMOVDQU32    ·laneNumbers(SB), Z0
	SPLAT_Z($16, Z1)
	XORL         BX, BX
	EACH_16(ABOVE)
	MOVQ         BX, ret+56(FP)
	VZEROUPPER
	RET

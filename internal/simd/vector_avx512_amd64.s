//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"

// func peakAVX512(v []float32) float32
TEXT ·peakAVX512(SB), NOSPLIT, $0-28
	MOVQ  v_base+0(FP), SI
	MOVQ  v_len+8(FP), CX
	SPLAT_Z($0x7fffffff, Z2)
	VPXOR X0, X0, X0
	JMP   test

loop:
	VPANDD  (SI), Z2, Z1
	VPMAXUD Z1, Z0, Z0
	ADDQ    $64, SI
	SUBQ    $16, CX

test:
	CMPQ     CX, $16
	JGE      loop
	LOW_MASK(K1)
	VPANDD.Z (SI), Z2, K1, Z1
	VPMAXUD  Z1, Z0, Z0
	REDUCE16(VPMAXUD, Z0, Y0, X0)
	VMOVSS   X0, ret+24(FP)
	VZEROUPPER
	RET

#define DOT(at, sums) \
	VMOVUPS (4*at)(SI)(AX*4), Z2; \
	VMULPS  (4*at)(DI)(AX*4), Z2, Z2; \
	VADDPS  Z2, sums, sums

// func dotAVX512(a, b []float32) float32
TEXT ·dotAVX512(SB), NOSPLIT, $0-52
	MOVQ   a_base+0(FP), SI
	MOVQ   a_len+8(FP), CX
	MOVQ   b_base+24(FP), DI
	SUM_Z(NO_AHEAD, DOT)
	VMOVSS X0, ret+48(FP)
	VZEROUPPER
	RET

// func affineAVX512(dst, src []float32, mul float32, sub []float32)
TEXT ·affineAVX512(SB), NOSPLIT, $0-80
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         src_base+24(FP), SI
	VBROADCASTSS mul+48(FP), Z1
	MOVQ         sub_base+56(FP), BX
	XORL         AX, AX
	JMP          test

loop:
	VMULPS  (SI)(AX*4), Z1, Z0
	VSUBPS  (BX)(AX*4), Z0, Z0
	VMOVUPS Z0, (DI)(AX*4)
	ADDQ    $16, AX

test:
	CMPQ AX, CX
	JLT  loop
	VZEROUPPER
	RET

// func quantiseAVX512(dst []int8, v []float32, mul float32) (sum, squares int32)
TEXT ·quantiseAVX512(SB), NOSPLIT, $0-64
	MOVQ         dst_base+0(FP), DI
	MOVQ         v_base+24(FP), SI
	MOVQ         v_len+32(FP), CX
	VBROADCASTSS mul+48(FP), Z4
	VPXOR        X0, X0, X0
	VPXOR        X1, X1, X1
	XORL         AX, AX
	JMP          test

loop:
	VMULPS    (SI)(AX*4), Z4, Z2
	VCVTPS2DQ Z2, Z2
	VPMOVDB   Z2, X3
	VMOVDQU   X3, (DI)(AX*1)
	VPADDD    Z2, Z0, Z0
	VPMULLD   Z2, Z2, Z2
	VPADDD    Z2, Z1, Z1
	ADDQ      $16, AX

test:
	CMPQ   AX, CX
	JLT    loop
	REDUCE16(VPADDD, Z0, Y0, X0)
	REDUCE16(VPADDD, Z1, Y1, X1)
	VMOVSS X0, sum+56(FP)
	VMOVSS X1, squares+60(FP)
	VZEROUPPER
	RET

#define BITS(at, sums) \
	VMOVUPS (4*at)(SI)(AX*4), Z2; \
	VCMPPS  GREATER, Z3, Z2, K1; \
	VADDPS  Z2, sums, K1, sums; \
	KMOVW   K1, (DI); \
	ADDQ    $2, DI

// func bitsAVX512(dst []byte, v []float32, cut float32) float32
TEXT ·bitsAVX512(SB), NOSPLIT, $0-60
	MOVQ         dst_base+0(FP), DI
	MOVQ         v_base+24(FP), SI
	MOVQ         v_len+32(FP), CX
	VBROADCASTSS cut+48(FP), Z3
	SUM_Z(NO_AHEAD, BITS)
	VMOVSS       X0, ret+56(FP)
	VZEROUPPER
	RET

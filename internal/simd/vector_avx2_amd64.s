//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"

// func peakAVX2(v []float32) float32
TEXT ·peakAVX2(SB), NOSPLIT, $0-28
	MOVQ  v_base+0(FP), SI
	MOVQ  v_len+8(FP), CX
	SPLAT_Y($0x7fffffff, Y2, X2)
	LEAQ  -32(SI)(CX*4), DX
	VPAND (DX), Y2, Y0

loop:
	VPAND   (SI), Y2, Y1
	VPMAXUD Y1, Y0, Y0
	ADDQ    $32, SI
	CMPQ    SI, DX
	JCS     loop
	REDUCE8(VPMAXUD, Y0, X0)
	VMOVSS  X0, ret+24(FP)
	VZEROUPPER
	RET

#define DOT(at, sums) \
	VMOVUPS (4*at)(SI)(AX*4), Y4; \
	VMULPS  (4*at)(DI)(AX*4), Y4, Y4; \
	VADDPS  Y4, sums, sums

// func dotAVX2(a, b []float32) float32
TEXT ·dotAVX2(SB), NOSPLIT, $0-52
	MOVQ   a_base+0(FP), SI
	MOVQ   a_len+8(FP), CX
	MOVQ   b_base+24(FP), DI
	SUM_Y(NO_AHEAD, DOT)
	VMOVSS X0, ret+48(FP)
	VZEROUPPER
	RET

#define AFFINE(at) \
	VMULPS  at(SI)(AX*4), Y1, Y0; \
	VSUBPS  at(BX)(AX*4), Y0, Y0; \
	VMOVUPS Y0, at(DI)(AX*4)

// func affineAVX2(dst, src []float32, mul float32, sub []float32)
TEXT ·affineAVX2(SB), NOSPLIT, $0-80
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         src_base+24(FP), SI
	VBROADCASTSS mul+48(FP), Y1
	MOVQ         sub_base+56(FP), BX
	XORL         AX, AX
	JMP          test

loop:
	AFFINE(0)
	AFFINE(32)
	ADDQ $16, AX

test:
	CMPQ AX, CX
	JLT  loop
	VZEROUPPER
	RET

// PERMUTE loads four values one by one. On Zen 4 that takes half the time of a 512-bit gather,
// so the AVX-512 set uses it too.
#define PERMUTE(at) \
	MOVQ      at(DX)(AX*4), R8; \
	MOVQ      (at+8)(DX)(AX*4), R10; \
	MOVL      R8, R9; \
	MOVL      R10, R11; \
	SHRQ      $32, R8; \
	SHRQ      $32, R10; \
	VMOVSS    (SI)(R9*4), X0; \
	VINSERTPS $0x10, (SI)(R8*4), X0, X0; \
	VINSERTPS $0x20, (SI)(R11*4), X0, X0; \
	VINSERTPS $0x30, (SI)(R10*4), X0, X0; \
	VMULPS    at(BX)(AX*4), X0, X0; \
	VMOVUPS   X0, at(DI)(AX*4)

// func permuteAVX2(dst, src []float32, from []int32, mul []float32)
TEXT ·permuteAVX2(SB), NOSPLIT, $0-96
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	MOVQ from_base+48(FP), DX
	MOVQ mul_base+72(FP), BX
	XORL AX, AX
	JMP  test

loop:
	PERMUTE(0)
	PERMUTE(16)
	ADDQ $8, AX

test:
	CMPQ AX, CX
	JLT  loop
	RET

// func quantiseAVX2(dst []int8, v []float32, mul float32) (sum, squares int32)
TEXT ·quantiseAVX2(SB), NOSPLIT, $0-64
	MOVQ         dst_base+0(FP), DI
	MOVQ         v_base+24(FP), SI
	MOVQ         v_len+32(FP), CX
	VBROADCASTSS mul+48(FP), Y4
	CLEAR2(X0, X1)
	XORL         AX, AX
	JMP          test

loop:
	VMULPS       (SI)(AX*4), Y4, Y2
	VMULPS       32(SI)(AX*4), Y4, Y3
	VCVTPS2DQ    Y2, Y2
	VCVTPS2DQ    Y3, Y3
	VPADDD       Y2, Y0, Y0
	VPADDD       Y3, Y0, Y0
	VPACKSSDW    Y3, Y2, Y2
	VPMADDWD     Y2, Y2, Y3
	VPADDD       Y3, Y1, Y1
	VEXTRACTI128 $1, Y2, X3
	VPACKSSWB    X3, X2, X2
	VPSHUFD      $0xd8, X2, X2
	VMOVDQU      X2, (DI)(AX*1)
	ADDQ         $16, AX

test:
	CMPQ   AX, CX
	JLT    loop
	REDUCE8(VPADDD, Y0, X0)
	REDUCE8(VPADDD, Y1, X1)
	VMOVSS X0, sum+56(FP)
	VMOVSS X1, squares+60(FP)
	VZEROUPPER
	RET

// A sum is never -0, so adding the +0 of a value that is left out changes nothing.
#define BITS(at, sums) \
	VMOVUPS   (4*at)(SI)(AX*4), Y4; \
	VCMPPS    GREATER, Y6, Y4, Y5; \
	VANDPS    Y5, Y4, Y4; \
	VADDPS    Y4, sums, sums; \
	VMOVMSKPS Y5, BX; \
	MOVB      BX, (DI); \
	INCQ      DI

// func bitsAVX2(dst []byte, v []float32, cut float32) float32
TEXT ·bitsAVX2(SB), NOSPLIT, $0-60
	MOVQ         dst_base+0(FP), DI
	MOVQ         v_base+24(FP), SI
	MOVQ         v_len+32(FP), CX
	VBROADCASTSS cut+48(FP), Y6
	SUM_Y(NO_AHEAD, BITS)
	VMOVSS       X0, ret+56(FP)
	VZEROUPPER
	RET

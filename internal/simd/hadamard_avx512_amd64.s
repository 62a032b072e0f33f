//go:build !purego

#include "textflag.h"
#include "hadamard_amd64.h"

#define WIDTH 64
#define A Z0
#define B Z1
#define C Z2
#define D Z3
#define E Z4
#define F Z5
#define G Z6
#define H Z7
#define T Z8

#define WITHIN(v) \
	STRIDES_1_2(Z10, Z11, v, T); \
	VSHUFF32X4 $0xb1, v, v, T; \
	STRIDE(Z12, v, T); \
	VSHUFF32X4 $0x4e, v, v, T; \
	STRIDE(Z13, v, T)

// func hadamardAVX512(v []float32)
TEXT ·hadamardAVX512(SB), NOSPLIT, $0-24
	MOVQ    v_base+0(FP), SI
	MOVQ    v_len+8(FP), CX
	SHLQ    $2, CX
	VMOVUPS ·strideSigns+0(SB), Z10
	VMOVUPS ·strideSigns+64(SB), Z11
	VMOVUPS ·strideSigns+128(SB), Z12
	VMOVUPS ·strideSigns+192(SB), Z13
	PASSES
	VZEROUPPER
	RET

//go:build !purego

#include "textflag.h"
#include "hadamard_amd64.h"

#define WIDTH 32
#define A Y0
#define B Y1
#define C Y2
#define D Y3
#define E Y4
#define F Y5
#define G Y6
#define H Y7
#define T Y8

#define WITHIN(v) \
	STRIDES_1_2(Y10, Y11, v, T); \
	VPERM2F128 $0x01, v, v, T; \
	STRIDE(Y12, v, T)

// func hadamardAVX2(v []float32)
TEXT ·hadamardAVX2(SB), NOSPLIT, $0-24
	MOVQ    v_base+0(FP), SI
	MOVQ    v_len+8(FP), CX
	SHLQ    $2, CX
	VMOVUPS ·strideSigns+0(SB), Y10
	VMOVUPS ·strideSigns+64(SB), Y11
	VMOVUPS ·strideSigns+128(SB), Y12
	PASSES
	VZEROUPPER
	RET

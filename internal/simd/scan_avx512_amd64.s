//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "reduce_amd64.h"
#include "scan_amd64.h"

// func spanAVX512(q []float32) float32
TEXT ·spanAVX512(SB), NOSPLIT, $0-28
	MOVQ  q_base+0(FP), SI
	MOVQ  q_len+8(FP), CX
	SPLAT_Z($0x7fffffff, Z4)
	VPXOR X0, X0, X0
	JMP   test

loop:
	VPANDD    (SI), Z4, Z1
	VPANDD    64(SI), Z4, Z2
	VSHUFPS   $0x88, Z2, Z1, Z3
	VSHUFPS   $0xdd, Z2, Z1, Z1
	VADDPS    Z3, Z1, Z1
	VPERMILPS $0xb1, Z1, Z2
	VADDPS    Z2, Z1, Z1
	VPMAXUD   Z1, Z0, Z0
	ADDQ      $128, SI

test:
	SUBQ   $32, CX
	JGE    loop
	REDUCE16(VPMAXUD, Z0, Y0, X0)
	VMOVSS X0, ret+24(FP)
	VZEROUPPER
	RET

// func tablesAVX512(dst []byte, q []float32, mul float32)
TEXT ·tablesAVX512(SB), NOSPLIT, $0-52
	MOVQ        dst_base+0(FP), DI
	MOVQ        q_base+24(FP), SI
	MOVQ        q_len+32(FP), CX
	SPLAT_Z(FLOAT_HALF, Z8)
	VMULPS.BCST mul+48(FP), Z8, Z8
	VMOVUPS     ·strideSigns+0(SB), Z9
	VMOVUPS     ·strideSigns+64(SB), Z10
	SPLAT_Z(FLOAT_32, Z11)
	SPLAT_Z(FLOAT_63, Z12)
	JMP         test

loop:
	VMULPS     (SI), Z8, Z2
	VMULPS     64(SI), Z8, Z3
	VSHUFF32X4 $0x88, Z3, Z2, Z0
	VSHUFF32X4 $0xdd, Z3, Z2, Z1
	TABLE(Z0, Z2, Z3, Z4, Z5, Z9, Z10, Z11, Z12)
	TABLE(Z1, Z2, Z3, Z4, Z5, Z9, Z10, Z11, Z12)
	VMOVDQU32  Z0, (DI)
	VMOVDQU32  Z1, 64(DI)
	ADDQ       $128, SI
	ADDQ       $const_TableBytes, DI

test:
	SUBQ $32, CX
	JGE  loop
	VZEROUPPER
	RET

#define NIBBLE Z16
#define ONES Z17
#define ACROSS Z18
#define WITHIN Z19
#define STEP Z20
#define OFFSET Z21
#define ALPHA Z22
#define CUTOFF Z23
#define TAG Z24
#define SLOTS Z25
#define SIXTEEN Z26
#define HIGH_HALF Z27

// LOOK_UP leaves in v the sum of the two entries for each byte of group g.
#define LOOK_UP(g, v) \
	VMOVDQU32 (g*64)(SI), v; \
	VPSRLW    $4, v, Z3; \
	VPANDD    NIBBLE, v, v; \
	VPANDD    NIBBLE, Z3, Z3; \
	VMOVDQU32 (g*128)(BX), Z4; \
	VMOVDQU32 (g*128+64)(BX), Z5; \
	VPSHUFB   v, Z4, v; \
	VPSHUFB   Z3, Z5, Z3; \
	VPADDB    Z3, v, v

// WIDEN brings each slot's four bytes of Z1 together, and adds them to its sum in Z0.
#define WIDEN \
	VPERMD   Z1, ACROSS, Z1; \
	VPSHUFB  WITHIN, Z1, Z1; \
	VPDPBUSD ONES, Z1, Z0

#define PAIR LOOK_UP(0, Z1); LOOK_UP(1, Z2); VPADDB Z2, Z1, Z1; WIDEN
#define SINGLE LOOK_UP(0, Z1); WIDEN

// func scanAVX512(r *Run, p *Pool, blocks, ahead int)
TEXT ·scanAVX512(SB), NOSPLIT, $0-32
	MOVQ            r+0(FP), R8
	MOVQ            p+8(FP), R9
	SPLAT_Z($0x0f0f0f0f, NIBBLE)
	SPLAT_Z($0x01010101, ONES)
	SPLAT_Z($const_BlockSlots, SIXTEEN)
	SPLAT_Z($0xffff0000, HIGH_HALF)
	VPMOVZXBD       ·transposed(SB), ACROSS
	VBROADCASTI32X4 ·transposed(SB), WITHIN
	VBROADCASTSS    Run_Step(R8), STEP
	VBROADCASTSS    Run_Offset(R8), OFFSET
	VBROADCASTSS    Run_Alpha(R8), ALPHA
	VBROADCASTSS    Run_Cutoff(R8), CUTOFF
	VPBROADCASTD    Run_Tag(R8), TAG
	VPBROADCASTD    Run_First(R8), SLOTS
	VPADDD          ·laneNumbers(SB), SLOTS, SLOTS
	START_SCAN

block:
	START_BLOCK(blocks+16(FP), ahead+24(FP))
	VPXOR X0, X0, X0
	EACH_GROUP(PAIR, SINGLE)

	VMOVDQU32 (SI), Z2
	VPANDD    HIGH_HALF, Z2, Z3
	VPSLLD    $16, Z2, Z2
	VMULPS    ALPHA, Z2, Z2
	VADDPS    64(SI), Z2, Z2
	VCVTDQ2PS Z0, Z1
	VMULPS    STEP, Z1, Z1
	VADDPS    OFFSET, Z1, Z1
	VMULPS    Z3, Z1, Z1
	VADDPS    Z2, Z1, Z1
	ADDQ      $const_TermBytes, SI
	KMOVW     R13, K2
	VCMPPS    GREATER, CUTOFF, Z1, K2, K1
	KMOVW     K1, AX
	POPCNTL   AX, AX
	JZ        advance

	// Merging into the source spares Zen 4 a false dependence on the destination.
	VCOMPRESSPS Z1, K1, Z1
	APPEND(Z1, Pool_Scores)
	CMPQ        Pool_Sums(R9), $0
	JEQ         appended
	VMOVDQA32   SLOTS, Z2
	VPCOMPRESSD Z0, K1, Z0
	VPCOMPRESSD Z2, K1, Z2
	APPEND(Z0, Pool_Sums)
	APPEND(Z2, Pool_Slots)
	APPEND(TAG, Pool_Tags)

appended:
	ADDQ AX, R11

advance:
	VPADDD SIXTEEN, SLOTS, SLOTS
	INCQ   R10
	JMP    block

done:
	MOVQ R11, Pool_N(R9)
	VZEROUPPER
	RET

//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

// func spanNEON(q []float32) float32
TEXT ·spanNEON(SB), NOSPLIT, $0-28
	MOVD  q_base+0(FP), R0
	MOVD  q_len+8(FP), R2
	VMOVI $0, V0.B16
	CBZ   R2, done

loop:
	LOAD16(R0)
	QUAD2(FABS, 16, 16)
	FADDP(17, 16, 16)
	FADDP(19, 18, 18)
	FADDP(18, 16, 16)
	VUMAX V16.S4, V0.S4, V0.S4
	SUB   $16, R2
	CBNZ  R2, loop

done:
	UMAXV(0, 0)
	FMOVS F0, ret+24(FP)
	RET

// TABLE turns the next four values of q into their 16 entries, in V20. The signs in V4 and V5
// are the opposite of those wanted; their products are exact, so fusing changes nothing. A NaN
// survives the minimum and converts to zero.
#define TABLE \
	VLD4R.P 16(R1), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	QUAD_BY(FMUL, 0, 16, 16); \
	VMOV    V1.B16, V6.B16; \
	VFMLS   V4.S4, V16.S4, V6.S4; \
	VFMLS   V5.S4, V17.S4, V6.S4; \
	FADD(18, 6, 7); \
	FSUB(18, 6, 6); \
	FSUB(19, 6, 20); \
	FSUB(19, 7, 21); \
	FADD(19, 6, 22); \
	FADD(19, 7, 23); \
	QUAD_BY(FMIN, 2, 20, 20); \
	QUAD2(FCVTZU, 20, 20); \
	NARROW

// func tablesNEON(dst []byte, q []float32, mul float32)
TEXT ·tablesNEON(SB), NOSPLIT, $0-52
	MOVD  dst_base+0(FP), R0
	MOVD  q_base+24(FP), R1
	MOVD  q_len+32(FP), R2
	FMOVS mul+48(FP), F0
	FMOVS $0.5, F1
	FMULS F1, F0
	VDUP  V0.S[0], V0.S4
	SPLAT($0x42000000, V1) // 32
	SPLAT($0x427c0000, V2) // 63
	MOVD  $·strideSigns(SB), R3
	VLD1  (R3), [V4.S4, V5.S4]
	CBZ   R2, done

loop:
	TABLE
	FMOVQ F20, (R0)
	TABLE
	FMOVQ F20, 64(R0)
	ADD   $16, R0
	SUB   $8, R2
	TST   $31, R2
	BNE   loop
	ADD   $64, R0
	CBNZ  R2, loop

done:
	RET

// LOOK_UP leaves in v the sum of the two entries for each of its bytes.
#define LOOK_UP(v, low, high) \
	VUSHR $4, v.B16, V12.B16; \
	VAND  V13.B16, v.B16, v.B16; \
	VTBL  v.B16, [low.B16], v.B16; \
	VTBL  V12.B16, [high.B16], V12.B16; \
	VADD  V12.B16, v.B16, v.B16

// GATHER adds the bytes of a and b to the 16-bit sums in low and high.
#define GATHER(a, b, low, high) \
	VADD    b.B16, a.B16, a.B16; \
	VUADDW  a.B8, low.H8, low.H8; \
	VUADDW2 a.B16, high.H8, high.H8

#define WIDEN(v, low, high) \
	VUADDW  v.H4, low.S4, low.S4; \
	VUADDW2 v.H8, high.S4, high.S4

// SPLIT leaves the corrections of the terms in v in correction, and their scales in v.
#define SPLIT(v, correction) \
	VSHL $16, v.S4, correction.S4; \
	VAND V14.B16, v.B16, v.B16

// PASS appends those of four slots, numbered in V8, that are in the low bits of R7.
#define PASS(sums, scores) \
	PACK_ORDER(R7); \
	PACK(scores, R19); \
	PACK(sums, R20); \
	PACK(V8, R21); \
	VST1.P [V28.S4], (R22)(R15); \
	VADD   V15.S4, V8.S4, V8.S4

#define PASS_SCORES(scores) PACK_ORDER(R7); PACK(scores, R19)

#define END_OF(field, r) \
	MOVD field(R1), r; \
	ADD  R9<<2, r

// The registers of a scan:
//	R0   the Run                   R1   the Pool
//	R2   blocks                    R3   ahead
//	R4   the block's number        R5   the size of a block
//	R6   the next byte to read     R7   the block's mask
//	R8   the next byte to prefetch R13  the Run's Mask
//	R19 to R22  the ends of the Pool's slices
//	V24 to V28  Step, Offset, Alpha, Cutoff and Tag
//
// func scanNEON(r *Run, p *Pool, blocks, ahead int)
TEXT ·scanNEON(SB), NOSPLIT, $0-32
	MOVD  r+0(FP), R0
	MOVD  p+8(FP), R1
	MOVD  blocks+16(FP), R2
	MOVD  ahead+24(FP), R3
	MOVD  $0, R4
	MOVD  (Run_Tables+8)(R0), R12
	LSR   $7, R12
	LSL   $6, R12, R5
	ADD   $const_TermBytes, R5
	MOVD  Run_Blocks(R0), R6
	MOVD  Run_Mask(R0), R13
	MOVD  Pool_N(R1), R9
	END_OF(Pool_Scores, R19)
	END_OF(Pool_Sums, R20)
	END_OF(Pool_Slots, R21)
	END_OF(Pool_Tags, R22)
	VMOVI $15, V13.B16
	SPLAT($0xffff0000, V14)
	SPLAT($4, V15)
	SPLAT(Run_Step(R0), V24)
	SPLAT(Run_Offset(R0), V25)
	SPLAT(Run_Alpha(R0), V26)
	SPLAT(Run_Cutoff(R0), V27)
	SPLAT(Run_Tag(R0), V28)
	MOVD  $·laneNumbers(SB), R9
	VLD1  (R9), [V29.S4]
	LOAD_LANE_BITS
	LOAD_PACK_ORDER
	CBZ   R2, done

	// A line from each page of the next run starts its page walks early.
	LDP Run_Next(R0), (R8, R9)
	CBZ R9, block
	ADD R8, R9
	SUB $1, R9

page:
	PRFM (R8), PLDL1KEEP
	ADD  $4096, R8
	CMP  R9, R8
	BLT  page
	PRFM (R9), PLDL1KEEP

block:
	// Aim R8 at the block that lies ahead, in this run or in the next. If that is masked out or
	// unknown, aim at this one.
	ADD   R3, R4, R9
	SUBS  R2, R9, R10
	BGE   beyond
	MADD  R3, R6, R5, R8
	CBZ   R13, aimed
	MOVHU (R13)(R9<<1), R9
	CMP   $0, R9
	CSEL  EQ, R6, R8, R8
	B     aimed

beyond:
	MUL  R5, R10
	LDP  Run_Next(R0), (R8, R9)
	ADD  R10, R8
	CMP  R9, R10
	CSEL GE, R6, R8, R8

aimed:
	MOVD  $0xffff, R7
	CBZ   R13, wanted
	MOVHU (R13)(R4<<1), R7
	CBNZ  R7, wanted
	CMP   R6, R8
	ADD   R5, R6
	BEQ   advance
	ADD   R5, R8, R9

skipping:
	PRFM (R8), PLDL1KEEP
	ADD  $64, R8
	CMP  R9, R8
	BNE  skipping
	B    advance

wanted:
	CLEAR4(V0, V1, V2, V3)
	MOVD Run_Tables(R0), R9
	MOVD R12, R10
	CBZ  R10, terms

stretch:
	// The 16-bit sums have room for 256 groups.
	CLEAR4(V4, V5, V6, V7)

group:
	PRFM   (R8), PLDL1KEEP
	ADD    $64, R8
	VLD1.P 64(R6), [V8.B16, V9.B16, V10.B16, V11.B16]
	LOAD16(R9)
	LOAD20(R9)
	LOOK_UP(V8, V16, V20)
	LOOK_UP(V9, V17, V21)
	LOOK_UP(V10, V18, V22)
	LOOK_UP(V11, V19, V23)
	GATHER(V8, V9, V4, V5)
	GATHER(V10, V11, V6, V7)
	SUB    $1, R10
	TST    $255, R10
	BNE    group
	WIDEN(V4, V0, V1)
	WIDEN(V5, V2, V3)
	WIDEN(V6, V0, V1)
	WIDEN(V7, V2, V3)
	CBNZ   R10, stretch

terms:
	PRFM (R8), PLDL1KEEP
	PRFM 64(R8), PLDL1KEEP
	LOAD16(R6)
	LOAD20(R6)
	SPLIT(V16, V8)
	SPLIT(V17, V9)
	SPLIT(V18, V10)
	SPLIT(V19, V11)
	QUAD_BY(FMUL, 26, 8, 8)
	QUAD3(FADD, 20, 8, 8)
	QUAD2(SCVTF, 0, 4)
	QUAD_BY(FMUL, 24, 4, 4)
	QUAD_BY(FADD, 25, 4, 4)
	QUAD3(FMUL, 16, 4, 4)
	QUAD3(FADD, 8, 4, 4)
	QUAD_BY(FCMGT, 27, 4, 20)
	NARROW
	TO_BITS(R9)
	AND  R9, R7
	CBZ  R7, advance

	MOVD  Pool_Sums(R1), R9
	CBZ   R9, onlyScores
	MOVWU Run_First(R0), R9
	ADD   R4<<4, R9
	VDUP  R9, V8.S4
	VADD  V29.S4, V8.S4, V8.S4
	PASS(V0, V4)
	PASS(V1, V5)
	PASS(V2, V6)
	PASS(V3, V7)
	B     advance

onlyScores:
	PASS_SCORES(V4)
	PASS_SCORES(V5)
	PASS_SCORES(V6)
	PASS_SCORES(V7)

advance:
	ADD $1, R4
	CMP R2, R4
	BLT block

done:
	MOVD Pool_Scores(R1), R9
	SUB  R9, R19
	LSR  $2, R19
	MOVD R19, Pool_N(R1)
	RET

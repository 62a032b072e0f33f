//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"

#define COMPARE(SEE) \
	LOAD16(R1); \
	QUAD_BY(FCMGT, 24, 16, 20); \
	SEE; \
	NARROW

// EACH_16 walks the R2 scores at R1, 16 at a time. It runs SEE with the scores in quad 16 and
// masks of those above F24 in quad 20, and then TAKE with the masks as bytes in V20. The last 16
// overlap the ones before, and there V20 has only the new scores. R1 is past the 16.
#define EACH_16(SEE, TAKE) \
	VDUP V24.S[0], V24.S4; \
	LSR  $4, R2, R3; \
loop: \
	COMPARE(SEE); \
	TAKE; \
	SUB  $1, R3; \
	CBNZ R3, loop; \
	AND  $15, R2; \
	CBZ  R2, done; \
	ADD  R2<<2, R1; \
	SUB  $64, R1; \
	COMPARE(SEE); \
	MOVD $·lastBytes(SB), R3; \
	ADD  R2, R3; \
	VLD1 (R3), [V21.B16]; \
	VAND V21.B16, V20.B16, V20.B16; \
	TAKE; \
done:

#define COUNT SDOT(20, 20, 8)

#define TOTAL(r) \
	VUADDLV V8.S4, V8; \
	FMOVD   F8, r

// KEEP replaces the scores that fail with +Inf.
#define KEEP(v, mask) VBIF mask.B16, V25.B16, v.B16

#define RANGE \
	QUAD3(FMAX, 16, 4, 4); \
	KEEP(V16, V20); KEEP(V17, V21); KEEP(V18, V22); KEEP(V19, V23); \
	QUAD3(FMIN, 16, 0, 0)

#define MERGE(OP, d) OP(d+1, d, d); OP(d+3, d+2, d+2); OP(d+2, d, d)

// func rangeNEON(scores []float32, floor float32) (least, greatest float32, count int)
TEXT ·rangeNEON(SB), NOSPLIT, $0-48
	MOVD  scores_base+0(FP), R1
	MOVD  scores_len+8(FP), R2
	FMOVS floor+24(FP), F24
	SPLAT($0x7f800000, V25)
	SPLAT($0xff800000, V26)
	VMOVI $0, V8.B16

	// Adding an infinity to zero copies it.
	CLEAR_SUMS
	QUAD_BY(FADD, 25, 0, 0)
	QUAD_BY(FADD, 26, 4, 4)
	EACH_16(RANGE, COUNT)
	MERGE(FMIN, 0)
	MERGE(FMAX, 4)
	FMINV(0, 0)
	FMAXV(4, 4)
	TOTAL(R0)

	// The greatest of all scores is the answer, unless it fails too.
	CMP    $0, R0
	FCSELS EQ, F26, F4, F4
	FMOVS  F0, least+32(FP)
	FMOVS  F4, greatest+36(FP)
	MOVD   R0, count+40(FP)
	RET

// func countAboveNEON(scores []float32, floor float32) int
TEXT ·countAboveNEON(SB), NOSPLIT, $0-40
	MOVD  scores_base+0(FP), R1
	MOVD  scores_len+8(FP), R2
	FMOVS floor+24(FP), F24
	VMOVI $0, V8.B16
	EACH_16(NOP, COUNT)
	TOTAL(R0)
	MOVD  R0, ret+32(FP)
	RET

#define FOUR_ABOVE \
	PACK_ORDER(R7); \
	PACK(V0, R0); \
	VADD V2.S4, V0.S4, V0.S4

// R5 is the last place in dst with room for 16, and R6 is 16 scores past the first.
#define ABOVE \
	CMP  R5, R0; \
	BGT  done; \
	TO_BITS(R7); \
	SUB  R6, R1, R8; \
	LSR  $2, R8; \
	VDUP R8, V0.S4; \
	VADD V1.S4, V0.S4, V0.S4; \
	FOUR_ABOVE; FOUR_ABOVE; FOUR_ABOVE; FOUR_ABOVE

// func aboveNEON(dst []uint32, scores []float32, floor float32) int
TEXT ·aboveNEON(SB), NOSPLIT, $0-64
	MOVD  dst_base+0(FP), R4
	MOVD  dst_len+8(FP), R5
	MOVD  scores_base+24(FP), R1
	MOVD  scores_len+32(FP), R2
	FMOVS floor+48(FP), F24
	MOVD  R4, R0
	ADD   R5<<2, R4, R5
	SUB   $64, R5
	ADD   $64, R1, R6
	MOVD  $·laneNumbers(SB), R3
	VLD1  (R3), [V1.S4]
	SPLAT($4, V2)
	LOAD_LANE_BITS
	LOAD_PACK_ORDER
	EACH_16(NOP, ABOVE)
	SUB   R4, R0
	LSR   $2, R0
	MOVD  R0, ret+56(FP)
	RET

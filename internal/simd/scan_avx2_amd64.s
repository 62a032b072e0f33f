//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "reduce_amd64.h"
#include "scan_amd64.h"

// func spanAVX2(q []float32) float32
TEXT ·spanAVX2(SB), NOSPLIT, $0-28
	MOVQ  q_base+0(FP), SI
	MOVQ  q_len+8(FP), CX
	SPLAT_Y($0x7fffffff, Y5, X5)
	VPXOR X0, X0, X0
	JMP   test

loop:
	VANDPS  (SI), Y5, Y1
	VANDPS  32(SI), Y5, Y2
	VANDPS  64(SI), Y5, Y3
	VANDPS  96(SI), Y5, Y4
	VHADDPS Y2, Y1, Y1
	VHADDPS Y4, Y3, Y3
	VHADDPS Y3, Y1, Y1
	VPMAXUD Y1, Y0, Y0
	ADDQ    $128, SI

test:
	SUBQ   $32, CX
	JGE    loop
	REDUCE8(VPMAXUD, Y0, X0)
	VMOVSS X0, ret+24(FP)
	VZEROUPPER
	RET

// FOUR_TABLES writes the tables for two of a group's bytes.
#define FOUR_TABLES(half) \
	VMULPS     (half*64)(SI), Y8, Y2; \
	VMULPS     (half*64+32)(SI), Y8, Y3; \
	VPERM2F128 $0x20, Y3, Y2, Y0; \
	VPERM2F128 $0x31, Y3, Y2, Y1; \
	TABLE(Y0, Y2, Y3, Y4, Y5, Y9, Y10, Y11, Y12); \
	TABLE(Y1, Y2, Y3, Y4, Y5, Y9, Y10, Y11, Y12); \
	VMOVDQU    Y0, (half*32)(DI); \
	VMOVDQU    Y1, (half*32+64)(DI)

// func tablesAVX2(dst []byte, q []float32, mul float32)
TEXT ·tablesAVX2(SB), NOSPLIT, $0-52
	MOVQ         dst_base+0(FP), DI
	MOVQ         q_base+24(FP), SI
	MOVQ         q_len+32(FP), CX
	VBROADCASTSS mul+48(FP), Y0
	SPLAT_Y(FLOAT_HALF, Y8, X8)
	VMULPS       Y0, Y8, Y8
	VMOVUPS      ·strideSigns+0(SB), Y9
	VMOVUPS      ·strideSigns+64(SB), Y10
	SPLAT_Y(FLOAT_32, Y11, X11)
	SPLAT_Y(FLOAT_63, Y12, X12)
	JMP          test

loop:
	FOUR_TABLES(0)
	FOUR_TABLES(1)
	ADDQ $128, SI
	ADDQ $const_TableBytes, DI

test:
	SUBQ $32, CX
	JGE  loop
	VZEROUPPER
	RET

#define NIBBLE Y10
#define STEP Y11
#define OFFSET Y12
#define ALPHA Y13
#define CUTOFF Y14
#define HIGH_HALF Y15

// LOOK_UP leaves in v the sum of the two entries for each byte of one half of group g.
#define LOOK_UP(g, half, v) \
	VMOVDQU (g*64+half*32)(SI), v; \
	VPSRLW  $4, v, Y6; \
	VPAND   NIBBLE, v, v; \
	VPAND   NIBBLE, Y6, Y6; \
	VMOVDQU (g*128+half*32)(BX), Y7; \
	VMOVDQU (g*128+half*32+64)(BX), Y8; \
	VPSHUFB v, Y7, v; \
	VPSHUFB Y6, Y8, Y6; \
	VPADDB  Y6, v, v

// GATHER adds the bytes of Y4 as words to both, where they wrap, and the odd slots' to odd.
#define GATHER(both, odd) \
	VPADDW Y4, both, both; \
	VPSRLW $8, Y4, Y4; \
	VPADDW Y4, odd, odd

#define HALF_PAIR(half, both, odd) LOOK_UP(0, half, Y4); LOOK_UP(1, half, Y5); VPADDB Y5, Y4, Y4; GATHER(both, odd)
#define PAIR HALF_PAIR(0, Y0, Y1); HALF_PAIR(1, Y2, Y3)
#define SINGLE LOOK_UP(0, 0, Y4); GATHER(Y0, Y1); LOOK_UP(0, 1, Y4); GATHER(Y2, Y3)

// WIDEN turns GATHER's words into the 32-bit sums of slots 0 to 7, in both, and 8 to 15, in odd.
#define WIDEN(both, odd) \
	VPSLLW     $8, odd, Y4; \
	VPSUBW     Y4, both, both; \
	VPUNPCKLWD odd, both, Y4; \
	VPUNPCKHWD odd, both, Y5; \
	ADD_LANES(Y4, X4, both); \
	ADD_LANES(Y5, X5, odd)

#define ADD_LANES(y, x, sums) \
	VPMOVZXWD    x, sums; \
	VEXTRACTI128 $1, y, x; \
	VPMOVZXWD    x, y; \
	VPADDD       y, sums, sums

// SCORE scores eight slots, and leaves those that beat the cut-off in passed.
#define SCORE(at, sums, scores, passed) \
	VMOVDQU   at(SI), Y4; \
	VPAND     HIGH_HALF, Y4, Y5; \
	VPSLLD    $16, Y4, Y4; \
	VMULPS    ALPHA, Y4, Y4; \
	VADDPS    (at+64)(SI), Y4, Y4; \
	VCVTDQ2PS sums, scores; \
	VMULPS    STEP, scores, scores; \
	VADDPS    OFFSET, scores, scores; \
	VMULPS    Y5, scores, scores; \
	VADDPS    Y4, scores, scores; \
	VCMPPS    GREATER, CUTOFF, scores, Y4; \
	VMOVMSKPS Y4, passed

// PASS appends those of eight slots that are in AX. The first one's number is in CX.
#define PASS(sums, scores) \
	VPMOVZXBD    (BX)(AX*8), Y4; \
	VPERMD       scores, Y4, scores; \
	VPERMD       sums, Y4, sums; \
	VMOVD        CX, X5; \
	VPBROADCASTD X5, Y5; \
	VPADDD       Y5, Y4, Y4; \
	APPEND(scores, Pool_Scores); \
	APPEND(sums, Pool_Sums); \
	APPEND(Y4, Pool_Slots); \
	APPEND(Y9, Pool_Tags); \
	POPCNTL      AX, AX; \
	ADDQ         AX, R11

#define PASS_SCORES(scores) \
	VPMOVZXBD (BX)(AX*8), Y4; \
	VPERMD    scores, Y4, scores; \
	APPEND(scores, Pool_Scores); \
	POPCNTL   AX, AX; \
	ADDQ      AX, R11

// func scanAVX2(r *Run, p *Pool, blocks, ahead int)
TEXT ·scanAVX2(SB), NOSPLIT, $0-32
	MOVQ         r+0(FP), R8
	MOVQ         p+8(FP), R9
	SPLAT_Y($0x0f0f0f0f, NIBBLE, X0)
	SPLAT_Y($0xffff0000, HIGH_HALF, X0)
	VBROADCASTSS Run_Step(R8), STEP
	VBROADCASTSS Run_Offset(R8), OFFSET
	VBROADCASTSS Run_Alpha(R8), ALPHA
	VBROADCASTSS Run_Cutoff(R8), CUTOFF
	VBROADCASTSS Run_Tag(R8), Y9
	START_SCAN

block:
	START_BLOCK(blocks+16(FP), ahead+24(FP))
	CLEAR4(X0, X1, X2, X3)
	EACH_GROUP(PAIR, SINGLE)

	// Up to 256 groups, a word has room for both halves.
	CMPQ   R12, $(256*64+const_TermBytes)
	JGT    long
	VPADDW Y2, Y0, Y0
	VPADDW Y3, Y1, Y1
	WIDEN(Y0, Y1)

score:
	SCORE(0, Y0, Y2, AX)
	SCORE(32, Y1, Y3, DX)
	ADDQ $const_TermBytes, SI
	SHLL $8, DX
	ORL  DX, AX
	ANDL AX, R13
	JZ   advance

	LEAQ    ·packOrder(SB), BX
	CMPQ    Pool_Sums(R9), $0
	JEQ     onlyScores
	IMUL3L  $const_BlockSlots, R10, CX
	ADDL    Run_First(R8), CX
	MOVBLZX R13, AX
	PASS(Y0, Y2)
	ADDL    $8, CX
	MOVL    R13, AX
	SHRL    $8, AX
	PASS(Y1, Y3)

advance:
	INCQ R10
	JMP  block

onlyScores:
	MOVBLZX R13, AX
	PASS_SCORES(Y2)
	MOVL    R13, AX
	SHRL    $8, AX
	PASS_SCORES(Y3)
	JMP     advance

long:
	WIDEN(Y0, Y1)
	WIDEN(Y2, Y3)
	VPADDD Y2, Y0, Y0
	VPADDD Y3, Y1, Y1
	JMP    score

done:
	MOVQ R11, Pool_N(R9)
	VZEROUPPER
	RET

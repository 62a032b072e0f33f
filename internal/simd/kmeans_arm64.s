//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

// func kmeansAddNEON(sum []float32, record *byte, scale float32)
TEXT ·kmeansAddNEON(SB), NOSPLIT, $0-36
	MOVD sum_base+0(FP), R0
	MOVD sum_len+8(FP), R2
	MOVD record+24(FP), R1
	SPLAT(scale+32(FP), V31)

loop:
	VLD1.P 16(R1), [V4.B16]
	VLD1   (R0), [V16.S4, V17.S4, V18.S4, V19.S4]
	SXTL_B(4, 5)
	SXTL2_B(4, 6)
	SXTL_H(5, 0)
	SXTL2_H(5, 1)
	SXTL_H(6, 2)
	SXTL2_H(6, 3)
	QUAD2(SCVTF, 0, 0)
	QUAD_BY(FMUL, 31, 0, 0)
	QUAD3(FADD, 0, 16, 16)
	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], 64(R0)
	SUB    $16, R2
	CBNZ   R2, loop
	RET

// func kmeansTransposeNEON(t *Tile)
TEXT ·kmeansTransposeNEON(SB), NOSPLIT, $0-8
	MOVD t+0(FP), R0
	ADD  $Tile_rows, R0, R1
	MOVD Tile_columns(R0), R2
	ADD  $64, R2, R3

four:
	LDP.P 16(R1), (R4, R5)
	LDP.P 16(R1), (R6, R7)
	MOVD  R2, R8
	MOVD  (Tile_columns+8)(R0), R9

loop:
	VLD1.P 16(R4), [V0.S4]
	VLD1.P 16(R5), [V1.S4]
	VLD1.P 16(R6), [V2.S4]
	VLD1.P 16(R7), [V3.S4]
	VZIP1  V2.S4, V0.S4, V4.S4
	VZIP2  V2.S4, V0.S4, V5.S4
	VZIP1  V3.S4, V1.S4, V6.S4
	VZIP2  V3.S4, V1.S4, V7.S4
	VZIP1  V6.S4, V4.S4, V0.S4
	VZIP2  V6.S4, V4.S4, V1.S4
	VZIP1  V7.S4, V5.S4, V2.S4
	VZIP2  V7.S4, V5.S4, V3.S4
	FMOVQ  F0, (R8)
	FMOVQ  F1, 64(R8)
	FMOVQ  F2, 128(R8)
	FMOVQ  F3, 192(R8)
	ADD    $256, R8
	SUB    $256, R9
	CBNZ   R9, loop
	ADD    $16, R2
	CMP    R2, R3
	BNE    four
	RET

#define COPY(n, d) OP3(0x4ea01c00, n, n, d)

// SDOT_LANE is SDOT with lane i of Vm in place of each of its lanes.
#define SDOT_LANE(i, m, n, d) OP3(0x4f80e000|((i)&1)<<21|((i)>>1)<<11, m, n, d)
#define CELL(i, m, d) SDOT_LANE(i, m, 16, d); SDOT_LANE(i, m, 17, d+1); SDOT_LANE(i, m, 18, d+2); SDOT_LANE(i, m, 19, d+3)
#define COLUMN(i) LOAD16(R4); CELL(i, 20, 0); CELL(i, 21, 4); CELL(i, 22, 8); CELL(i, 23, 12)

// CENTROID finds the table's entry for the i-th cell, and its record.
#define CENTROID(i, entry, values) \
	MOVWU (4*i)(R2), entry; \
	ADD   entry<<5, R1, entry; \
	MOVD  centroid_record(entry), values

// PLACE works on four rows at R4 and R5. Where the new score beats a place, the place swaps with
// the score and the cell that are carried down, in V16 and V17.
#define PLACE(at, score) \
	FMOVQ at(R4), F18; \
	FMOVQ at(R5), F19; \
	FCMGT(18, score, 20); \
	VMOV  V18.B16, V21.B16; \
	VMOV  V19.B16, V22.B16; \
	VBIT  V20.B16, V16.B16, V21.B16; \
	VBIT  V20.B16, V17.B16, V22.B16; \
	VBIT  V20.B16, V18.B16, V16.B16; \
	VBIT  V20.B16, V19.B16, V17.B16; \
	FMOVQ F21, at(R4); \
	FMOVQ F22, at(R5)

// INSERT enters the i-th cell for four rows, if it beats the last place of any.
#define INSERT(i, at, score, last, again, done) \
	FCMGT(last, score, 20); \
	UMAXV(20, 20); \
	FMOVS F20, R4; \
	CBZW  R4, done; \
	COPY(score, 16); \
	SPLAT((4*i)(R2), V17); \
	ADD   $Tile_Scores, R0, R4; \
	ADD   $Tile_Cells, R0, R5; \
again: \
	PLACE(at, score); \
	ADD   $64, R4; \
	ADD   $64, R5; \
	CMP   R4, R14; \
	BHS   again; \
done:

#define SCORE(entry, quad) \
	SPLAT(centroid_scale(entry), V16); \
	SPLAT(centroid_half(entry), V17); \
	QUAD2(SCVTF, quad, quad); \
	QUAD_BY(FMUL, 16, quad, quad); \
	QUAD3(FMUL, 28, quad, quad); \
	QUAD_BY(FSUB, 17, quad, quad)

// func kmeansRankNEON(t *Tile, table *centroid, cells []uint32)
TEXT ·kmeansRankNEON(SB), NOSPLIT, $0-40
	MOVD t+0(FP), R0
	MOVD table+8(FP), R1
	MOVD cells_base+16(FP), R2
	MOVD cells_len+24(FP), R3
	ADD  $Tile_scales, R0, R4
	VLD1 (R4), [V28.S4, V29.S4, V30.S4, V31.S4]
	MOVD Tile_keep(R0), R14
	ADD  R14<<6, R0, R14
	SUB  $(64-Tile_Scores), R14 // the scores of the last place

cells:
	CENTROID(0, R10, R6)
	CENTROID(1, R11, R7)
	CENTROID(2, R12, R8)
	CENTROID(3, R13, R9)
	CLEAR_SUMS
	CLEAR4(V8, V9, V10, V11)
	CLEAR4(V12, V13, V14, V15)
	MOVD Tile_columns(R0), R4
	MOVD (Tile_columns+8)(R0), R5

columns:
	VLD1.P 16(R6), [V20.B16]
	VLD1.P 16(R7), [V21.B16]
	VLD1.P 16(R8), [V22.B16]
	VLD1.P 16(R9), [V23.B16]
	COLUMN(0)
	COLUMN(1)
	COLUMN(2)
	COLUMN(3)
	SUB    $256, R5
	CBNZ   R5, columns

	SCORE(R10, 0)
	SCORE(R11, 4)
	SCORE(R12, 8)
	SCORE(R13, 12)
	VLD1 (R14), [V24.S4, V25.S4, V26.S4, V27.S4]
	INSERT(0, 0, 0, 24, again0, done0)
	INSERT(0, 16, 1, 25, again1, done1)
	INSERT(0, 32, 2, 26, again2, done2)
	INSERT(0, 48, 3, 27, again3, done3)
	INSERT(1, 0, 4, 24, again4, done4)
	INSERT(1, 16, 5, 25, again5, done5)
	INSERT(1, 32, 6, 26, again6, done6)
	INSERT(1, 48, 7, 27, again7, done7)
	INSERT(2, 0, 8, 24, again8, done8)
	INSERT(2, 16, 9, 25, again9, done9)
	INSERT(2, 32, 10, 26, again10, done10)
	INSERT(2, 48, 11, 27, again11, done11)
	INSERT(3, 0, 12, 24, again12, done12)
	INSERT(3, 16, 13, 25, again13, done13)
	INSERT(3, 32, 14, 26, again14, done14)
	INSERT(3, 48, 15, 27, again15, done15)
	ADD  $16, R2
	SUB  $4, R3
	CBNZ R3, cells
	RET

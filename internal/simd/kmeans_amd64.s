//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func kmeansAddAVX2(sum []float32, record *byte, scale float32)
TEXT ·kmeansAddAVX2(SB), NOSPLIT, $0-36
	MOVQ         sum_base+0(FP), DI
	MOVQ         sum_len+8(FP), CX
	MOVQ         record+24(FP), SI
	VBROADCASTSS scale+32(FP), Y2

loop:
	VPMOVSXBD (SI), Y0
	VPMOVSXBD 8(SI), Y1
	VCVTDQ2PS Y0, Y0
	VCVTDQ2PS Y1, Y1
	VMULPS    Y2, Y0, Y0
	VMULPS    Y2, Y1, Y1
	VADDPS    (DI), Y0, Y0
	VADDPS    32(DI), Y1, Y1
	VMOVUPS   Y0, (DI)
	VMOVUPS   Y1, 32(DI)
	ADDQ      $16, SI
	ADDQ      $64, DI
	SUBQ      $16, CX
	JG        loop
	VZEROUPPER
	RET

// PAIR loads 16 values of two rows, four lanes apart.
#define PAIR(low, high, x, y) \
	VMOVDQU     (low)(AX*1), x; \
	VINSERTI128 $1, (high)(AX*1), y, y; \
	VPXOR       Y8, y, y

// func kmeansTransposeAVX2(t *Tile, flip uint32)
TEXT ·kmeansTransposeAVX2(SB), NOSPLIT, $0-12
	MOVQ         t+0(FP), SI
	MOVL         flip+8(FP), AX
	VMOVD        AX, X8
	VPBROADCASTD X8, Y8
	MOVQ         Tile_columns+8(SI), CX
	SHRQ         $4, CX
	XORL         R14, R14               // 0 for the first eight rows, then 32

half:
	MOVQ Tile_rows+0(SI)(R14*2), BX
	MOVQ Tile_rows+8(SI)(R14*2), DX
	MOVQ Tile_rows+16(SI)(R14*2), R8
	MOVQ Tile_rows+24(SI)(R14*2), R9
	MOVQ Tile_rows+32(SI)(R14*2), R10
	MOVQ Tile_rows+40(SI)(R14*2), R11
	MOVQ Tile_rows+48(SI)(R14*2), R12
	MOVQ Tile_rows+56(SI)(R14*2), R13
	MOVQ Tile_columns(SI), DI
	ADDQ R14, DI
	XORL AX, AX

loop:
	PAIR(BX, R10, X0, Y0)
	PAIR(DX, R11, X1, Y1)
	PAIR(R8, R12, X2, Y2)
	PAIR(R9, R13, X3, Y3)
	VPUNPCKLDQ  Y1, Y0, Y4
	VPUNPCKHDQ  Y1, Y0, Y5
	VPUNPCKLDQ  Y3, Y2, Y6
	VPUNPCKHDQ  Y3, Y2, Y7
	VPUNPCKLQDQ Y6, Y4, Y0
	VPUNPCKHQDQ Y6, Y4, Y1
	VPUNPCKLQDQ Y7, Y5, Y2
	VPUNPCKHQDQ Y7, Y5, Y3
	VMOVDQU     Y0, (DI)
	VMOVDQU     Y1, 64(DI)
	VMOVDQU     Y2, 128(DI)
	VMOVDQU     Y3, 192(DI)
	ADDQ        $256, DI
	ADDQ        $16, AX
	CMPQ        AX, CX
	JB          loop
	XORL        $32, R14
	JNZ         half
	VZEROUPPER
	RET

// In the rank kernels SI walks the list of cells and DI is the table.
// CENTROID points reg at the table's entry for the i-th cell.
#define CENTROID(i, reg) \
	MOVL (4*i)(SI), reg; \
	SHLQ $5, reg; \
	ADDQ DI, reg

#define START512(i, reg, acc) \
	CENTROID(i, reg); \
	VPBROADCASTD centroid_offset(reg), acc; \
	MOVQ         centroid_record(reg), reg

#define COLUMN512(i) \
	VMOVDQU32     (64*i)(CX), Z8; \
	VPDPBUSD.BCST (4*i)(BX)(AX*1), Z8, Z0; \
	VPDPBUSD.BCST (4*i)(DX)(AX*1), Z8, Z1; \
	VPDPBUSD.BCST (4*i)(R8)(AX*1), Z8, Z2; \
	VPDPBUSD.BCST (4*i)(R9)(AX*1), Z8, Z3; \
	VPDPBUSD.BCST (4*i)(R10)(AX*1), Z8, Z4; \
	VPDPBUSD.BCST (4*i)(R11)(AX*1), Z8, Z5; \
	VPDPBUSD.BCST (4*i)(R12)(AX*1), Z8, Z6; \
	VPDPBUSD.BCST (4*i)(R13)(AX*1), Z8, Z7

// SCORE512 turns dots into scores, and sets bit i of R8 if one beats its row's last place.
#define SCORE512(i, acc) \
	CENTROID(i, BX); \
	VCVTDQ2PS   acc, acc; \
	VMULPS.BCST centroid_scale(BX), acc, acc; \
	VMULPS      Z9, acc, acc; \
	VSUBPS.BCST centroid_half(BX), acc, acc; \
	VMOVUPS     acc, (64*i)(R9); \
	VCMPPS      $0x1e, Z10, acc, K1; \
	KMOVW       K1, AX; \
	NEGL        AX; \
	ADCL        R8, R8

// func kmeansRankAVX512(t *Tile, table *centroid, cells []uint32)
TEXT ·kmeansRankAVX512(SB), NOSPLIT, $584-40
	MOVQ    t+0(FP), R14
	MOVQ    table+8(FP), DI
	MOVQ    cells_base+16(FP), SI
	MOVQ    cells_len+24(FP), AX
	LEAQ    (SI)(AX*4), AX
	MOVQ    AX, 576(SP)
	MOVQ    Tile_columns+8(R14), R15
	SHRQ    $4, R15
	VMOVUPS Tile_scales(R14), Z9

cells:
	START512(0, BX, Z0)
	START512(1, DX, Z1)
	START512(2, R8, Z2)
	START512(3, R9, Z3)
	START512(4, R10, Z4)
	START512(5, R11, Z5)
	START512(6, R12, Z6)
	START512(7, R13, Z7)
	MOVQ Tile_columns(R14), CX
	XORL AX, AX

columns:
	COLUMN512(0)
	COLUMN512(1)
	COLUMN512(2)
	COLUMN512(3)
	ADDQ $256, CX
	ADDQ $16, AX
	CMPQ AX, R15
	JB   columns

	MOVQ    Tile_keep(R14), DX
	SHLQ    $6, DX
	VMOVUPS Tile_Scores-64(R14)(DX*1), Z10
	LEAQ    63(SP), R9
	ANDQ    $-64, R9
	XORL    R8, R8
	SCORE512(7, Z7)
	SCORE512(6, Z6)
	SCORE512(5, Z5)
	SCORE512(4, Z4)
	SCORE512(3, Z3)
	SCORE512(2, Z2)
	SCORE512(1, Z1)
	SCORE512(0, Z0)
	TESTL   R8, R8
	JZ      next

insert:
	BSFL         R8, AX
	VPBROADCASTD (SI)(AX*4), Z2
	SHLL         $6, AX
	VMOVUPS      (R9)(AX*1), Z0
	VMOVAPS      Z0, Z1
	XORL         AX, AX

	// Where the new score Z0 beats a place, the place swaps with what is carried down, Z1 and Z2.
place:
	VMOVUPS   Tile_Scores(R14)(AX*1), Z3
	VMOVUPS   Tile_Cells(R14)(AX*1), Z4
	VCMPPS    $0x1e, Z3, Z0, K1
	VPBLENDMD Z1, Z3, K1, Z5
	VPBLENDMD Z2, Z4, K1, Z6
	VMOVAPS   Z3, K1, Z1
	VMOVAPS   Z4, K1, Z2
	VMOVUPS   Z5, Tile_Scores(R14)(AX*1)
	VMOVUPS   Z6, Tile_Cells(R14)(AX*1)
	ADDQ      $64, AX
	CMPQ      AX, DX
	JB        place
	LEAL      -1(R8), AX
	ANDL      AX, R8
	JNZ       insert

next:
	ADDQ $32, SI
	CMPQ SI, 576(SP)
	JB   cells
	VZEROUPPER
	RET

#define START256(i, reg, low, high) \
	CENTROID(i, reg); \
	MOVQ  centroid_record(reg), reg; \
	VPXOR low, low, low; \
	VPXOR high, high, high

// VPMADDUBSW cannot saturate on |x| and c with x's sign, as neither is ever -128.
#define CELL256(reg, low, high) \
	VPBROADCASTD (reg)(AX*1), Y13; \
	VPSIGNB      Y8, Y13, Y12; \
	VPSIGNB      Y9, Y13, Y13; \
	VPMADDUBSW   Y12, Y10, Y12; \
	VPMADDUBSW   Y13, Y11, Y13; \
	VPMADDWD     Y14, Y12, Y12; \
	VPMADDWD     Y14, Y13, Y13; \
	VPADDD       Y12, low, low; \
	VPADDD       Y13, high, high

// SCORE256 sets bit 2*i+h of R8 if a score in half h of the rows beats its last place.
#define HALF256(i, h, acc, last) \
	VCVTDQ2PS acc, acc; \
	VMULPS    Y12, acc, acc; \
	VMULPS    (Tile_scales+32*h)(R14), acc, acc; \
	VSUBPS    Y13, acc, acc; \
	VMOVUPS   acc, (64*i+32*h)(SP); \
	VCMPPS    $0x1e, last, acc, acc; \
	VMOVMSKPS acc, AX; \
	NEGL      AX; \
	ADCL      R8, R8

#define SCORE256(i, low, high) \
	CENTROID(i, BX); \
	VBROADCASTSS centroid_scale(BX), Y12; \
	VBROADCASTSS centroid_half(BX), Y13; \
	HALF256(i, 1, high, Y9); \
	HALF256(i, 0, low, Y8)

// func kmeansRankAVX2(t *Tile, table *centroid, cells []uint32)
TEXT ·kmeansRankAVX2(SB), NOSPLIT, $256-40
	MOVQ     t+0(FP), R14
	MOVQ     table+8(FP), DI
	MOVQ     cells_base+16(FP), SI
	MOVQ     cells_len+24(FP), AX
	LEAQ     (SI)(AX*4), R13
	MOVQ     Tile_columns+8(R14), R12
	SHRQ     $4, R12
	MOVQ     Tile_keep(R14), R11
	SHLQ     $6, R11
	VPCMPEQW Y14, Y14, Y14
	VPSRLW   $15, Y14, Y14

cells:
	START256(0, BX, Y0, Y1)
	START256(1, DX, Y2, Y3)
	START256(2, R8, Y4, Y5)
	START256(3, R9, Y6, Y7)
	MOVQ Tile_columns(R14), CX
	XORL AX, AX

columns:
	VMOVDQU (CX), Y8
	VMOVDQU 32(CX), Y9
	VPABSB  Y8, Y10
	VPABSB  Y9, Y11
	CELL256(BX, Y0, Y1)
	CELL256(DX, Y2, Y3)
	CELL256(R8, Y4, Y5)
	CELL256(R9, Y6, Y7)
	ADDQ    $64, CX
	ADDQ    $4, AX
	CMPQ    AX, R12
	JB      columns

	VMOVUPS Tile_Scores-64(R14)(R11*1), Y8
	VMOVUPS Tile_Scores-32(R14)(R11*1), Y9
	XORL    R8, R8
	SCORE256(3, Y6, Y7)
	SCORE256(2, Y4, Y5)
	SCORE256(1, Y2, Y3)
	SCORE256(0, Y0, Y1)
	TESTL   R8, R8
	JZ      next

insert:
	BSFL         R8, AX
	MOVL         AX, BX
	SHRL         $1, BX
	VPBROADCASTD (SI)(BX*4), Y2
	SHLL         $5, AX
	VMOVUPS      (SP)(AX*1), Y0
	VMOVAPS      Y0, Y1
	ANDL         $32, AX

place:
	VMOVUPS   Tile_Scores(R14)(AX*1), Y3
	VMOVUPS   Tile_Cells(R14)(AX*1), Y4
	VCMPPS    $0x1e, Y3, Y0, Y7
	VBLENDVPS Y7, Y1, Y3, Y5
	VBLENDVPS Y7, Y2, Y4, Y6
	VBLENDVPS Y7, Y3, Y1, Y1
	VBLENDVPS Y7, Y4, Y2, Y2
	VMOVUPS   Y5, Tile_Scores(R14)(AX*1)
	VMOVUPS   Y6, Tile_Cells(R14)(AX*1)
	ADDQ      $64, AX
	CMPQ      AX, R11
	JB        place
	LEAL      -1(R8), AX
	ANDL      AX, R8
	JNZ       insert

next:
	ADDQ $16, SI
	CMPQ SI, R13
	JB   cells
	VZEROUPPER
	RET

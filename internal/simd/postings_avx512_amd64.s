//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// UNPACKER prepares UNPACK for the width in DX. It leaves 1 in each lane of Z15.
#define UNPACKER \
	VPBROADCASTD DX, Z14; \
	VPMULLD      ·laneNumbers(SB), Z14, Z11; \
	VPSRLD       $5, Z11, Z10; \
	VPTERNLOGD   $0xFF, Z15, Z15, Z15; \
	VPSRLD       $27, Z15, Z12; \
	VPSLLVD      Z14, Z15, Z14; \
	VPSRLD       $31, Z15, Z15; \
	VPANDD       Z12, Z11, Z11; \
	VPADDD       Z15, Z12, Z12; \
	VPSUBD       Z11, Z12, Z12

// UNPACK puts the next 16 values at SI in Z0, each with 1 added. Z10 has the word in which each starts, Z11 and Z12
// the shifts for that word and the next, and Z14 the bits above the width.
#define UNPACK \
	VPERMD     (SI), Z10, Z0; \
	VPERMD     4(SI), Z10, Z1; \
	VPSRLVD    Z11, Z0, Z0; \
	VPSLLVD    Z12, Z1, Z1; \
	VPTERNLOGD $0x54, Z14, Z1, Z0; \
	VPADDD     Z15, Z0, Z0; \
	LEAQ       (SI)(DX*2), SI

// func unpackSumsAVX512(dst *Integers, packed *byte, width uint, n int, base uint32)
TEXT ·unpackSumsAVX512(SB), NOSPLIT, $0-36
	MOVQ         dst+0(FP), DI
	MOVQ         packed+8(FP), SI
	MOVQ         width+16(FP), DX
	MOVQ         n+24(FP), CX
	MOVL         base+32(FP), AX
	VPBROADCASTD AX, Z2
	UNPACKER
	VPXORD       Z3, Z3, Z3
	VPBROADCASTD ·laneNumbers+60(SB), Z4

loop:
	UNPACK
	VALIGND   $15, Z3, Z0, Z1
	VPADDD    Z1, Z0, Z0
	VALIGND   $14, Z3, Z0, Z1
	VPADDD    Z1, Z0, Z0
	VALIGND   $12, Z3, Z0, Z1
	VPADDD    Z1, Z0, Z0
	VALIGND   $8, Z3, Z0, Z1
	VPADDD    Z1, Z0, Z0
	VPADDD    Z2, Z0, Z0
	VPERMD    Z0, Z4, Z2
	VMOVDQU32 Z0, (DI)
	ADDQ      $64, DI
	SUBQ      $16, CX
	JG        loop
	VZEROUPPER
	RET

// SPLAT fills z with a constant.
#define SPLAT(value, z) \
	MOVL         $(value), AX; \
	VPBROADCASTD AX, z

#define EXPAND(offset) \
	MOVWLZX       offset(SI), AX; \
	KMOVW         AX, K1; \
	VPCOMPRESSD.Z Z0, K1, Z2; \
	VMOVDQU32     Z2, (DI); \
	POPCNTL       AX, AX; \
	LEAQ          (DI)(AX*4), DI; \
	VPADDD        Z1, Z0, Z0

// func expandBitsAVX512(dst *Integers, bitmap []byte, base uint32)
TEXT ·expandBitsAVX512(SB), NOSPLIT, $0-36
	MOVQ         dst+0(FP), DI
	MOVQ         bitmap_base+8(FP), SI
	MOVQ         bitmap_len+16(FP), CX
	MOVL         base+32(FP), AX
	VPBROADCASTD AX, Z0
	VPADDD       ·laneNumbers(SB), Z0, Z0
	SPLAT(16, Z1)

loop:
	EXPAND(0)
	EXPAND(2)
	EXPAND(4)
	EXPAND(6)
	ADDQ $8, SI
	SUBQ $8, CX
	JG   loop
	VZEROUPPER
	RET

// func scoreBlockAVX512(f *BM25, dst *Scores, rows *Integers, packed *byte, width uint, n int, lengths []uint16)
TEXT ·scoreBlockAVX512(SB), NOSPLIT, $0-72
	MOVQ         f+0(FP), AX
	MOVQ         dst+8(FP), DI
	MOVQ         rows+16(FP), BX
	MOVQ         packed+24(FP), SI
	MOVQ         width+32(FP), DX
	MOVQ         n+40(FP), CX
	MOVQ         lengths_base+48(FP), R8
	MOVQ         lengths_len+56(FP), R9
	VBROADCASTSS BM25_Weight(AX), Z5
	VBROADCASTSS BM25_Base(AX), Z6
	VBROADCASTSS BM25_PerWord(AX), Z7
	SUBQ         $2, R9
	VPBROADCASTD R9, Z8 // the last row, since the lanes past n hold anything
	SPLAT(0xFFFF, Z9)
	UNPACKER

loop:
	VPMINUD    (BX), Z8, Z2
	KXNORW     K0, K0, K1
	VPXORD     Z3, Z3, Z3
	VPGATHERDD (R8)(Z2*2), K1, Z3
	UNPACK
	VPANDD     Z9, Z3, Z3
	VCVTDQ2PS  Z3, Z3
	VCVTDQ2PS  Z0, Z0
	VMULPS     Z7, Z3, Z3
	VADDPS     Z6, Z3, Z3
	VADDPS     Z0, Z3, Z3
	VMULPS     Z5, Z0, Z0
	VDIVPS     Z3, Z0, Z0
	VMOVUPS    Z0, (DI)
	ADDQ       $64, BX
	ADDQ       $64, DI
	SUBQ       $16, CX
	JG         loop
	VZEROUPPER
	RET

// KEEP appends the lanes of the rows in Z0 and the scores in Z1 that K1 has. R8 counts them.
#define KEEP \
	VPCOMPRESSD.Z Z0, K1, Z2; \
	VPCOMPRESSD.Z Z1, K1, Z3; \
	VMOVDQU32     Z2, (DI)(R8*4); \
	VMOVDQU32     Z3, (DX)(R8*4); \
	KMOVW         K1, AX; \
	POPCNTL       AX, AX; \
	ADDQ          AX, R8

// func keepAtLeastAVX512(keptRows *uint32, keptScores *float32, rows *uint32, scores []float32, least float32) int
TEXT ·keepAtLeastAVX512(SB), NOSPLIT, $0-64
	MOVQ         keptRows+0(FP), DI
	MOVQ         keptScores+8(FP), DX
	MOVQ         rows+16(FP), BX
	MOVQ         scores_base+24(FP), SI
	MOVQ         scores_len+32(FP), CX
	VBROADCASTSS least+48(FP), Z4
	VMOVDQU32    ·laneNumbers(SB), Z5
	XORQ         R8, R8

loop:
	VPBROADCASTD CX, Z6
	VPCMPGTD     Z5, Z6, K2
	VMOVDQU32    (BX), Z0
	VMOVUPS      (SI), Z1
	VCMPPS       $0x1D, Z4, Z1, K2, K1
	KEEP
	ADDQ         $64, BX
	ADDQ         $64, SI
	SUBQ         $16, CX
	JG           loop
	MOVQ         R8, ret+56(FP)
	VZEROUPPER
	RET

// func drainAVX512(w *Window, rows *uint32, scores *float32, base uint32, least float32) int
TEXT ·drainAVX512(SB), NOSPLIT, $0-40
	MOVQ         w+0(FP), SI
	MOVQ         rows+8(FP), DI
	MOVQ         scores+16(FP), DX
	MOVL         base+24(FP), AX
	VPBROADCASTD AX, Z0
	VPADDD       ·laneNumbers(SB), Z0, Z0
	VBROADCASTSS least+28(FP), Z4
	SPLAT(const_Untouched, Z5)
	SPLAT(16, Z6)
	LEAQ         (4*const_WindowRows)(SI), CX
	XORQ         R8, R8

loop:
	VMOVUPS  (SI), Z1
	VMOVUPS  Z5, (SI)
	VPCMPD   $4, Z5, Z1, K2
	VCMPPS   $0x1D, Z4, Z1, K2, K1
	KORTESTW K1, K1
	JZ       next
	KEEP

next:
	VPADDD Z6, Z0, Z0
	ADDQ   $64, SI
	CMPQ   SI, CX
	JB     loop
	MOVQ   R8, ret+32(FP)
	VZEROUPPER
	RET

// ADDBITS adds to 16 sums, from the lowest bits of AX, and moves on. It multiplies only after expanding, since the
// bytes after the values may look like subnormal numbers, which are very slow.
#define ADDBITS(offset) \
	KMOVW       AX, K1; \
	MOVWLZX     AX, R10; \
	POPCNTL     R10, R10; \
	SHRQ        $16, AX; \
	VMOVUPS     (SI), Z0; \
	PREFETCHT0  (8*const_PostingBlock)(SI); \
	VEXPANDPS.Z Z0, K1, Z0; \
	VMULPS      Z0, Z2, Z0; \
	VADDPS      Z3, Z0, Z0; \
	VMOVUPS     offset(DI), Z1; \
	VADDPS      Z0, Z1, K1, Z1; \
	VMOVUPS     Z1, offset(DI); \
	LEAQ        (SI)(R10*4), SI

// func addBitsAVX512(sums *float32, bitmap []byte, values *byte, room int, weight float32) int
TEXT ·addBitsAVX512(SB), NOSPLIT, $0-64
	MOVQ         sums+0(FP), DI
	MOVQ         bitmap_base+8(FP), BX
	MOVQ         bitmap_len+16(FP), CX
	MOVQ         values+32(FP), SI
	MOVQ         room+40(FP), DX
	VBROADCASTSS weight+48(FP), Z2
	VPXORD       Z3, Z3, Z3

loop:
	MOVQ    (BX), AX
	POPCNTQ AX, R10
	SUBQ    R10, DX
	JL      done
	ADDBITS(0)
	ADDBITS(64)
	ADDBITS(128)
	ADDBITS(192)
	ADDQ    $256, DI
	ADDQ    $8, BX
	SUBQ    $8, CX
	JG      loop

done:
	MOVQ DX, ret+56(FP)
	VZEROUPPER
	RET

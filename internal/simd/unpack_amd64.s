//go:build !purego

#include "textflag.h"
#include "reduce_amd64.h"
#include "records_amd64.h"

// In these kernels q lists the planes of signs, and DI moves on from record to record.

// func widenHalvesAVX2(dst []byte, q, records []*byte, f fetch)
TEXT ·widenHalvesAVX2(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	MOVQ f_size+72(FP), CX
	ADDQ BX, CX

loop:
	VCVTPH2PS (BX), Y0
	VCVTPH2PS 16(BX), Y1
	VMOVUPS   Y0, (DI)
	VMOVUPS   Y1, 32(DI)
	ADDQ      $32, BX
	ADDQ      $64, DI
	CMPQ      BX, CX
	JB        loop
	INCQ      R10
	JMP       record

done:
	VZEROUPPER
	RET

// func widenBytesAVX2(dst []byte, q, records []*byte, f fetch)
TEXT ·widenBytesAVX2(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	MOVQ f_size+72(FP), CX
	ADDQ BX, CX

loop:
	VPMOVZXBD (BX), Y0
	VPMOVZXBD 8(BX), Y1
	VCVTDQ2PS Y0, Y0
	VCVTDQ2PS Y1, Y1
	VMOVUPS   Y0, (DI)
	VMOVUPS   Y1, 32(DI)
	ADDQ      $16, BX
	ADDQ      $64, DI
	CMPQ      BX, CX
	JB        loop
	INCQ      R10
	JMP       record

done:
	VZEROUPPER
	RET

// func widenLevelsAVX2(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)
TEXT ·widenLevelsAVX2(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ           levels+96(FP), AX
	VBROADCASTI128 (AX), Y8
	VBROADCASTI128 16(AX), Y9
	VMOVDQU        ·nibbleShifts(SB), Y10
	SPLAT_Y($0x0f0f0f0f, Y11, X0)
	VMOVDQU        ·spreadBytes(SB), Y12
	VPBROADCASTQ   ·laneBits(SB), Y13
	VBROADCASTI128 ·spreadFirsts(SB), Y14
	MOVQ           groups+104(FP), CX
	SHLQ           $4, CX                  // the size of the low bits

record:
	NEXT_RECORD
	MOVQ (SI)(R10*8), R12
	LEAQ (BX)(CX*1), R13
	XORL AX, AX

group:
	VBROADCASTI128 (BX)(AX*1), Y0
	VPSRLVQ        Y10, Y0, Y0
	VPAND          Y11, Y0, Y0
	VPSHUFB        Y0, Y9, Y1
	VPSHUFB        Y0, Y8, Y0
	VPBROADCASTD   (R13), Y2
	VPSHUFB        Y12, Y2, Y2
	VPAND          Y13, Y2, Y2
	VPCMPEQB       Y13, Y2, Y2
	VPBLENDVB      Y2, Y1, Y0, Y0

	// Y3 is -1 for a positive value, and m - (v xor m) is v or -v.
	VMOVDQU     (R12)(AX*4), Y3
	VPUNPCKLQDQ 32(R12)(AX*4), Y3, Y3
	VPERMQ      $0xd8, Y3, Y3
	VPSHUFB     Y14, Y3, Y3
	VPAND       Y13, Y3, Y3
	VPCMPEQB    Y13, Y3, Y3
	VPXOR       Y3, Y0, Y0
	VPSUBB      Y0, Y3, Y0
	VMOVDQU     Y0, (DI)(AX*2)
	ADDQ        $4, R13
	ADDQ        $16, AX
	CMPQ        AX, CX
	JB          group
	ADDQ        stride+112(FP), DI
	INCQ        R10
	JMP         record

done:
	VZEROUPPER
	RET

// It takes two groups at a time. Of an odd number, the last but one is taken twice.
//
// func widenLevelsAVX512(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)
TEXT ·widenLevelsAVX512(SB), NOSPLIT, $0-120
	START_RECORDS
	MOVQ            levels+96(FP), AX
	VBROADCASTI32X4 (AX), Z8
	VBROADCASTI32X4 16(AX), Z9
	VMOVDQU64       ·nibbleShifts(SB), Z10
	SPLAT_Z($0x0f0f0f0f, Z11)
	VMOVDQU64       ·evenWords(SB), Z12
	VPBROADCASTQ    ·laneBits(SB), Z13
	VBROADCASTI32X4 ·spreadFirsts(SB), Z14
	VPXOR           X7, X7, X7
	MOVL            $0xff00, AX
	KMOVW           AX, K3
	MOVQ            groups+104(FP), CX
	SHLQ            $4, CX                  // the size of the low bits
	LEAQ            -32(CX), R14            // and where their last two groups start

record:
	NEXT_RECORD
	MOVQ (SI)(R10*8), R12
	LEAQ (BX)(CX*1), R13
	XORL AX, AX

pair:
	CMPQ            AX, R14
	CMOVQGT         R14, AX
	MOVQ            AX, DX
	SHRQ            $2, DX
	KMOVQ           (R13)(DX*1), K1
	VBROADCASTI32X4 (BX)(AX*1), Z0
	VBROADCASTI32X4 16(BX)(AX*1), K3, Z0
	VPSRLVQ         Z10, Z0, Z0
	VPANDD          Z11, Z0, Z0
	VPSHUFB         Z0, Z8, Z1
	VPSHUFB         Z0, Z9, K1, Z1
	VMOVDQU64       (R12)(AX*4), Z3
	VPERMT2Q        64(R12)(AX*4), Z12, Z3
	VPSHUFB         Z14, Z3, Z3
	VPTESTNMB       Z13, Z3, K2
	VPSUBB          Z1, Z7, K2, Z1
	VMOVDQU64       Z1, (DI)(AX*2)
	ADDQ            $32, AX
	CMPQ            AX, CX
	JB              pair
	ADDQ            stride+112(FP), DI
	INCQ            R10
	JMP             record

done:
	VZEROUPPER
	RET

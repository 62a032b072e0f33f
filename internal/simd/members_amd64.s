//go:build !purego

#include "textflag.h"

// func membersAVX512(dst []uint16, rows *uint32, set []uint64)
TEXT ·membersAVX512(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         rows+24(FP), SI
	MOVQ         set_base+32(FP), BX
	MOVQ         set_len+40(FP), AX
	ADDQ         AX, AX              // the set is read in 32-bit words
	VPBROADCASTD AX, Z7
	MOVL         $1, AX
	VPBROADCASTD AX, Z6

block:
	VMOVDQU32  (SI), Z0
	VPSRLD     $5, Z0, Z1
	VPCMPGTD   Z1, Z7, K1
	VPXOR      X3, X3, X3
	VPGATHERDD (BX)(Z1*4), K1, Z3
	VPRORVD    Z0, Z3, Z3
	VPTESTMD   Z6, Z3, K2
	KMOVW      K2, (DI)
	ADDQ       $64, SI
	ADDQ       $2, DI
	DECQ       CX
	JNZ        block
	VZEROUPPER
	RET

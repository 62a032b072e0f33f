//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"
#include "records_arm64.h"

// SDOT_LANE is SDOT with lane i of Vm in the place of each of its lanes.
#define SDOT_LANE(i, m, n, d) OP3(0x4f80e000 | ((i)&1)<<21 | ((i)>>1)<<11, m, n, d)

#define RECORD_BY(i, m, d) \
	SDOT_LANE(i, m, 16, d); \
	SDOT_LANE(i, m, 17, d+1); \
	SDOT_LANE(i, m, 18, d+2); \
	SDOT_LANE(i, m, 19, d+3)

// COLUMN multiplies the strip's next column by lane i of the four records' values in quad 20.
#define COLUMN(i) \
	LOAD16(R9); \
	RECORD_BY(i, 20, 0); \
	RECORD_BY(i, 21, 4); \
	RECORD_BY(i, 22, 8); \
	RECORD_BY(i, 23, 12)

// func stripDotsNEON(dst *int32, columns *byte, width int, records []*byte)
TEXT ·stripDotsNEON(SB), NOSPLIT, $0-48
	MOVD dst+0(FP), R0
	MOVD columns+8(FP), R1
	MOVD width+16(FP), R2
	MOVD records_base+24(FP), R3
	MOVD records_len+32(FP), R4
	MOVD $256, R5

tile:
	LDP.P 16(R3), (R10, R11)
	LDP.P 16(R3), (R12, R13)
	CLEAR_SUMS
	CLEAR4(V8, V9, V10, V11)
	CLEAR4(V12, V13, V14, V15)
	MOVD  R1, R9
	MOVD  R2, R15

columns:
	VLD1.P 16(R10), [V20.B16]
	VLD1.P 16(R11), [V21.B16]
	VLD1.P 16(R12), [V22.B16]
	VLD1.P 16(R13), [V23.B16]
	COLUMN(0)
	COLUMN(1)
	COLUMN(2)
	COLUMN(3)
	SUB    $16, R15
	CBNZ   R15, columns

	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], (R0)(R5)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], (R0)(R5)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], (R0)(R5)
	VST1.P [V12.S4, V13.S4, V14.S4, V15.S4], (R0)(R5)
	SUB    $4, R4
	CBNZ   R4, tile
	RET

// func siftNEON(dst *uint64, products []Products, s *Sieve, scales, biases *float32)
TEXT ·siftNEON(SB), NOSPLIT, $0-56
	MOVD dst+0(FP), R0
	MOVD products_base+8(FP), R1
	MOVD products_len+16(FP), R2
	MOVD s+32(FP), R3
	MOVD scales+40(FP), R4
	MOVD biases+48(FP), R5
	LOAD_LANE_BITS

record:
	VLD1R.P 4(R4), [V0.S4]
	VLD1R.P 4(R5), [V1.S4]
	ADD     $Sieve_Scales, R3, R6
	ADD     $Sieve_Floors, R3, R7
	MOVD    $4, R8

strip:
	LOAD16(R1)
	LOAD20(R6)
	QUAD2(SCVTF, 16, 16)
	QUAD3(FMUL, 20, 16, 16)
	QUAD_BY(FMUL, 0, 16, 16)
	QUAD_BY(FADD, 1, 16, 16)
	LOAD20(R7)
	QUAD3(FCMGT, 16, 20, 20)
	NARROW
	TO_BITS(R9)
	MVN    R9, R9
	MOVH.P R9, 2(R0)
	SUB    $1, R8
	CBNZ   R8, strip
	SUB    $1, R2
	CBNZ   R2, record
	RET

#define BOTH(record, dots) \
	VLD1.P 16(record), [V20.B16]; \
	SDOT(16, 20, dots); \
	SDOT(20, 20, dots+4)

// func byteSquaresNEON(dst []int32, q []int8, records []*byte, f fetch, squares []int32)
TEXT ·byteSquaresNEON(SB), NOSPLIT, $0-120
	START_RECORDS

four:
	NEXT_FOUR
	CLEAR4(V4, V5, V6, V7)
	LSR $4, R2, R15

loop:
	VLD1.P 16(R9), [V16.B16]
	BOTH(R10, 0)
	BOTH(R11, 1)
	BOTH(R12, 2)
	BOTH(R13, 3)
	SUB    $1, R15
	CBNZ   R15, loop

	MERGE_FOUR
	MOVD  dst_base+0(FP), R0
	STORE_FOUR
	VADDP V5.S4, V4.S4, V4.S4
	VADDP V7.S4, V6.S4, V6.S4
	VADDP V6.S4, V4.S4, V0.S4
	MOVD  squares_base+96(FP), R0
	SUB   $4, R5
	STORE_FOUR
	B     four

done:
	RET

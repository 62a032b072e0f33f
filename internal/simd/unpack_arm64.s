//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"
#include "records_arm64.h"

// In these kernels q lists the planes of signs, and R0 moves on from record to record.

// These widen the low or the high four half-precision values of Vn.
#define FCVTL(n, d) OP2(0x0e217800, n, d)
#define FCVTL2(n, d) OP2(0x4e217800, n, d)

// func widenHalvesNEON(dst []byte, q, records []*byte, f fetch)
TEXT ·widenHalvesNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	ADD $1, R7, R15

loop:
	VLD1.P 32(R10), [V4.B16, V5.B16]
	FCVTL(4, 0)
	FCVTL2(4, 1)
	FCVTL(5, 2)
	FCVTL2(5, 3)
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R0)
	SUB    $32, R15
	CBNZ   R15, loop
	ADD    $1, R5
	B      record

done:
	RET

// func widenBytesNEON(dst []byte, q, records []*byte, f fetch)
TEXT ·widenBytesNEON(SB), NOSPLIT, $0-96
	START_RECORDS

record:
	NEXT_RECORD
	ADD $1, R7, R15

loop:
	VLD1.P 16(R10), [V4.B16]
	VUXTL  V4.B8, V5.H8
	VUXTL2 V4.B16, V6.H8
	VUXTL  V5.H4, V0.S4
	VUXTL2 V5.H8, V1.S4
	VUXTL  V6.H4, V2.S4
	VUXTL2 V6.H8, V3.S4
	QUAD2(SCVTF, 0, 0)
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R0)
	SUB    $16, R15
	CBNZ   R15, loop
	ADD    $1, R5
	B      record

done:
	RET

// NEXT_BITS leaves in V4 a byte of -1 for each set bit of the next two bytes of a plane, which lie a step apart.
#define NEXT_BITS(plane, step) \
	VLD1R.P (plane)(step), [V4.B16]; \
	VLD1R.P (plane)(step), [V5.B16]; \
	VZIP1   V5.D2, V4.D2, V4.D2; \
	VCMTST  V31.B16, V4.B16, V4.B16

// WIDEN stores the next 16 values, whose low bits are in v. With m = -1 for a positive value, m - (v xor m) is v
// or -v.
#define WIDEN(v) \
	NEXT_BITS(R11, R19); \
	VAND   V29.B16, V4.B16, V4.B16; \
	VORR   V4.B16, v.B16, v.B16; \
	VTBL   v.B16, [V26.B16, V27.B16], v.B16; \
	NEXT_BITS(R12, R20); \
	VEOR   V4.B16, v.B16, v.B16; \
	VSUB   v.B16, V4.B16, v.B16; \
	VST1.P [v.B16], 16(R13)

// func widenLevelsNEON(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)
TEXT ·widenLevelsNEON(SB), NOSPLIT, $0-120
	START_RECORDS
	LOAD_LANE_BITS
	MOVD  levels+96(FP), R10
	VLD1  (R10), [V26.B16, V27.B16]
	VMOVI $15, V28.B16
	VMOVI $16, V29.B16
	MOVD  groups+104(FP), R2
	MOVD  stride+112(FP), R21
	MOVD  $1, R19
	MOVD  $16, R20

record:
	NEXT_RECORD
	ADD  R2<<4, R10, R11
	MOVD (R1)(R5<<3), R12
	MOVD R0, R13
	MOVD R2, R15

group:
	VLD1.P 16(R10), [V0.B16]
	VUSHR  $4, V0.B16, V1.B16
	VAND   V28.B16, V0.B16, V0.B16
	WIDEN(V0)
	WIDEN(V1)
	SUB    $1, R15
	CBNZ   R15, group
	ADD    R21, R0
	ADD    $1, R5
	B      record

done:
	RET

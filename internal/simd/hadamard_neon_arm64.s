//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"

// A pass does up to three strides, and the first also does the two that lie within a register.

// The products with the signs in V30 and V31 are exact, so fusing them changes nothing.
#define WITHIN(v) \
	VREV64 v.S4, V16.S4; \
	VFMLA  V30.S4, v.S4, V16.S4; \
	VEXT   $8, V16.B16, V16.B16, v.B16; \
	VFMLA  V31.S4, V16.S4, v.S4

#define BUTTERFLY(a, b, sum, difference) FADD(b, a, sum); FSUB(b, a, difference)

// Each stride moves the values between the registers from 0 and those from 16.
#define STRIDE1(from, to) BUTTERFLY(from, from+1, to, to+1); BUTTERFLY(from+2, from+3, to+2, to+3)
#define STRIDE2(from, to) BUTTERFLY(from, from+2, to, to+2); BUTTERFLY(from+1, from+3, to+1, to+3)

#define RADIX2 \
	BUTTERFLY(0, 1, 16, 17); \
	STORE(V16); STORE(V17)

#define RADIX4 \
	STRIDE1(0, 16); STRIDE2(16, 0); \
	ROWS4(STORE)

#define RADIX8 \
	STRIDE1(0, 16); STRIDE2(16, 0); \
	STRIDE1(4, 20); STRIDE2(20, 4); \
	QUAD3(FADD, 4, 0, 16); QUAD3(FSUB, 4, 0, 20); \
	STORE(V16); STORE(V17); STORE(V18); STORE(V19); STORE(V20); STORE(V21); STORE(V22); STORE(V23)

#define ROWS2(OP) OP(V0); OP(V1)
#define ROWS4(OP) ROWS2(OP); OP(V2); OP(V3)
#define ROWS8(OP) ROWS4(OP); OP(V4); OP(V5); OP(V6); OP(V7)

#define LOAD(v) VLD1.P (R7)(R3), [v.S4]
#define FIRST(v) LOAD(v); WITHIN(v)
#define STORE(v) VST1.P [v.S4], (R8)(R3)

// PASS covers the vector, from R0 to R1, with butterflies whose rows are R3 bytes apart and
// that span R4 bytes each.
#define PASS(ROWS, READ, RADIX, group, column) \
	MOVD R0, R5; \
group: \
	MOVD $0, R6; \
column: \
	ADD  R6, R5, R7; \
	MOVD R7, R8; \
	ROWS(READ); \
	RADIX; \
	ADD  $16, R6; \
	CMP  R3, R6; \
	BNE  column; \
	ADD  R4, R5; \
	CMP  R1, R5; \
	BNE  group

// func hadamardNEON(v []float32)
TEXT ·hadamardNEON(SB), NOSPLIT, $0-24
	MOVD v_base+0(FP), R0
	MOVD v_len+8(FP), R2
	LSL  $2, R2
	ADD  R2, R0, R1
	MOVD $·strideSigns(SB), R3
	VLD1 (R3), [V30.S4, V31.S4]
	MOVD $16, R3
	MOVD R2, R4
	TBNZ $4, R2, only1
	TBNZ $5, R2, only2
	TBNZ $6, R2, only4
	MOVD $128, R4
	PASS(ROWS8, FIRST, RADIX8, firstGroup, firstColumn)

next:
	MOVD R4, R3
	LSL  $3, R4
	CMP  R2, R4
	BGT  last
	PASS(ROWS8, LOAD, RADIX8, group8, column8)
	B    next

last:
	MOVD R2, R4
	CMP  R3<<1, R2
	BLT  done
	BEQ  last2
	PASS(ROWS4, LOAD, RADIX4, group4, column4)

done:
	RET

last2:
	PASS(ROWS2, LOAD, RADIX2, group2, column2)
	RET

only4:
	PASS(ROWS4, FIRST, RADIX4, onlyGroup4, onlyColumn4)
	RET

only2:
	PASS(ROWS2, FIRST, RADIX2, onlyGroup2, onlyColumn2)
	RET

only1:
	VLD1 (R0), [V0.S4]
	WITHIN(V0)
	VST1 [V0.S4], (R0)
	RET

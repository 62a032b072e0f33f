// The passes of the Hadamard transform, for registers of any width. A pass does up to three
// strides, and the first also does those that lie within a register.
//
// The including file defines WIDTH, the registers A to H and T, and WITHIN. On entry, SI is the
// vector and CX is its size in bytes, at least WIDTH.

// STRIDE does one stride within v, given its lanes' partners in t and the signs of its own.
// The product is exact, so fusing it changes nothing.
#define STRIDE(signs, v, t) VFMADD213PS t, signs, v

#define STRIDES_1_2(signs1, signs2, v, t) \
	VPERMILPS $0xb1, v, t; \
	STRIDE(signs1, v, t); \
	VPERMILPS $0x4e, v, t; \
	STRIDE(signs2, v, t)

#define BUTTERFLY(a, b) \
	VSUBPS  b, a, T; \
	VADDPS  b, a, a; \
	VMOVAPS T, b

#define RADIX2 BUTTERFLY(A, B)
#define RADIX4 RADIX2; BUTTERFLY(C, D); BUTTERFLY(A, C); BUTTERFLY(B, D)
#define RADIX8 \
	RADIX4; \
	BUTTERFLY(E, F); BUTTERFLY(G, H); BUTTERFLY(E, G); BUTTERFLY(F, H); \
	BUTTERFLY(A, E); BUTTERFLY(B, F); BUTTERFLY(C, G); BUTTERFLY(D, H)

// ROWSn applies OP to n registers' worth at DI, BX bytes apart. DX is 3*BX.
#define ROWS2(OP) OP((DI), A); OP((DI)(BX*1), B)
#define ROWS4(OP) ROWS2(OP); OP((DI)(BX*2), C); OP((DI)(DX*1), D)
#define ROWS8(OP) \
	ROWS4(OP); \
	LEAQ (DI)(BX*4), R8; \
	OP((R8), E); OP((R8)(BX*1), F); OP((R8)(BX*2), G); OP((R8)(DX*1), H)

#define LOAD(at, v) VMOVUPS at, v
#define FIRST(at, v) VMOVUPS at, v; WITHIN(v)
#define STORE(at, v) VMOVUPS v, at

// PASS covers the vector with butterflies that span R9 bytes each.
#define PASS(ROWS, READ, RADIX, group, column) \
	LEAQ (BX)(BX*2), DX; \
	MOVQ SI, AX; \
group: \
	MOVQ AX, DI; \
	LEAQ (AX)(BX*1), R10; \
column: \
	ROWS(READ); \
	RADIX; \
	ROWS(STORE); \
	ADDQ $WIDTH, DI; \
	CMPQ DI, R10; \
	JNE  column; \
	ADDQ R9, AX; \
	CMPQ AX, R11; \
	JNE  group

#define PASSES \
	LEAQ (SI)(CX*1), R11; \
	MOVQ $WIDTH, BX; \
	MOVQ CX, R9; \
	CMPQ CX, $(2*WIDTH); \
	JLT  only1; \
	JEQ  only2; \
	CMPQ CX, $(4*WIDTH); \
	JEQ  only4; \
	MOVQ $(8*WIDTH), R9; \
	PASS(ROWS8, FIRST, RADIX8, firstGroup, firstColumn); \
next: \
	MOVQ R9, BX; \
	SHLQ $3, R9; \
	CMPQ R9, CX; \
	JGT  last; \
	PASS(ROWS8, LOAD, RADIX8, group8, column8); \
	JMP  next; \
last: \
	MOVQ CX, R9; \
	LEAQ (BX)(BX*1), AX; \
	CMPQ AX, CX; \
	JGT  done; \
	JEQ  last2; \
	PASS(ROWS4, LOAD, RADIX4, group4, column4); \
	JMP  done; \
last2: \
	PASS(ROWS2, LOAD, RADIX2, group2, column2); \
	JMP  done; \
only4: \
	PASS(ROWS4, FIRST, RADIX4, onlyGroup4, onlyColumn4); \
	JMP  done; \
only2: \
	PASS(ROWS2, FIRST, RADIX2, onlyGroup2, onlyColumn2); \
	JMP  done; \
only1: \
	FIRST((SI), A); \
	STORE((SI), A); \
done:

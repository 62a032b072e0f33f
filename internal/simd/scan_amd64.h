// The walk over a run's blocks, and the arithmetic of Tables, for registers of any width.
//
// Prefetches stop at the level 2 cache, which can have many more misses in flight than level 1.
//
// In a scan:
//	R8   the Run                   R9   the Pool
//	R10  the block's number        R11  the Pool's N
//	R12  the size of a block       R13  the block's mask
//	SI   the next byte to read     DI   from SI to the byte to prefetch
//	BX   the next table            R15  the end of the tables of whole pairs of groups

// START_SCAN also prefetches a line from each page of the next run, to start its page walks early.
#define START_SCAN \
	MOVQ Run_Next(R8), AX; \
	MOVQ (Run_Next+8)(R8), BX; \
	TESTQ BX, BX; \
	JZ   started; \
	LEAQ -1(AX)(BX*1), BX; \
page: \
	PREFETCHT1 (AX); \
	ADDQ $4096, AX; \
	CMPQ AX, BX; \
	JLT  page; \
	PREFETCHT1 (BX); \
started: \
	MOVQ Pool_N(R9), R11; \
	MOVQ Run_Blocks(R8), SI; \
	MOVQ (Run_Tables+8)(R8), R15; \
	MOVQ R15, R12; \
	ANDQ $-const_TableBytes, R12; \
	SHRQ $1, R12; \
	ADDQ $const_TermBytes, R12; \
	ANDQ $-(2*const_TableBytes), R15; \
	ADDQ Run_Tables(R8), R15; \
	XORL R10, R10

// START_BLOCK jumps to done after the last block. It aims DI at the block that lies ahead, in
// this run or in the next; if that is masked out or unknown, DI is zero. A block that is itself
// masked out only prefetches, and jumps to advance.
#define START_BLOCK(blocks, ahead) \
	CMPQ    R10, blocks; \
	JGE     done; \
	MOVQ    Run_Mask(R8), DX; \
	MOVQ    ahead, DI; \
	LEAQ    (R10)(DI*1), AX; \
	CMPQ    AX, blocks; \
	JGE     beyond; \
	IMULQ   R12, DI; \
	TESTQ   DX, DX; \
	JZ      aimed; \
	MOVWLZX (DX)(AX*2), AX; \
	TESTL   AX, AX; \
	CMOVQEQ AX, DI; \
	JMP     aimed; \
beyond: \
	SUBQ    blocks, AX; \
	IMULQ   R12, AX; \
	XORL    DI, DI; \
	CMPQ    AX, (Run_Next+8)(R8); \
	JGE     aimed; \
	MOVQ    Run_Next(R8), DI; \
	ADDQ    AX, DI; \
	SUBQ    SI, DI; \
aimed: \
	MOVL    $0xffff, R13; \
	TESTQ   DX, DX; \
	JZ      wanted; \
	MOVWLZX (DX)(R10*2), R13; \
	TESTL   R13, R13; \
	JNZ     wanted; \
	MOVQ    SI, AX; \
	ADDQ    R12, SI; \
	TESTQ   DI, DI; \
	JZ      advance; \
skipping: \
	PREFETCHT1 (AX)(DI*1); \
	ADDQ    $64, AX; \
	CMPQ    AX, SI; \
	JNE     skipping; \
	JMP     advance; \
wanted: \
	MOVQ    Run_Tables(R8), BX

// EACH_GROUP runs PAIR on each pair of groups and SINGLE on an odd last one, and leaves SI at
// the terms.
#define EACH_GROUP(PAIR, SINGLE) \
	CMPQ       BX, R15; \
	JEQ        single; \
pair: \
	PREFETCHT1 (SI)(DI*1); \
	PREFETCHT1 64(SI)(DI*1); \
	PAIR; \
	ADDQ       $128, SI; \
	ADDQ       $(2*const_TableBytes), BX; \
	CMPQ       BX, R15; \
	JNE        pair; \
single: \
	TESTQ      $64, R12; \
	JZ         terms; \
	PREFETCHT1 (SI)(DI*1); \
	SINGLE; \
	ADDQ       $64, SI; \
terms: \
	PREFETCHT1 (SI)(DI*1); \
	PREFETCHT1 64(SI)(DI*1)

// APPEND stores a register at the end of one of the Pool's slices.
#define APPEND(v, field) \
	MOVQ    field(R9), DX; \
	VMOVUPS v, (DX)(R11*4)

// TABLE turns each four values of q in v, already scaled, into their 16 entries. The signs are
// strideSigns, the opposite of those wanted; their products are exact, so fusing changes nothing.
#define TABLE(v, a, b, c, d, signs1, signs2, middle, top) \
	VPERMILPS    $0x00, v, a; \
	VFNMADD213PS middle, signs1, a; \
	VPERMILPS    $0x55, v, b; \
	VFNMADD231PS b, signs2, a; \
	VPERMILPS    $0xaa, v, c; \
	VADDPS       c, a, b; \
	VSUBPS       c, a, a; \
	VPERMILPS    $0xff, v, v; \
	VADDPS       v, a, c; \
	VADDPS       v, b, d; \
	VSUBPS       v, a, a; \
	VSUBPS       v, b, b; \
	ENTRIES(a, top); \
	ENTRIES(b, top); \
	ENTRIES(c, top); \
	ENTRIES(d, top); \
	VPACKSSDW    b, a, a; \
	VPACKSSDW    d, c, c; \
	VPACKUSWB    c, a, v

// A NaN survives the minimum and converts to the least integer, which packs to zero.
#define ENTRIES(v, top) \
	VMINPS     v, top, v; \
	VCVTTPS2DQ v, v

#define FLOAT_HALF $0x3f000000
#define FLOAT_32 $0x42000000
#define FLOAT_63 $0x427c0000

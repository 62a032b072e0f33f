//go:build !purego

#include "textflag.h"

// func prefetch(addresses []*byte)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ addresses_base+0(FP), SI
	MOVQ addresses_len+8(FP), CX
	JMP  test

loop:
	MOVQ       (SI), AX
	PREFETCHT1 (AX)
	ADDQ       $8, SI

test:
	DECQ CX
	JGE  loop
	RET

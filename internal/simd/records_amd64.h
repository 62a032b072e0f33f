// The walk over scattered records. Every kernel's arguments begin (dst, q, records, f).
//	DI   dst                SI   q             CX   len(q)
//	R8   records            R9   len(records)
//	R10  the next record to score              R11  the next record to prefetch

#define START_RECORDS \
	MOVQ dst_base+0(FP), DI; \
	MOVQ q_base+24(FP), SI; \
	MOVQ q_len+32(FP), CX; \
	MOVQ records_base+48(FP), R8; \
	MOVQ records_len+56(FP), R9; \
	XORL R10, R10; \
	XORL R11, R11

// FETCH jumps to done after the last record. Otherwise it prefetches what f asks for beyond the
// next n. A record takes the same number of prefetches however it is aligned, so that the loop
// is predicted.
#define FETCH(n) \
	CMPQ       R10, R9; \
	JGE        done; \
	MOVQ       f_ahead+80(FP), DX; \
	LEAQ       n(R10)(DX*1), DX; \
	ORQ        f_burst+88(FP), DX; \
	CMPQ       DX, R9; \
	CMOVQGT    R9, DX; \
	JMP        fetchTest; \
fetchRecord: \
	MOVQ       (R8)(R11*8), AX; \
	MOVQ       f_size+72(FP), BX; \
	LEAQ       -1(AX)(BX*1), BX; \
	INCQ       R11; \
fetchLine: \
	PREFETCHT1 (AX); \
	ADDQ       $64, AX; \
	CMPQ       AX, BX; \
	JLT        fetchLine; \
	PREFETCHT1 (BX); \
fetchTest: \
	CMPQ       R11, DX; \
	JLT        fetchRecord

// NEXT_RECORD points BX at the next record.
#define NEXT_RECORD \
	FETCH(1); \
	MOVQ (R8)(R10*8), BX

// NEXT_PAIR also points R13 at a large record that lies ahead, which the kernel then prefetches line by line
// as it scores. Asking for all its lines at once would leave the processor idle until most had come.
#define NEXT_PAIR \
	FETCH(0); \
	MOVQ       (R8)(R10*8), BX; \
	MOVQ       BX, R13; \
	CMPQ       f_burst+88(FP), $0; \
	JNE        paired; \
	CMPQ       R11, R9; \
	JGE        paired; \
	MOVQ       (R8)(R11*8), R13; \
	INCQ       R11; \
	MOVQ       f_size+72(FP), AX; \
	PREFETCHT1 -1(R13)(AX*1); \
paired:

// These prefetch, from that record, the 32 values from number AX.
#define AHEAD_INT8 PREFETCHT1 (R13)(AX*1)
#define AHEAD_FLOAT PREFETCHT1 (R13)(AX*4); PREFETCHT1 64(R13)(AX*4)

// STORE_RECORD stores X0 and loops to the label record. It also ends the kernel.
#define STORE_RECORD \
	VMOVSS X0, (DI)(R10*4); \
	INCQ   R10; \
	JMP    record; \
done: \
	VZEROUPPER; \
	RET

// NUMBER_FOUR puts the numbers of the next four records in AX, BX, DX and R12. The last record
// stands in for any beyond it.
#define NUMBER_FOUR \
	LEAQ -1(R9), R13; \
	MOVQ R10, AX; \
	NUMBER(1, BX); \
	NUMBER(2, DX); \
	NUMBER(3, R12)

#define NUMBER(i, r) \
	LEAQ    i(R10), r; \
	CMPQ    r, R13; \
	CMOVQGT R13, r

// NEXT_FOUR points AX, BX, DX and R12 at the next four records, and clears R13.
#define NEXT_FOUR \
	FETCH(4); \
	NUMBER_FOUR; \
	MOVQ (R8)(AX*8), AX; \
	MOVQ (R8)(BX*8), BX; \
	MOVQ (R8)(DX*8), DX; \
	MOVQ (R8)(R12*8), R12; \
	XORL R13, R13

// MERGE_FOUR leaves in each 128-bit lane of a the sums of that lane of a, b, c and d.
#define MERGE_FOUR(a, b, c, d, t) \
	VPUNPCKHDQ  b, a, t; \
	VPUNPCKLDQ  b, a, a; \
	VPADDD      t, a, a; \
	VPUNPCKHDQ  d, c, t; \
	VPUNPCKLDQ  d, c, c; \
	VPADDD      t, c, c; \
	VPUNPCKHQDQ c, a, t; \
	VPUNPCKLQDQ c, a, a; \
	VPADDD      t, a, a

// STORE_FOUR adds the halves of Y0 and stores them as the results of NEXT_FOUR's records.
#define STORE_FOUR \
	VEXTRACTI128 $1, Y0, X1; \
	VPADDD       X1, X0, X0; \
	NUMBER_FOUR; \
	VMOVD        X0, (DI)(AX*4); \
	VPEXTRD      $1, X0, (DI)(BX*4); \
	VPEXTRD      $2, X0, (DI)(DX*4); \
	VPEXTRD      $3, X0, (DI)(R12*4); \
	ADDQ         $4, R10

// The walk over scattered records. Every kernel's arguments begin (dst, q, records, f).
//	R0  dst                R1  q                 R2  len(q)
//	R3  records            R4  len(records)
//	R5  the next record to score                 R6  the next record to prefetch
//	R7  f.size - 1         R8  f.ahead           R22  f.burst
//	R9  the next value of q

#define START_RECORDS \
	MOVD dst_base+0(FP), R0; \
	MOVD q_base+24(FP), R1; \
	MOVD q_len+32(FP), R2; \
	MOVD records_base+48(FP), R3; \
	MOVD records_len+56(FP), R4; \
	MOVD $0, R5; \
	MOVD $0, R6; \
	MOVD f_size+72(FP), R7; \
	SUB  $1, R7; \
	MOVD f_ahead+80(FP), R8; \
	MOVD f_burst+88(FP), R22

// FETCH jumps to done after the last record. Otherwise it prefetches what f asks for beyond the
// next n. A record takes the same number of prefetches however it is aligned, so that the loop
// is predicted.
#define FETCH(n) \
	CMP  R4, R5; \
	BGE  done; \
	ADD  R8, R5, R12; \
	ADD  $n, R12; \
	ORR  R22, R12; \
	CMP  R4, R12; \
	CSEL GT, R4, R12, R12; \
	B    fetchTest; \
fetchRecord: \
	MOVD (R3)(R6<<3), R10; \
	ADD  R7, R10, R11; \
	ADD  $1, R6; \
fetchLine: \
	PRFM (R10), PLDL1KEEP; \
	ADD  $64, R10; \
	CMP  R11, R10; \
	BLT  fetchLine; \
	PRFM (R11), PLDL1KEEP; \
fetchTest: \
	CMP  R12, R6; \
	BLT  fetchRecord; \
	MOVD R1, R9

// NEXT_RECORD points R10 at the next record.
#define NEXT_RECORD \
	FETCH(1); \
	MOVD (R3)(R5<<3), R10

// STORE_RECORD stores F0 and loops to the label record. It also ends the kernel.
#define STORE_RECORD \
	FMOVS F0, (R0)(R5<<2); \
	ADD   $1, R5; \
	B     record; \
done: \
	RET

// NEXT_FOUR points R10 to R13 at the next four records, and leaves the numbers of the last three
// in R19 to R21. The last record stands in for any beyond it.
#define NEXT_FOUR \
	FETCH(4); \
	MOVD (R3)(R5<<3), R10; \
	SUB  $1, R4, R14; \
	FOLLOWING(R5, R19, R11); \
	FOLLOWING(R19, R20, R12); \
	FOLLOWING(R20, R21, R13); \
	CLEAR4(V0, V1, V2, V3)

#define FOLLOWING(before, number, record) \
	CMP  R14, before; \
	CINC LT, before, number; \
	MOVD (R3)(number<<3), record

// MERGE_FOUR leaves in V0 the sums of the lanes of V0 to V3.
#define MERGE_FOUR \
	VADDP V1.S4, V0.S4, V0.S4; \
	VADDP V3.S4, V2.S4, V2.S4; \
	VADDP V2.S4, V0.S4, V0.S4

// STORE_FOUR stores V0 as the results of NEXT_FOUR's records.
#define STORE_FOUR \
	STORE_LANE(0, R5); \
	STORE_LANE(1, R19); \
	STORE_LANE(2, R20); \
	STORE_LANE(3, R21); \
	ADD $4, R5

#define STORE_LANE(lane, number) \
	ADD  number<<2, R0, R14; \
	VST1 V0.S[lane], (R14)

#include "textflag.h"

// Multiplies the four elements at index AX of y by those of both x, in Y8 and Y9.
#define COLUMN(y, first, second) \
	VMOVUPD     (y)(AX*8), Y10;  \
	VFMADD231PD Y10, Y8, first;  \
	VFMADD231PD Y10, Y9, second

// Stores the sum of the lanes of each of four registers.
#define TOTALS(a, b, c, d, offset) \
	VHADDPD    b, a, a;        \
	VHADDPD    d, c, c;        \
	VPERM2F128 $0x20, c, a, b; \
	VPERM2F128 $0x31, c, a, d; \
	VADDPD     d, b, a;        \
	VMOVUPD    a, offset(DI)

// func dotsFMA(sums *[2][4]float64, x *[2][]float64, y *[4][]float64, depth int)
TEXT ·dotsFMA(SB), NOSPLIT, $0-32
	MOVQ sums+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ 0(SI), R8
	MOVQ 24(SI), R9
	MOVQ y+16(FP), SI
	MOVQ 0(SI), R10
	MOVQ 24(SI), R11
	MOVQ 48(SI), R12
	MOVQ 72(SI), R13
	MOVQ depth+24(FP), CX
	XORQ AX, AX

	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	VXORPD Y3, Y3, Y3
	VXORPD Y4, Y4, Y4
	VXORPD Y5, Y5, Y5
	VXORPD Y6, Y6, Y6
	VXORPD Y7, Y7, Y7

loop:
	VMOVUPD (R8)(AX*8), Y8
	VMOVUPD (R9)(AX*8), Y9
	COLUMN(R10, Y0, Y4)
	COLUMN(R11, Y1, Y5)
	COLUMN(R12, Y2, Y6)
	COLUMN(R13, Y3, Y7)
	ADDQ    $4, AX
	CMPQ    AX, CX
	JLT     loop

	TOTALS(Y0, Y1, Y2, Y3, 0)
	TOTALS(Y4, Y5, Y6, Y7, 32)
	VZEROUPPER
	RET

//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// NEXT steps AX through a register, eight lanes at a time, and returns at its end.
#define NEXT(label) \
	ADDQ $32, AX; \
	CMPQ AX, $256; \
	JB   label; \
	VZEROUPPER; \
	RET

TEXT ·fmaAVX2(SB), NOSPLIT, $0-32
	MOVQ d+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ c+24(FP), CX
	XORQ AX, AX
loop:
	VMOVUPS     (SI)(AX*1), Y0
	VMOVUPS     (CX)(AX*1), Y1
	VFMADD231PS (DX)(AX*1), Y0, Y1
	VMOVUPS     Y1, (DI)(AX*1)
	NEXT(loop)

// EACH is the body of d = f(a, b), where f takes a in Y0 and b in Y1 and leaves its result in Y0.
#define EACH(f) \
	MOVQ d+0(FP), DI; \
	MOVQ a+8(FP), SI; \
	MOVQ b+16(FP), DX; \
	XORQ AX, AX; \
loop: \
	VMOVDQU (SI)(AX*1), Y0; \
	VMOVDQU (DX)(AX*1), Y1; \
	f; \
	VMOVDQU Y0, (DI)(AX*1); \
	NEXT(loop)

#define PLAIN(op) op Y1, Y0, Y0

#define SHIFT(op) \
	VPSLLD $27, Y0, Y0; \
	VPSRLD $27, Y0, Y0; \
	op     Y0, Y1, Y0

#define WHOLE_SUM \
	VCVTTPS2DQ Y0, Y0; \
	VPADDD     Y1, Y0, Y0

TEXT ·addAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VADDPS))

TEXT ·mulAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VMULPS))

TEXT ·addIntegerAVX2(SB), NOSPLIT, $0-24
	EACH(WHOLE_SUM)

TEXT ·sumAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VPADDD))

TEXT ·andAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VPAND))

TEXT ·orAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VPOR))

TEXT ·xorAVX2(SB), NOSPLIT, $0-24
	EACH(PLAIN(VPXOR))

TEXT ·shiftLeftAVX2(SB), NOSPLIT, $0-24
	EACH(SHIFT(VPSLLVD))

TEXT ·shiftRightAVX2(SB), NOSPLIT, $0-24
	EACH(SHIFT(VPSRLVD))

TEXT ·splatAVX2(SB), NOSPLIT, $0-12
	MOVQ         d+0(FP), DI
	MOVL         x+8(FP), AX
	VMOVD        AX, X0
	VPBROADCASTD X0, Y0
	XORQ         AX, AX
loop:
	VMOVDQU Y0, (DI)(AX*1)
	NEXT(loop)

#define LOAD_SUMS(from) \
	VMOVUPS 0(from), Y0; \
	VMOVUPS 32(from), Y1; \
	VMOVUPS 64(from), Y2; \
	VMOVUPS 96(from), Y3; \
	VMOVUPS 128(from), Y4; \
	VMOVUPS 160(from), Y5; \
	VMOVUPS 192(from), Y6; \
	VMOVUPS 224(from), Y7

#define STORE_SUMS(to) \
	VMOVUPS Y0, 0(to); \
	VMOVUPS Y1, 32(to); \
	VMOVUPS Y2, 64(to); \
	VMOVUPS Y3, 96(to); \
	VMOVUPS Y4, 128(to); \
	VMOVUPS Y5, 160(to); \
	VMOVUPS Y6, 192(to); \
	VMOVUPS Y7, 224(to)

#define ROW16(offset, left, right) \
	VBROADCASTSS offset(SI), Y10; \
	VFMADD231PS  Y8, Y10, left; \
	VFMADD231PS  Y9, Y10, right

TEXT ·product16AVX2(SB), NOSPLIT, $0-40
	MOVQ d+0(FP), DI
	MOVQ seed+8(FP), AX
	MOVQ a+16(FP), SI
	MOVQ b+24(FP), DX
	MOVQ depth+32(FP), CX
	LOAD_SUMS(AX)
loop:
	VMOVUPS 0(DX), Y8
	VMOVUPS 32(DX), Y9
	ROW16(0, Y0, Y1)
	ROW16(16, Y2, Y3)
	ROW16(32, Y4, Y5)
	ROW16(48, Y6, Y7)
	ADDQ $64, SI
	ADDQ $64, DX
	DECQ CX
	JNZ  loop
	STORE_SUMS(DI)
	VZEROUPPER
	RET

#define COLUMNS32(offset, upper, lower) \
	VMOVUPS     offset(DX), Y10; \
	VFMADD231PS Y8, Y10, upper; \
	VFMADD231PS Y9, Y10, lower

TEXT ·product32AVX2(SB), NOSPLIT, $0-40
	MOVQ d+0(FP), DI
	MOVQ seed+8(FP), AX
	MOVQ a+16(FP), SI
	MOVQ b+24(FP), DX
	MOVQ depth+32(FP), CX
	LOAD_SUMS(AX)
loop:
	VBROADCASTSS 0(SI), Y8
	VBROADCASTSS 16(SI), Y9
	COLUMNS32(0, Y0, Y4)
	COLUMNS32(32, Y1, Y5)
	COLUMNS32(64, Y2, Y6)
	COLUMNS32(96, Y3, Y7)
	ADDQ $128, SI
	ADDQ $128, DX
	DECQ CX
	JNZ  loop
	STORE_SUMS(DI)
	VZEROUPPER
	RET

// TRANSPOSE turns the 4 x 4 words in each half of Y0 to Y3.
#define TRANSPOSE \
	VPUNPCKLDQ  Y1, Y0, Y4; \
	VPUNPCKHDQ  Y1, Y0, Y5; \
	VPUNPCKLDQ  Y3, Y2, Y6; \
	VPUNPCKHDQ  Y3, Y2, Y7; \
	VPUNPCKLQDQ Y6, Y4, Y0; \
	VPUNPCKHQDQ Y6, Y4, Y1; \
	VPUNPCKLQDQ Y7, Y5, Y2; \
	VPUNPCKHQDQ Y7, Y5, Y3

TEXT ·toRegistersAVX2(SB), NOSPLIT, $0-16
	MOVQ d+0(FP), DI
	MOVQ rows+8(FP), SI
	XORQ AX, AX
loop:
	VMOVDQU     0(SI)(AX*4), X0
	VMOVDQU     16(SI)(AX*4), X1
	VMOVDQU     32(SI)(AX*4), X2
	VMOVDQU     48(SI)(AX*4), X3
	VINSERTI128 $1, 64(SI)(AX*4), Y0, Y0
	VINSERTI128 $1, 80(SI)(AX*4), Y1, Y1
	VINSERTI128 $1, 96(SI)(AX*4), Y2, Y2
	VINSERTI128 $1, 112(SI)(AX*4), Y3, Y3
	TRANSPOSE
	VMOVDQU     Y0, 0(DI)(AX*1)
	VMOVDQU     Y1, 256(DI)(AX*1)
	VMOVDQU     Y2, 512(DI)(AX*1)
	VMOVDQU     Y3, 768(DI)(AX*1)
	NEXT(loop)

TEXT ·fromRegistersAVX2(SB), NOSPLIT, $0-16
	MOVQ rows+0(FP), DI
	MOVQ from+8(FP), SI
	XORQ AX, AX
loop:
	VMOVDQU      0(SI)(AX*1), Y0
	VMOVDQU      256(SI)(AX*1), Y1
	VMOVDQU      512(SI)(AX*1), Y2
	VMOVDQU      768(SI)(AX*1), Y3
	TRANSPOSE
	VMOVDQU      X0, 0(DI)(AX*4)
	VMOVDQU      X1, 16(DI)(AX*4)
	VMOVDQU      X2, 32(DI)(AX*4)
	VMOVDQU      X3, 48(DI)(AX*4)
	VEXTRACTI128 $1, Y0, 64(DI)(AX*4)
	VEXTRACTI128 $1, Y1, 80(DI)(AX*4)
	VEXTRACTI128 $1, Y2, 96(DI)(AX*4)
	VEXTRACTI128 $1, Y3, 112(DI)(AX*4)
	NEXT(loop)

TEXT ·fieldAVX2(SB), NOSPLIT, $0-24
	MOVQ         d+0(FP), DI
	MOVQ         from+8(FP), SI
	MOVQ         f+16(FP), DX
	VPBROADCASTD Field_Up(DX), Y1
	VPBROADCASTD Field_Down(DX), Y2
	VPBROADCASTD Field_Keep(DX), Y3
	VPBROADCASTD Field_Flip(DX), Y4
	XORQ         AX, AX
loop:
	VMOVDQU (SI)(AX*1), Y0
	VPSLLVD Y1, Y0, Y0
	VPSRLVD Y2, Y0, Y0
	VPAND   Y3, Y0, Y0
	VPXOR   Y4, Y0, Y0
	VMOVDQU Y0, (DI)(AX*1)
	NEXT(loop)

TEXT ·flushAVX2(SB), NOSPLIT, $0-12
	MOVQ         d+0(FP), DI
	MOVL         least+8(FP), AX
	VMOVD        AX, X1
	VPBROADCASTD X1, Y1
	XORQ         AX, AX
loop:
	VMOVDQU  (DI)(AX*1), Y0
	VPSLLD   $1, Y0, Y2
	VPSRLD   $1, Y2, Y2
	VPCMPGTD Y2, Y1, Y3
	VPAND    Y2, Y3, Y3
	VPXOR    Y3, Y0, Y0
	VMOVDQU  Y0, (DI)(AX*1)
	NEXT(loop)

TEXT ·halvesAVX2(SB), NOSPLIT, $0-16
	MOVQ d+0(FP), DI
	MOVQ from+8(FP), SI
	XORQ AX, AX
loop:
	VCVTPH2PS (SI)(AX*1), Y0
	VCVTPH2PS 16(SI)(AX*1), Y1
	VSHUFPS   $0x88, Y1, Y0, Y2
	VSHUFPS   $0xdd, Y1, Y0, Y3
	VPERMPD   $0xd8, Y2, Y2
	VPERMPD   $0xd8, Y3, Y3
	VMOVUPS   Y2, 0(DI)(AX*1)
	VMOVUPS   Y3, 256(DI)(AX*1)
	NEXT(loop)

// Read as if it were normal, a subnormal x comes out as (x + least)/2, so the right
// value is always the smaller of the reading and twice the reading less least.
#define FLOAT_BYTE(up, plane) \
	VPSLLD      $up, Y0, Y1; \
	VPAND       Y1, Y13, Y2; \
	VPSRLVD     Y8, Y2, Y2; \
	VPADDD      Y9, Y2, Y2; \
	VMOVAPS     Y2, Y3; \
	VFMSUB213PS Y10, Y15, Y3; \
	VMINPS      Y2, Y3, Y2; \
	VPAND       Y1, Y14, Y3; \
	VPAND       Y1, Y11, Y1; \
	VPCMPEQD    Y1, Y12, Y1; \
	VPOR        Y3, Y2, Y2; \
	VPOR        Y1, Y2, Y2; \
	VMOVUPS     Y2, plane(DI)(AX*1)

#define CONSTANT(bits, to) \
	MOVL         $bits, AX; \
	VMOVD        AX, X0; \
	VPBROADCASTD X0, to

TEXT ·bytesAVX2(SB), NOSPLIT, $0-24
	MOVQ         d+0(FP), DI
	MOVQ         from+8(FP), SI
	MOVQ         format+16(FP), DX
	VPBROADCASTD ByteFormat_shift(DX), Y8
	VPBROADCASTD ByteFormat_rebias(DX), Y9
	VPBROADCASTD ByteFormat_leastNormal(DX), Y10
	VPBROADCASTD ByteFormat_nanMask(DX), Y11
	VPBROADCASTD ByteFormat_nan(DX), Y12
	CONSTANT(0x7f000000, Y13)
	CONSTANT(0x80000000, Y14)
	CONSTANT(0x40000000, Y15)
	XORQ AX, AX
loop:
	VMOVDQU (SI)(AX*1), Y0
	FLOAT_BYTE(24, 0)
	FLOAT_BYTE(16, 256)
	FLOAT_BYTE(8, 512)
	FLOAT_BYTE(0, 768)
	NEXT(loop)

#define SIGNED_BYTE(up, plane) \
	VPSLLD    $up, Y0, Y1; \
	VPSRAD    $24, Y1, Y1; \
	VCVTDQ2PS Y1, Y1; \
	VMOVUPS   Y1, plane(DI)(AX*1)

TEXT ·signedBytesAVX2(SB), NOSPLIT, $0-16
	MOVQ d+0(FP), DI
	MOVQ from+8(FP), SI
	XORQ AX, AX
loop:
	VMOVDQU (SI)(AX*1), Y0
	SIGNED_BYTE(24, 0)
	SIGNED_BYTE(16, 256)
	SIGNED_BYTE(8, 512)
	SIGNED_BYTE(0, 768)
	NEXT(loop)

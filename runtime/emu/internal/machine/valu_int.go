package machine

import (
	"fmt"
	"maps"
	"math/bits"

	"tilec/runtime/emu/internal/simd"
)

// integer is a width and a signedness.
type integer struct {
	bits   int
	signed bool
}

func (t integer) String() string { return fmt.Sprintf("%c%d", "ui"[bit[uint](t.signed)], t.bits) }

func (t integer) kind() kind {
	switch {
	case t.bits == 16:
		return b16
	case t.bits == 64 && t.signed:
		return i64
	case t.bits == 64:
		return b64
	}
	return b32
}

func (t integer) value(x uint32) int64 {
	if t.signed {
		return signExtend(uint64(x), t.bits)
	}
	return int64(x) & (1<<(t.bits&63) - 1)
}

func (t integer) limits() (least, most int64) {
	if t.signed {
		return -1 << (t.bits - 1), 1<<(t.bits-1) - 1
	}
	return 0, 1<<t.bits - 1
}

func (t integer) saturate(x int64) uint32 {
	least, most := t.limits()
	return uint32(min(max(x, least), most))
}

// arithmetic makes an operation that wraps, or saturates when clamped. The first two
// sources are of one type; the third has the result's.
func arithmetic(result, factor integer, count int, f func(a, b, c int64) int64) vop {
	src := []kind{factor.kind(), factor.kind(), result.kind()}[:count]
	op := vop{dst: result.kind(), src: src, keepsHigh: count == 3}
	op.run = func(x *frame) {
		a, b, c, d := x.src[0], x.src[1], x.src[2], x.dst
		for i := range d[:x.lanes] {
			d[i] = uint32(f(factor.value(a[i&63]), factor.value(b[i&63]), result.value(c[i&63])))
		}
	}
	op.saturated = words(op.dst, src, func(a, b, c uint32) uint32 {
		return result.saturate(f(factor.value(a), factor.value(b), result.value(c)))
	}).run
	return op
}

func init() {
	for _, t := range []integer{{16, false}, {16, true}, {32, false}, {32, true}} {
		addIntegerArithmetic(t)
	}
	addShiftsAndLogic(b16)
	addShiftsAndLogic(b32)
	addBitFields()
	addCarries()
	addWideIntegers()
	useHostVectors()
}

// useHostVectors defines the commonest operations by one loop, or by two of which the second
// takes the first's result and the third source.
func useHostVectors() {
	type loop = func(d, a, b *vec)
	swapped := func(f loop) loop { return func(d, a, b *vec) { f(d, b, a) } }
	for name, loops := range map[string][]loop{
		"v_add_u32": {simd.Sum}, "v_and_b32": {simd.And}, "v_or_b32": {simd.Or}, "v_xor_b32": {simd.Xor},
		"v_lshlrev_b32": {simd.ShiftLeft}, "v_lshrrev_b32": {simd.ShiftRight},
		"v_add3_u32": {simd.Sum, simd.Sum}, "v_or3_b32": {simd.Or, simd.Or}, "v_and_or_b32": {simd.And, simd.Or},
		"v_lshl_add_u32": {swapped(simd.ShiftLeft), simd.Sum}, "v_lshl_or_b32": {swapped(simd.ShiftLeft), simd.Or},
		"v_add_lshl_u32": {simd.Sum, swapped(simd.ShiftLeft)},
	} {
		op := vop{dst: b32, src: kinds(b32, 1+len(loops)), saturated: vectorOps[name].saturated}
		op.run = func(x *frame) { loops[0](x.dst, x.src[0], x.src[1]) }
		if len(loops) == 2 {
			op.run = func(x *frame) {
				loops[0](x.dstHigh, x.src[0], x.src[1])
				loops[1](x.dst, x.dstHigh, x.src[2])
			}
		}
		vectorOps[name] = op
	}
}

func multiplyAdd(a, b, c int64) int64 { return a*b + c }

func addIntegerArithmetic(t integer) {
	add := func(name string, count int, f func(a, b, c int64) int64) {
		op := arithmetic(t, t, count, f)
		op.keepsHigh = op.keepsHigh || t.signed && (name == "add" || name == "sub")
		vectorOps[fmt.Sprintf("v_%s_%v", name, t)] = op
	}
	add("add", 2, func(a, b, _ int64) int64 { return a + b })
	add("sub", 2, func(a, b, _ int64) int64 { return a - b })
	add("subrev", 2, func(a, b, _ int64) int64 { return b - a })
	add("mul_lo", 2, multiplyAdd)
	add("mul_hi", 2, func(a, b, _ int64) int64 { return a * b >> 32 })
	add("mad", 3, multiplyAdd)
	add("min", 2, func(a, b, _ int64) int64 { return min(a, b) })
	add("max", 2, func(a, b, _ int64) int64 { return max(a, b) })
	add("min3", 3, func(a, b, c int64) int64 { return min(a, b, c) })
	add("max3", 3, func(a, b, c int64) int64 { return max(a, b, c) })
	add("med3", 3, func(a, b, c int64) int64 { return max(min(a, b), min(max(a, b), c)) })
	add("minmax", 3, func(a, b, c int64) int64 { return max(min(a, b), c) })
	add("maxmin", 3, func(a, b, c int64) int64 { return min(max(a, b), c) })
	word := integer{32, t.signed}
	if t.bits == 16 {
		legacy := arithmetic(t, t, 3, multiplyAdd)
		legacy.keepsHigh = false
		vectorOps[fmt.Sprintf("v_mad_legacy_%v", t)] = legacy
		vectorOps[fmt.Sprintf("v_mad_%v_%v", word, t)] = arithmetic(word, t, 3, multiplyAdd)
		vectorOps[fmt.Sprintf("v_cvt_%v_%v", word, t)] = arithmetic(word, t, 1, func(a, _, _ int64) int64 { return a })
		vectorOps[fmt.Sprintf("v_cvt_pk_%v_%v", t, word)] = words(b32, kinds(b32, 2), func(a, b, _ uint32) uint32 {
			return t.saturate(word.value(a))&0xffff | t.saturate(word.value(b))<<16
		})
		return
	}
	short, octet := integer{24, t.signed}, integer{8, t.signed}
	add("sad", 3, func(a, b, c int64) int64 { return max(a-b, b-a) + c })
	vectorOps[fmt.Sprintf("v_mul_%v_%v", t, short)] = arithmetic(t, short, 2, multiplyAdd)
	vectorOps[fmt.Sprintf("v_mad_%v_%v", t, short)] = arithmetic(t, short, 3, multiplyAdd)
	vectorOps[fmt.Sprintf("v_mul_hi_%v_%v", t, short)] = arithmetic(t, short, 2, func(a, b, _ int64) int64 { return a * b >> 32 })
	vectorOps[fmt.Sprintf("v_ashr_pk_%v_i32", octet)] = words(b16, kinds(b32, 3), func(a, b, c uint32) uint32 {
		return octet.saturate(int64(int32(a)>>(c&31)))&0xff | octet.saturate(int64(int32(b)>>(c&31)))<<8
	}).keepingHigh()
}

func addShiftsAndLogic(k kind) {
	n := k.bits()
	last := uint32(n - 1)
	add := func(pattern string, count int, f func(a, b, c uint32) uint32) {
		vectorOps[fmt.Sprintf(pattern, n)] = words(k, kinds(k, count), f)
	}
	add("v_lshlrev_b%d", 2, func(a, b, _ uint32) uint32 { return b << (a & last & 31) })
	add("v_lshrrev_b%d", 2, func(a, b, _ uint32) uint32 { return b >> (a & last & 31) })
	add("v_ashrrev_i%d", 2, func(a, b, _ uint32) uint32 { return uint32(signExtend(uint64(b), n) >> (a & last & 31)) })
	add("v_and_b%d", 2, func(a, b, _ uint32) uint32 { return a & b })
	add("v_or_b%d", 2, func(a, b, _ uint32) uint32 { return a | b })
	add("v_xor_b%d", 2, func(a, b, _ uint32) uint32 { return a ^ b })
	add("v_xnor_b%d", 2, func(a, b, _ uint32) uint32 { return ^(a ^ b) })
	add("v_not_b%d", 1, func(a, _, _ uint32) uint32 { return ^a })
	vectorOps[fmt.Sprintf("v_mov_b%d", n)] = vop{dst: k, src: kinds(k, 1), run: func(x *frame) { *x.dst = *x.src[0] }}
	vectorOps[fmt.Sprintf("v_cndmask_b%d", n)] = vop{dst: k, src: []kind{k, k, laneMask}, run: func(x *frame) {
		a, b, chosen, d := x.src[0], x.src[1], x.src[2], x.dst
		for i := range d {
			d[i] = a[i] ^ (a[i]^b[i])&-chosen[i]
		}
	}}
}

func addBitFields() {
	add := func(name string, count int, f func(a, b, c uint32) uint32) {
		vectorOps[name] = words(b32, kinds(b32, count), f)
	}
	add("v_xor3_b32", 3, func(a, b, c uint32) uint32 { return a ^ b ^ c })
	add("v_xad_u32", 3, func(a, b, c uint32) uint32 { return (a ^ b) + c })
	add("v_bfi_b32", 3, func(a, b, c uint32) uint32 { return a&b | ^a&c })
	add("v_bfm_b32", 2, func(a, b, _ uint32) uint32 { return (1<<(a&31) - 1) << (b & 31) })
	add("v_bfe_u32", 3, func(a, b, c uint32) uint32 { return a >> (b & 31) & (1<<(c&31) - 1) })
	add("v_bfe_i32", 3, func(a, b, c uint32) uint32 { return uint32(signedField(int64(int32(a)), uint64(b&31), uint64(c&31))) })
	add("v_alignbit_b32", 3, func(a, b, c uint32) uint32 { return uint32((uint64(a)<<32 | uint64(b)) >> (c & 31)) })
	add("v_alignbyte_b32", 3, func(a, b, c uint32) uint32 { return uint32((uint64(a)<<32 | uint64(b)) >> (c & 3 * 8)) })
	add("v_bfrev_b32", 1, func(a, _, _ uint32) uint32 { return bits.Reverse32(a) })
	add("v_bcnt_u32_b32", 2, func(a, b, _ uint32) uint32 { return uint32(bits.OnesCount32(a)) + b })
	add("v_ffbh_u32", 1, func(a, _, _ uint32) uint32 { return uint32(leadingZeros(uint64(a), 32)) })
	add("v_ffbh_i32", 1, func(a, _, _ uint32) uint32 { return uint32(leadingSigns(uint64(a), 32)) })
	add("v_ffbl_b32", 1, func(a, _, _ uint32) uint32 { return uint32(trailingZeros(uint64(a))) })
	add("v_perm_b32", 3, permuteBytes)
	octet, short := integer{8, false}, integer{16, true}
	vectorOps["v_sat_pk_u8_i16"] = words(b16, kinds(b32, 1), func(a, _, _ uint32) uint32 {
		return octet.saturate(short.value(a)) | octet.saturate(short.value(a>>16))<<8
	})
	for _, name := range []string{"v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"} {
		vectorOps[name] = vectorOps["v_mov_b32"]
	}
	for half, name := range []string{"v_mbcnt_lo_u32_b32", "v_mbcnt_hi_u32_b32"} {
		vectorOps[name] = vop{dst: b32, src: kinds(b32, 2), run: func(x *frame) {
			for lane := range x.dst {
				x.dst[lane] = uint32(bits.OnesCount32(x.src[0][lane]&uint32(ones(lane)>>(32*half)))) + x.src[1][lane]
			}
		}}
	}
}

func permuteBytes(high, low, selectors uint32) uint32 {
	pool, result := uint64(high)<<32|uint64(low), uint32(0)
	for shift := 0; shift < 32; shift += 8 {
		picked := uint8(0xff)
		switch s := uint8(selectors >> shift); {
		case s < 8:
			picked = uint8(pool >> (8 * s & 63))
		case s < 12:
			picked *= uint8(pool >> (16*(s-8) + 15) & 1)
		case s == 12:
			picked = 0
		}
		result |= uint32(picked) << shift
	}
	return result
}

func addCarries() {
	sum := func(a, b, carry uint64) (uint64, bool) { return carries(a + b + carry) }
	difference := func(a, b, borrow uint64) (uint64, bool) { return carries(a - b - borrow) }
	reversed := func(a, b, borrow uint64) (uint64, bool) { return carries(b - a - borrow) }
	alone, chained := kinds(b32, 2), []kind{b32, b32, laneMask}
	maps.Copy(vectorOps, map[string]vop{
		"v_add_co_u32":     wide(b32, alone, sum).carrying(),
		"v_sub_co_u32":     wide(b32, alone, difference).carrying(),
		"v_subrev_co_u32":  wide(b32, alone, reversed).carrying(),
		"v_addc_co_u32":    wide(b32, chained, sum).carrying(),
		"v_subb_co_u32":    wide(b32, chained, difference).carrying(),
		"v_subbrev_co_u32": wide(b32, chained, reversed).carrying(),
	})
}

func addWideIntegers() {
	maps.Copy(vectorOps, map[string]vop{
		"v_mov_b64":      wide(b64, kinds(b64, 1), func(a, _, _ uint64) (uint64, bool) { return a, false }),
		"v_lshlrev_b64":  wide(b64, []kind{b32, b64}, func(a, b, _ uint64) (uint64, bool) { return b << (a & 63), false }),
		"v_lshrrev_b64":  wide(b64, []kind{b32, b64}, func(a, b, _ uint64) (uint64, bool) { return b >> (a & 63), false }),
		"v_ashrrev_i64":  wide(b64, []kind{b32, i64}, func(a, b, _ uint64) (uint64, bool) { return uint64(int64(b) >> (a & 63)), false }),
		"v_lshl_add_u64": wide(b64, []kind{b64, b32, b64}, func(a, b, c uint64) (uint64, bool) { return a<<(b&7) + c, false }),
		"v_mad_u64_u32": wide(b64, []kind{b32, b32, b64}, func(a, b, c uint64) (uint64, bool) {
			return a*b + c, a*b+c < c
		}).carrying(),
		"v_mad_i64_i32": wide(b64, []kind{b32, b32, i64}, func(a, b, c uint64) (uint64, bool) {
			product := uint64(s32(a) * s32(b))
			sum, carry := bits.Add64(product, c, 0)
			return sum, product>>63^c>>63^carry == 1
		}).carrying(),
	})
}

// truthTable makes v_bitop3, whose table is indexed by the bits of a, b and c, a highest.
func truthTable(k kind, table int64) vop {
	return words(k, kinds(k, 3), func(a, b, c uint32) (result uint32) {
		for row := range uint32(8) {
			result |= (a ^ (row>>2 - 1)) & (b ^ (row>>1&1 - 1)) & (c ^ (row&1 - 1)) & -uint32(table>>row&1)
		}
		return result
	}).keepingHigh()
}

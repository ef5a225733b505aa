package machine

import (
	"fmt"
	"math/bits"
)

// sop is a scalar operation. It returns its result and the new SCC.
type sop struct {
	dst, a, b kind
	form      scalarForm
	run       func(a, b uint64, scc bool) (uint64, bool)
	setsSCC   bool
	readsSCC  bool
}

type scalarForm int

const (
	plain     scalarForm = iota
	inPlace              // the destination is the first source too
	immediate            // likewise, and the second is a signed 16-bit number
	saveExec             // the second source is EXEC, which takes the result; the destination saves it
)

var scalarOps = map[string]sop{}

// quiet makes an operation that leaves SCC alone.
func quiet(dst, a, b kind, f func(a, b uint64) uint64) sop {
	return sop{dst: dst, a: a, b: b, run: func(a, b uint64, scc bool) (uint64, bool) { return f(a, b), scc }}
}

// nonzero makes an operation that sets SCC if its result is not zero.
func nonzero(dst, a, b kind, f func(a, b uint64) uint64) sop {
	keep := ones(dst.bits())
	return sop{dst: dst, a: a, b: b, setsSCC: true, run: func(a, b uint64, _ bool) (uint64, bool) {
		result := f(a, b) & keep
		return result, result != 0
	}}
}

// flagged makes a 32-bit operation with its own rule for SCC.
func flagged(f func(a, b uint64) (uint64, bool)) sop {
	return sop{dst: b32, a: b32, b: b32, setsSCC: true, run: func(a, b uint64, _ bool) (uint64, bool) { return f(a, b) }}
}

func predicate(a, b kind, f func(a, b uint64) bool) sop {
	return sop{a: a, b: b, setsSCC: true, run: func(a, b uint64, _ bool) (uint64, bool) { return 0, f(a, b) }}
}

func (op sop) as(form scalarForm) sop {
	op.form = form
	return op
}

func s32(x uint64) int64 { return int64(int32(x)) }

func overflows(x int64) (uint64, bool) { return uint64(x), x != int64(int32(x)) }

func carries(x uint64) (uint64, bool) { return x, x>>32 != 0 }

// leadingZeros counts within some bits, and gives -1 for zero.
func leadingZeros(x uint64, width int) uint64 {
	if x == 0 {
		return ones(32)
	}
	return uint64(width - bits.Len64(x))
}

// leadingSigns counts the bits that equal the sign, and gives -1 if all do.
func leadingSigns(x uint64, width int) uint64 {
	n := signExtend(x, width)
	return leadingZeros(uint64(n^n>>63), width)
}

func trailingZeros(x uint64) uint64 {
	if x == 0 {
		return ones(32)
	}
	return uint64(bits.TrailingZeros64(x))
}

var bitwise = map[string]func(a, b uint64) uint64{
	"and":   func(a, b uint64) uint64 { return a & b },
	"or":    func(a, b uint64) uint64 { return a | b },
	"xor":   func(a, b uint64) uint64 { return a ^ b },
	"nand":  func(a, b uint64) uint64 { return ^(a & b) },
	"nor":   func(a, b uint64) uint64 { return ^(a | b) },
	"xnor":  func(a, b uint64) uint64 { return ^(a ^ b) },
	"andn1": func(a, b uint64) uint64 { return ^a & b },
	"andn2": func(a, b uint64) uint64 { return a &^ b },
	"orn1":  func(a, b uint64) uint64 { return ^a | b },
	"orn2":  func(a, b uint64) uint64 { return a | ^b },
}

func init() {
	addScalarBitOps(b32)
	addScalarBitOps(b64)
	addScalarArithmetic()
	addScalarComparisons()
}

func addScalarBitOps(k kind) {
	n := k.bits()
	last := uint64(n - 1)
	add := func(pattern string, op sop) { scalarOps[fmt.Sprintf(pattern, n)] = op }
	for name, f := range bitwise {
		add("s_"+name+"_b%d", nonzero(k, k, k, f))
		add("s_"+name+"_saveexec_b%d", nonzero(k, k, k, f).as(saveExec))
	}
	choose := func(a, b uint64, scc bool) (uint64, bool) {
		if scc {
			return a, scc
		}
		return b, scc
	}
	add("s_cselect_b%d", sop{dst: k, a: k, b: k, readsSCC: true, run: choose})
	add("s_cmov_b%d", sop{dst: k, a: k, b: k, readsSCC: true, form: inPlace,
		run: func(a, b uint64, scc bool) (uint64, bool) { return choose(b, a, scc) }})
	add("s_mov_b%d", quiet(k, k, none, func(a, _ uint64) uint64 { return a }))
	add("s_not_b%d", nonzero(k, k, none, func(a, _ uint64) uint64 { return ^a }))
	add("s_brev_b%d", quiet(k, k, none, func(a, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - n) }))
	add("s_lshl_b%d", nonzero(k, k, b32, func(a, b uint64) uint64 { return a << (b & last) }))
	add("s_lshr_b%d", nonzero(k, k, b32, func(a, b uint64) uint64 { return a >> (b & last) }))
	add("s_ashr_i%d", nonzero(k, k, b32, func(a, b uint64) uint64 { return uint64(signExtend(a, n) >> (b & last)) }))
	add("s_bfm_b%d", quiet(k, b32, b32, func(a, b uint64) uint64 { return ones(int(a&last)) << (b & last) }))
	add("s_bfe_u%d", nonzero(k, k, b32, func(a, b uint64) uint64 { return a >> (b & last) & ones(int(b>>16&127)) }))
	add("s_bfe_i%d", nonzero(k, k, b32, func(a, b uint64) uint64 { return signedField(signExtend(a, n), b&last, b>>16&127) }))
	add("s_bcnt1_i32_b%d", nonzero(b32, k, none, func(a, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) }))
	add("s_bcnt0_i32_b%d", nonzero(b32, k, none, func(a, _ uint64) uint64 { return uint64(n - bits.OnesCount64(a)) }))
	add("s_ff1_i32_b%d", quiet(b32, k, none, func(a, _ uint64) uint64 { return trailingZeros(a) }))
	add("s_ff0_i32_b%d", quiet(b32, k, none, func(a, _ uint64) uint64 { return trailingZeros(^a & ones(n)) }))
	add("s_flbit_i32_b%d", quiet(b32, k, none, func(a, _ uint64) uint64 { return leadingZeros(a, n) }))
	add("s_flbit_i32_i%d", quiet(b32, k, none, func(a, _ uint64) uint64 { return leadingSigns(a, n) }))
	add("s_bitset0_b%d", quiet(k, k, b32, func(a, b uint64) uint64 { return a &^ (1 << (b & last)) }).as(inPlace))
	add("s_bitset1_b%d", quiet(k, k, b32, func(a, b uint64) uint64 { return a | 1<<(b&last) }).as(inPlace))
	add("s_bitcmp0_b%d", predicate(k, b32, func(a, b uint64) bool { return a>>(b&last)&1 == 0 }))
	add("s_bitcmp1_b%d", predicate(k, b32, func(a, b uint64) bool { return a>>(b&last)&1 == 1 }))
}

func signedField(x int64, offset, width uint64) uint64 {
	if width == 0 {
		return 0
	}
	return uint64(signExtend(uint64(x>>offset), int(min(width, 64))))
}

func addScalarArithmetic() {
	pick := func(first bool, a, b uint64) (uint64, bool) {
		if first {
			return a, true
		}
		return b, false
	}
	binary := func(f func(a, b uint64) uint64) sop { return quiet(b32, b32, b32, f) }
	withCarry := func(f func(a, b, carry uint64) uint64) sop {
		return sop{dst: b32, a: b32, b: b32, setsSCC: true, readsSCC: true,
			run: func(a, b uint64, scc bool) (uint64, bool) { return carries(f(a, b, bit[uint64](scc))) }}
	}
	for name, op := range map[string]sop{
		"s_add_u32":         flagged(func(a, b uint64) (uint64, bool) { return carries(a + b) }),
		"s_sub_u32":         flagged(func(a, b uint64) (uint64, bool) { return carries(a - b) }),
		"s_add_i32":         flagged(func(a, b uint64) (uint64, bool) { return overflows(s32(a) + s32(b)) }),
		"s_sub_i32":         flagged(func(a, b uint64) (uint64, bool) { return overflows(s32(a) - s32(b)) }),
		"s_addc_u32":        withCarry(func(a, b, carry uint64) uint64 { return a + b + carry }),
		"s_subb_u32":        withCarry(func(a, b, carry uint64) uint64 { return a - b - carry }),
		"s_min_i32":         flagged(func(a, b uint64) (uint64, bool) { return pick(s32(a) < s32(b), a, b) }),
		"s_max_i32":         flagged(func(a, b uint64) (uint64, bool) { return pick(s32(a) > s32(b), a, b) }),
		"s_min_u32":         flagged(func(a, b uint64) (uint64, bool) { return pick(a < b, a, b) }),
		"s_max_u32":         flagged(func(a, b uint64) (uint64, bool) { return pick(a > b, a, b) }),
		"s_mul_i32":         binary(func(a, b uint64) uint64 { return a * b }),
		"s_mul_hi_u32":      binary(func(a, b uint64) uint64 { return a * b >> 32 }),
		"s_mul_hi_i32":      binary(func(a, b uint64) uint64 { return uint64(s32(a) * s32(b) >> 32) }),
		"s_pack_ll_b32_b16": binary(func(a, b uint64) uint64 { return a&0xffff | b<<16 }),
		"s_pack_lh_b32_b16": binary(func(a, b uint64) uint64 { return a&0xffff | b&^0xffff }),
		"s_pack_hl_b32_b16": binary(func(a, b uint64) uint64 { return a>>16 | b<<16 }),
		"s_pack_hh_b32_b16": binary(func(a, b uint64) uint64 { return a>>16 | b&^0xffff }),
		"s_add_u64":         quiet(b64, b64, b64, func(a, b uint64) uint64 { return a + b }),
		"s_sub_u64":         quiet(b64, b64, b64, func(a, b uint64) uint64 { return a - b }),
		"s_mul_u64":         quiet(b64, b64, b64, func(a, b uint64) uint64 { return a * b }),
		"s_abs_i32":         nonzero(b32, b32, none, func(a, _ uint64) uint64 { return uint64(max(s32(a), -s32(a))) }),
		"s_absdiff_i32":     nonzero(b32, b32, b32, func(a, b uint64) uint64 { return uint64(max(s32(a-b), -s32(a-b))) }),
		"s_sext_i32_i8":     quiet(b32, b32, none, func(a, _ uint64) uint64 { return uint64(int8(a)) }),
		"s_sext_i32_i16":    quiet(b32, b32, none, func(a, _ uint64) uint64 { return uint64(int16(a)) }),
		"s_movk_i32":        quiet(b32, b32, none, func(a, _ uint64) uint64 { return uint64(int16(a)) }),
		"s_cvt_hi_f32_f16":  quiet(b32, b32, none, func(a, _ uint64) uint64 { return f32.round(f16.value(a >> 16)) }),
	} {
		scalarOps[name] = op
	}
	for shift := 1; shift <= 4; shift++ {
		scalarOps[fmt.Sprintf("s_lshl%d_add_u32", shift)] = flagged(func(a, b uint64) (uint64, bool) { return carries(a<<shift + b) })
	}
	scalarOps["s_flbit_i32"] = scalarOps["s_flbit_i32_i32"]
	scalarOps["s_addk_i32"] = scalarOps["s_add_i32"].as(immediate)
	scalarOps["s_mulk_i32"] = scalarOps["s_mul_i32"].as(immediate)
	scalarOps["s_cmovk_i32"] = scalarOps["s_cmov_b32"].as(immediate)
}

func addScalarComparisons() {
	for name, accepts := range integerRelations {
		signed := func(a, b uint64) bool { return accepts&order(s32(a), s32(b)) != 0 }
		unsigned := func(a, b uint64) bool { return accepts&order(a, b) != 0 }
		scalarOps["s_cmp_"+name+"_i32"] = predicate(b32, b32, signed)
		scalarOps["s_cmp_"+name+"_u32"] = predicate(b32, b32, unsigned)
		scalarOps["s_cmp_"+name+"_u64"] = predicate(b64, b64, unsigned)
		scalarOps["s_cmpk_"+name+"_i32"] = predicate(b32, b32, func(a, b uint64) bool { return signed(a, uint64(int16(b))) })
		scalarOps["s_cmpk_"+name+"_u32"] = predicate(b32, b32, func(a, b uint64) bool { return unsigned(a, b&0xffff) })
	}
}

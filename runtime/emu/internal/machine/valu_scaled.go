package machine

import (
	"fmt"
	"math"
	"regexp"

	"tilec/runtime/emu/internal/minifloat"
)

var (
	scaledWidening  = regexp.MustCompile(`^v_cvt_scalef32_(pk_)?(f32|f16|bf16)_(fp8|bf8|fp4)$`)
	scaledNarrowing = regexp.MustCompile(`^v_cvt_scalef32_pk_(fp8|bf8|fp4)_(f32|f16|bf16)$`)
	wideKinds       = map[string]kind{"f32": f32, "f16": f16, "bf16": bf16}
)

// powerOfTwo reads an e8m0 scale.
func powerOfTwo(exponent uint8) float64 {
	if exponent == 0xff {
		return math.NaN()
	}
	return math.Float64frombits((uint64(exponent) + 1023 - 127) << 52)
}

// scaledConversion returns gfx950's conversions, whose last source is an f32 of which only
// the exponent counts.
func (d *decoder) scaledConversion() (vop, bool) {
	format := func(name string) *minifloat.Format {
		if name == "fp4" {
			return minifloat.E2M1
		}
		return d.arch.byteFloat(name)
	}
	if match := scaledWidening.FindStringSubmatch(d.name); match != nil {
		return d.widenAndMultiply(wideKinds[match[2]], format(match[3]), 1+int(bit[uint](match[1] != ""))), true
	}
	if match := scaledNarrowing.FindStringSubmatch(d.name); match != nil {
		return d.divideAndNarrow(format(match[1]), wideKinds[match[2]]), true
	}
	return vop{}, false
}

// resultIn puts an operation's result in one byte or half of its register.
func (d *decoder) resultIn(unit string, index uint) {
	d.Modifiers["dst_sel"], d.Modifiers["dst_unused"] = fmt.Sprintf("%s_%d", unit, index), "UNUSED_PRESERVE"
}

func (d *decoder) widenAndMultiply(to kind, from *minifloat.Format, count int) vop {
	selects := d.bits("op_sel", 0)
	dst, first := map[int]kind{16: b16, 32: b32, 64: b64}[count*to.bits()], int(selects&3)*count
	if dst == b16 {
		d.resultIn("WORD", selects>>2)
	}
	values := from.Values()
	return wide(dst, kinds(b32, 2), func(a, scale, _ uint64) (result uint64, _ bool) {
		for i := range count {
			value := values[a>>((first+i)*from.Bits())&ones(from.Bits())]
			result |= to.round(float64(value)*powerOfTwo(uint8(scale>>23))) << (i * to.bits())
		}
		return result, false
	})
}

func (d *decoder) divideAndNarrow(to *minifloat.Format, from kind) vop {
	if to.Bits() == 4 {
		d.resultIn("BYTE", d.bits("op_sel", 0)>>2)
	}
	pair := func(low, high, scale uint32) uint32 {
		narrow := func(bits uint32) uint32 {
			x := from.value(uint64(bits))
			return to.Encode(math.Copysign(x/powerOfTwo(uint8(scale>>23)), x))
		}
		return narrow(low) | narrow(high)<<to.Bits()
	}
	if from == f32 {
		return words(b16, []kind{f32, f32, b32}, pair).keepingHigh()
	}
	if o := d.operand(1); o.Neg || o.Abs {
		d.refuse("the emulator cannot change the signs of a pair in %s", d.Mnemonic)
	}
	return words(b16, kinds(b32, 2), func(a, scale, _ uint32) uint32 { return pair(a&0xffff, a>>16, scale) }).keepingHigh()
}

package machine

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

func init() {
	for _, t := range []integer{{16, true}, {16, false}, {8, true}, {8, false}, {4, true}, {4, false}} {
		result := integer{32, t.signed}
		vectorOps[fmt.Sprintf("v_dot%d_%v_%v", 32/t.bits, result, t)] = integerDot(t, t)
		vectorOps[fmt.Sprintf("v_dot%dc_%v_%v", 32/t.bits, result, t)] = integerDot(t, t).accumulating()
	}
	for _, t := range []integer{{16, false}, {8, false}} {
		vectorOps[fmt.Sprintf("v_sad_%v", t)] = reduction(t, t, func(a, b int64) int64 { return max(a-b, b-a) })
	}
}

// reduction sums a function of the elements packed in two words, onto a third.
func reduction(left, right integer, f func(a, b int64) int64) vop {
	result := integer{32, left.signed || right.signed}
	return arithmetic(result, integer{32, false}, 3, func(a, b, sum int64) int64 {
		for shift := 0; shift < 32; shift += left.bits {
			sum += f(left.value(uint32(a>>shift)), right.value(uint32(b>>shift)))
		}
		return sum
	})
}

func integerDot(left, right integer) vop {
	return reduction(left, right, func(a, b int64) int64 { return a * b })
}

var (
	pairDotName = regexp.MustCompile(`^v_dot2(c?)_(f32|f16|bf16)_(f16|bf16)$`)
	byteDotName = regexp.MustCompile(`^v_dot4_f32_(fp8|bf8)_(fp8|bf8)$`)
)

// dot returns the dot products that depend on a modifier or on the architecture.
func (d *decoder) dot() (vop, bool) {
	if d.name == "v_dot4_i32_iu8" || d.name == "v_dot8_i32_iu4" {
		width, signs := int(d.name[len(d.name)-1]-'0'), d.bits("neg_lo", 0)
		return integerDot(integer{width, signs&1 != 0}, integer{width, signs&2 != 0}), true
	}
	if match := pairDotName.FindStringSubmatch(d.name); match != nil {
		op := d.pairDot(wideKinds[match[2]], wideKinds[match[3]])
		op.accumulates = match[1] != ""
		return op, true
	}
	if match := byteDotName.FindStringSubmatch(d.name); match != nil && d.arch.fp8 != nil {
		left, right := d.arch.byteFloat(match[1]).Values(), d.arch.byteFloat(match[2]).Values()
		return words(f32, []kind{b32, b32, f32}, func(a, b, c uint32) uint32 {
			sum := f32.value(uint64(c))
			for shift := 0; shift < 32; shift += 8 {
				sum += float64(left[a>>shift&0xff]) * float64(right[b>>shift&0xff])
			}
			return uint32(f32.round(sum))
		}), true
	}
	return vop{}, false
}

// pairDot multiplies the halves of two words and adds them to a third source.
func (d *decoder) pairDot(result, factor kind) vop {
	selects, negates := [2]uint{0, 3}, [2]uint{}
	if result == f32 && !strings.HasPrefix(d.name, "v_dot2c") {
		selects, negates = [2]uint{d.bits("op_sel", 0), d.bits("op_sel_hi", 7)}, [2]uint{d.bits("neg_lo", 0), d.bits("neg_hi", 0)}
		if len(d.Operands) > 3 {
			d.Operands[3].Neg = negates[0]&4 != 0
		}
	}
	for i := 1; i <= 2; i++ {
		if o := d.operand(i); o.Neg || o.Abs || o.Class == listing.Float {
			d.refuse("the emulator expects plain pairs in %s", d.Mnemonic)
		}
	}
	flushes := d.arch.flushesProducts
	element := func(word uint32, source, half int) float64 {
		bits := word>>(selects[half]>>source&1*16)&0xffff ^ uint32(negates[half]>>source&1)<<15
		if flushes && bits&uint32(factor.round(math.Inf(1))) == 0 {
			bits &= 0x8000
		}
		return factor.value(uint64(bits))
	}
	return words(result, []kind{b32, b32, result}, func(a, b, c uint32) uint32 {
		return uint32(result.round(element(a, 0, 0)*element(b, 1, 0) + element(a, 0, 1)*element(b, 1, 1) + result.value(uint64(c))))
	})
}

package machine

import (
	"fmt"
	"maps"
	"math"

	"tilec/runtime/emu/internal/minifloat"
)

// truncate rounds toward zero and saturates. A NaN becomes 0.
func (t integer) truncate(x float64) uint32 {
	if math.IsNaN(x) {
		return 0
	}
	return t.saturate(int64(min(max(x, -1<<40), 1<<40)))
}

func conversion(to, from kind, f func(uint64) uint64) vop {
	if to.bits() < 64 && from.bits() < 64 {
		return words(to, kinds(from, 1), func(a, _, _ uint32) uint32 { return uint32(f(uint64(a))) })
	}
	return wide(to, kinds(from, 1), func(a, _, _ uint64) (uint64, bool) { return f(a), false })
}

// pairOf narrows two f32 into the low and the next field of a result.
func pairOf(to kind, narrow func(float64) uint32) vop {
	return words(to, kinds(f32, 2), func(a, b, _ uint32) uint32 {
		return narrow(f32.value(uint64(a))) | narrow(f32.value(uint64(b)))<<(to.bits()/2)
	})
}

func init() {
	for name, k := range floatKinds {
		for other, from := range floatKinds {
			vectorOps["v_cvt_"+name+"_"+other] = conversion(k, from, func(a uint64) uint64 { return k.round(from.value(a)) })
		}
		for _, t := range []integer{{min(k.bits(), 32), true}, {min(k.bits(), 32), false}} {
			vectorOps[fmt.Sprintf("v_cvt_%s_%v", name, t)] = conversion(k, t.kind(), func(a uint64) uint64 { return k.round(float64(t.value(uint32(a)))) })
			vectorOps[fmt.Sprintf("v_cvt_%v_%s", t, name)] = conversion(t.kind(), k, func(a uint64) uint64 { return uint64(t.truncate(k.value(a))) })
		}
	}
	for i := range 4 {
		vectorOps[fmt.Sprintf("v_cvt_f32_ubyte%d", i)] = conversion(f32, b32, func(a uint64) uint64 { return f32.round(float64(a >> (8 * i) & 0xff)) })
	}
	floorPlus := func(bias float64) vop {
		return conversion(b32, f32, func(a uint64) uint64 { return uint64(integer{32, true}.truncate(math.Floor(f32.value(a) + bias))) })
	}
	maps.Copy(vectorOps, map[string]vop{
		"v_cvt_f32_i32":         words(f32, kinds(b32, 1), func(a, _, _ uint32) uint32 { return math.Float32bits(float32(int32(a))) }),
		"v_cvt_f32_bf16":        conversion(f32, bf16, func(a uint64) uint64 { return a << 16 }),
		"v_cvt_off_f32_i4":      conversion(f32, b32, func(a uint64) uint64 { return f32.round(float64(signExtend(a, 4)) / 16) }),
		"v_cvt_flr_i32_f32":     floorPlus(0),
		"v_cvt_floor_i32_f32":   floorPlus(0),
		"v_cvt_rpi_i32_f32":     floorPlus(0.5),
		"v_cvt_nearest_i32_f32": floorPlus(0.5),
		"v_cvt_pkrtz_f16_f32":   pairOf(b32, minifloat.F16.Truncate),
		"v_cvt_pk_f16_f32":      pairOf(b32, minifloat.F16.Encode),
		"v_cvt_pk_bf16_f32":     pairOf(b32, minifloat.BF16.Encode),
		"v_cvt_pk_i16_f32":      pairOf(b32, func(x float64) uint32 { return integer{16, true}.truncate(x) & 0xffff }),
		"v_cvt_pk_u16_f32":      pairOf(b32, integer{16, false}.truncate),
		"v_pack_b32_f16":        words(b32, kinds(f16, 2), func(a, b, _ uint32) uint32 { return a | b<<16 }),
		"v_cvt_pk_u8_f32": words(b32, []kind{f32, b32, b32}, func(a, b, c uint32) uint32 {
			return c&^(0xff<<(b&3*8)) | integer{8, false}.truncate(math.RoundToEven(f32.value(uint64(a))))<<(b&3*8)
		}),
	})
}

// parameterised returns the operations that depend on a modifier or on the architecture.
func (d *decoder) parameterised() (vop, bool) {
	switch d.name {
	case "v_bitop3_b32":
		return truthTable(b32, d.number("bitop3", 0)), true
	case "v_bitop3_b16":
		return truthTable(b16, d.number("bitop3", 0)), true
	case "v_movrels_b32":
		d.indexed = 1
		return vectorOps["v_mov_b32"], true
	case "v_movreld_b32":
		d.indexed = 1 << 3
		return vectorOps["v_mov_b32"], true
	}
	if op, ok := d.dot(); ok || d.arch.fp8 == nil {
		return op, ok
	}
	switch d.name {
	case "v_cvt_f32_fp8", "v_cvt_f32_bf8":
		values, shift := d.arch.byteFloat(d.name[len("v_cvt_f32_"):]).Values(), 8*d.number("byte_sel", 0)
		return words(f32, kinds(b32, 1), func(a, _, _ uint32) uint32 { return math.Float32bits(values[a>>shift&0xff]) }), true
	case "v_cvt_pk_f32_fp8", "v_cvt_pk_f32_bf8":
		values := d.arch.byteFloat(d.name[len("v_cvt_pk_f32_"):]).Values()
		return conversion(b64, b16, func(a uint64) uint64 {
			return uint64(math.Float32bits(values[a&0xff])) | uint64(math.Float32bits(values[a>>8]))<<32
		}), true
	case "v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32":
		return pairOf(b16, d.arch.byteFloat(d.name[len("v_cvt_pk_"):][:3]).Encode).keepingHigh(), true
	}
	return d.scaledConversion()
}

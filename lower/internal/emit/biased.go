package emit

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// A small integer becomes a float without a conversion: put into the mantissa of 1024, the f16
// whose last place is 1, the integer q gives 1024 + q. Subtracting that bias together with the
// zero point leaves the exact difference. For the nibbles 5 and 3 of two words, less 8:
//
//	permute    0x??A3??C5   each half gets the byte of its field
//	blend      0x64036405   1027, 1029
//	subtract   0x64086408   1032, 1032, which leaves −5, −3
//
// A field that starts at bit 4 of its byte needs no shift: it goes into 64, whose last place is 1/16.

// difference is a pair of integers, each a bit field less a zero point plus a constant.
type difference struct {
	fields    [2]bitField
	points    [2]*simt.Value // both or neither are nil
	constants [2]float64
	// The range of point − constant.
	least, most int64
}

func differenceOf(pair []*simt.Value) (d difference, ok bool) {
	for i, v := range pair {
		var constant, lo, hi int64
		if v.Code == ir.Add && v.Args[1].Code == ir.Const {
			v, constant = v.Args[0], v.Args[1].Imm
		}
		x, point := v.Difference()
		if x == nil {
			return d, false
		}
		if point != nil {
			lo, hi = fieldOf(point).bounds()
			least, most := point.Range()
			lo, hi = max(lo, least), min(hi, most)
		}
		d.fields[i], d.points[i], d.constants[i] = fieldOf(x), point, float64(constant)
		// The range includes that of the constant alone, and 0.
		d.least, d.most = min(d.least, lo-constant, -constant), max(d.most, hi-constant, -constant)
	}
	return d, alike(d.fields) && (d.points[0] == nil) == (d.points[1] == nil)
}

func alike(fields [2]bitField) bool {
	return fields[0].bits == fields[1].bits && fields[0].signed == fields[1].signed
}

// differencePair matches bit fields, less a zero point.
func (e *Emitter) differencePair(pair []*simt.Value, t elem.Type) pairBuilder {
	d, ok := differenceOf(pair)
	if !ok {
		return nil
	}
	return e.unpackDifference(d, t)
}

// unpackDifference returns nil unless t holds every value of the difference.
func (e *Emitter) unpackDifference(d difference, t elem.Type) pairBuilder {
	mantissa := t.Format().Mantissa
	if d.fields[0].bits > max(mantissa, 8) {
		return nil
	}
	exact := func(lo, hi int64) bool { return max(-lo, hi) <= 2<<mantissa }
	lo, hi := d.fields[0].bounds()
	if !exact(lo-d.most, hi-d.least) {
		return nil
	}
	// Flipping the sign bit of a signed field adds −lo.
	apply, largestBias := e.backend.Pairs(t), 1<<mantissa-lo
	switch {
	case d.fields[0].bits > mantissa:
		return func() Value { return e.plusPoints(e.centredBytes(d.fields), d, float64(lo+128), t) }
	case exact(d.least, largestBias+d.most):
		return func() Value {
			biased, b := e.biasedPair(d.fields, t, -lo)
			return e.lessPoints(biased, b.less(d.constants), d.points, t)
		}
	case d.points[0] != nil && lo == 0 && exact(-d.most, largestBias+hi-d.least):
		return func() Value { // t does not hold the bias plus the point, but their difference, so the integers count down
			downward, b := e.biasedPair(d.fields, t, hi)
			return apply(ir.Sub, e.pointPair(d.points, b.constant[0]+d.constants[0], b.constant[1]+d.constants[1], t), downward)
		}
	}
	return func() Value {
		biased, b := e.biasedPair(d.fields, t, -lo)
		return e.plusPoints(apply(ir.Sub, biased, e.biasPair(b, t)), d, 0, t)
	}
}

// plusPoints finishes a difference whose fields have become floats, which are too small by lacking.
func (e *Emitter) plusPoints(values Value, d difference, lacking float64, t elem.Type) Value {
	low, high := d.constants[0]+lacking, d.constants[1]+lacking
	switch {
	case d.points[0] != nil:
		return e.backend.Pairs(t)(ir.Add, values, e.pointPair(d.points, low, high, t))
	case low != 0 || high != 0:
		return e.backend.Pairs(t)(ir.Add, values, pairOf(t, [2]float64{low, high}))
	}
	return values
}

// centredBytes converts 8-bit fields to bf16, less 128 if they are unsigned. The mantissa has no room
// for the top bit, which instead chooses whether 128 or 256 is subtracted.
func (e *Emitter) centredBytes(fields [2]bitField) Value {
	const bits128, bits256 = 0x4300, 0x4380
	pair, _, shift := e.gatherFields(fields, 8)
	if shift != nil {
		pair = e.NewLShr(pair, e.bitInByte(shift))
	}
	var subtracted int64 = bits256
	if fields[0].signed {
		subtracted = bits128
	}
	return e.backend.Pairs(elem.BF16)(ir.Sub, e.backend.Blend(pair, 0x7F*both, bits128*both), e.backend.Blend(pair, 0x80*both, subtracted*both))
}

// bias is what the integer 0 becomes in each half of a word.
type bias struct {
	constant [2]float64
	shift    *simt.Value // if not nil, add the float whose mantissa has the value 1 at bit shift % 8
}

func (b bias) less(values [2]float64) bias {
	return bias{[2]float64{b.constant[0] - values[0], b.constant[1] - values[1]}, b.shift}
}

type biasKey struct {
	bias
	points [2]*simt.Value
	t      elem.Type
}

func (e *Emitter) biasPair(b bias, t elem.Type) Value {
	if b.shift == nil {
		return pairOf(t, b.constant)
	}
	return e.Once(biasKey{bias: b, t: t}, b.shift.Depth, func() Value {
		if b.constant != [2]float64{} {
			return e.backend.Pairs(t)(ir.Add, e.biasPair(bias{shift: b.shift}, t), pairOf(t, b.constant))
		}
		mantissa := t.Format().Mantissa
		return e.NewSub(twice(t, float64(int(1)<<mantissa)), e.NewMul(e.bitInByte(b.shift), I32(both<<mantissa)))
	})
}

// lessPoints subtracts a bias and zero points in one instruction. Their sum is shared by a group.
func (e *Emitter) lessPoints(biased Value, b bias, points [2]*simt.Value, t elem.Type) Value {
	apply := e.backend.Pairs(t)
	if points[0] == nil {
		return apply(ir.Sub, biased, e.biasPair(b, t))
	}
	fields := [2]bitField{fieldOf(points[0]), fieldOf(points[1])}
	packed := alike(fields) && !fields[0].isElement() && !fields[0].signed && fields[0].bits < t.Format().Mantissa
	if !packed && b.shift == nil {
		return apply(ir.Add, biased, e.pointPair(points, -b.constant[0], -b.constant[1], t))
	}
	sum := e.Once(biasKey{b, points, t}, depthOf(points[0], points[1], b.shift), func() Value {
		if !packed {
			return apply(ir.Sub, e.biasPair(bias{shift: b.shift}, t), e.pointPair(points, -b.constant[0], -b.constant[1], t))
		}
		biasedPoints, own := e.biasedPair(fields, t, 0)
		holds := func(x float64) bool { return t.Decode(t.Encode(x)) == x }
		switch gap := b.less(own.constant).constant; {
		case own == b:
			return biasedPoints
		case own.shift == b.shift && holds(gap[0]) && holds(gap[1]):
			return apply(ir.Add, biasedPoints, pairOf(t, gap))
		}
		return apply(ir.Add, apply(ir.Sub, biasedPoints, e.biasPair(own, t)), e.biasPair(b, t))
	})
	return apply(ir.Sub, biased, sum)
}

type pointKey struct {
	points [2]*simt.Value
	added  [2]float64
	t      elem.Type
}

// pointPair returns constants less zero points, which every element of a group shares.
func (e *Emitter) pointPair(points [2]*simt.Value, low, high float64, t elem.Type) Value {
	return e.Once(pointKey{points, [2]float64{low, high}, t}, depthOf(points[:]...), func() Value {
		return e.backend.Narrow(t, e.NewFSub(F32(low), e.float(points[0], elem.F32)), e.NewFSub(F32(high), e.float(points[1], elem.F32)))
	})
}

type maskKey struct {
	shift *simt.Value
	bits  int
}

// biasedPair drops two fields, with some bits flipped, into the mantissas of floats.
func (e *Emitter) biasedPair(fields [2]bitField, t elem.Type, flip int64) (Value, bias) {
	bits, mantissa := fields[0].bits, t.Format().Mantissa
	pair, starts, shift := e.gatherFields(fields, mantissa)
	if shift != nil {
		if last := 8 - min(8, int(shift.Align())); flip == 0 && last+bits <= mantissa {
			mask := e.Once(maskKey{shift, bits}, shift.Depth, func() Value { return e.NewShl(I32((1<<bits-1)*both), e.bitInByte(shift)) })
			return e.NewOr(e.NewAnd(pair, mask), e.biasPair(bias{shift: shift}, t)), bias{shift: shift}
		}
		pair = e.NewLShr(pair, e.bitInByte(shift))
	}
	var b bias
	var mask, flips int64
	for i, start := range starts {
		b.constant[i] = float64(1<<(mantissa-start) + flip)
		mask |= (1<<bits - 1) << (start + 16*i)
		flips |= int64(t.Encode(b.constant[i])) << (16 * i)
	}
	return e.backend.Blend(pair, mask, flips), b
}

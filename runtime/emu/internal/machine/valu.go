package machine

import (
	"math"
	"strings"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/simd"
)

// frame holds the operands of a vector operation, 64-bit ones as two words. Narrow
// sources come zero-extended. A result may share its register with a source.
type frame struct {
	src, high    [3]*vec
	dst, dstHigh *vec
	flags        uint64 // a comparison's or a carry's bit for each lane
	lanes        int
}

// Temporaries, after those of the three sources.
const (
	highSlot   = 3 // and the next two
	resultSlot = 6 // and the next
	movedSlot  = 8
	spareSlot  = 9
)

var zeros vec

func (w *wave) newFrame(lanes int) *frame {
	x := &w.frame
	x.src, x.high = [3]*vec{&zeros, &zeros, &zeros}, [3]*vec{&zeros, &zeros, &zeros}
	x.dst, x.dstHigh, x.flags, x.lanes = &w.temp[resultSlot], &w.temp[resultSlot+1], 0, lanes
	return x
}

// vop is a lane-by-lane operation.
type vop struct {
	dst         kind
	src         []kind
	run         func(*frame)
	saturated   func(*frame) // what "clamp" makes of an integer operation
	ifVCC       func(*frame) // what the lanes with VCC set do instead
	carries     bool         // a scalar destination for the flags follows the result
	accumulates bool         // the destination is the last source too
	keepsHigh   bool         // a 16-bit result leaves the other half alone, on gfx9 too
}

var vectorOps = map[string]vop{}

func kinds(k kind, n int) []kind { return []kind{k, k, k}[:n] }

// words makes an operation on operands of up to 32 bits.
func words(dst kind, src []kind, f func(a, b, c uint32) uint32) vop {
	return vop{dst: dst, src: src, run: func(x *frame) {
		a, b, c, d := x.src[0], x.src[1], x.src[2], x.dst
		for i := range d[:x.lanes] {
			d[i] = f(a[i&63], b[i&63], c[i&63])
		}
	}}
}

// wide makes an operation on operands of any size, with a flag for each lane.
func wide(dst kind, src []kind, f func(a, b, c uint64) (uint64, bool)) vop {
	return vop{dst: dst, src: src, run: func(x *frame) {
		var flags uint64
		for lane := range x.lanes {
			i := lane & 63
			result, flag := f(
				uint64(x.src[0][i])|uint64(x.high[0][i])<<32,
				uint64(x.src[1][i])|uint64(x.high[1][i])<<32,
				uint64(x.src[2][i])|uint64(x.high[2][i])<<32)
			x.dst[i], x.dstHigh[i] = uint32(result), uint32(result>>32)
			flags |= bit[uint64](flag) << i
		}
		x.flags = flags
	}}
}

func (op vop) carrying() vop {
	op.carries = true
	return op
}

func (op vop) accumulating() vop {
	op.accumulates = true
	return op
}

func (op vop) keepingHigh() vop {
	op.keepsHigh = true
	return op
}

func (d *decoder) vectorALU() step {
	name, setsExec := d.name, strings.HasPrefix(d.name, "v_cmpx_")
	if setsExec {
		name = "v_cmp_" + name[len("v_cmpx_"):]
		if d.arch.generation > 9 {
			d.Operands = append([]listing.Operand{{Class: listing.Null}}, d.Operands...)
		}
	}
	op, ok := vectorOps[name]
	if !ok {
		if op, ok = d.parameterised(); !ok {
			return nil
		}
	}
	d.readsExec()
	selects := d.bits("op_sel", 0)
	fetch := d.vectorSources(op, selects)
	enabled := (*wave).exec
	if strings.HasSuffix(d.Mnemonic, "_dpp") {
		fetch.src[0], enabled = d.movedSource(op, selects)
	}
	run := d.withOutputModifiers(op)
	if op.ifVCC != nil {
		run = d.byVCC(op, run)
	}
	if op.dst == laneMask {
		return d.comparison(fetch, enabled, run, setsExec)
	}
	return d.vectorResult(op, fetch, enabled, run, selects>>(len(op.src)-int(bit[uint](op.accumulates))) != 0)
}

// withOutputModifiers adds scaling, clamping and the flushing of denormals to an operation.
func (d *decoder) withOutputModifiers(op vop) func(*wave, *frame) {
	run, k := op.run, op.dst
	scale, clamp := float64(d.number("mul", 1))/float64(d.number("div", 1)), d.flag("clamp")
	switch {
	case clamp && op.saturated != nil:
		run = op.saturated
	case (clamp || scale != 1) && (k == f16 || k == f32 || k == f64):
		adjust := floats(k, 1, func(a, _, _ float64) float64 {
			if a *= scale; clamp {
				return minimumNumber(maximumNumber(a, 0), 1)
			}
			return a
		}).run
		run = func(x *frame) {
			op.run(x)
			flags := x.flags
			x.src[0], x.high[0] = x.dst, x.dstHigh
			adjust(x)
			x.flags = flags
		}
	case clamp || scale != 1:
		d.refuse("the emulator cannot clamp or scale the result of %s", d.Mnemonic)
	}
	if k != f32 || !d.mayFlush() {
		return func(_ *wave, x *frame) { run(x) }
	}
	return func(w *wave, x *frame) {
		if run(x); w.flushes() {
			simd.Flush(x.dst, 1<<23)
		}
	}
}

// byVCC runs both forms of an operation, and lets VCC choose between them.
func (d *decoder) byVCC(op vop, plain func(*wave, *frame)) func(*wave, *frame) {
	vcc := d.scalarIn(d.maskOperand(listing.VCC), laneMask)
	return func(w *wave, x *frame) {
		low, high := x.dst, x.dstHigh
		x.dst, x.dstHigh = &w.temp[spareSlot], &w.temp[spareSlot+1]
		op.ifVCC(x)
		x.dst, x.dstHigh = low, high
		plain(w, x)
		w.merge(low, &w.temp[spareSlot], vcc(w))
		w.merge(high, &w.temp[spareSlot+1], vcc(w))
	}
}

func (d *decoder) comparison(fetch *sources, enabled func(*wave) uint64, run func(*wave, *frame), setsExec bool) step {
	write, also := d.scalarOut(d.operand(0)), func(*wave, uint64) {}
	if setsExec {
		also = d.scalarOut(d.maskOperand(listing.Exec))
	}
	return func(w *wave) {
		x := fetch.frame(w)
		run(w, x)
		result := x.flags & enabled(w)
		write(w, result)
		also(w, result)
	}
}

func (d *decoder) vectorResult(op vop, fetch *sources, enabled func(*wave) uint64, run func(*wave, *frame), high bool) step {
	double := op.dst.bits() == 64
	r, carry := d.vectorOut(0, 1+int(bit[uint](double))), func(*wave, uint64) {}
	if op.carries {
		carry = d.scalarOut(d.operand(1))
	}
	target := func(*wave) int { return r }
	if d.indexed>>3&1 == 1 {
		target = d.displaced(d.operand(0))
	}
	place := d.placement(op, high || d.operand(0).High)
	return func(w *wave) {
		x, lanes, to := fetch.frame(w), enabled(w), &w.v[target(w)]
		direct := lanes == w.all && place == nil
		if direct {
			x.dst = to
		}
		run(w, x)
		if place != nil {
			place(x.dst, to)
		}
		if !direct {
			w.merge(to, x.dst, lanes)
		}
		if double {
			w.merge(&w.v[r+1], x.dstHigh, lanes)
		}
		carry(w, x.flags&lanes)
	}
}

// placement moves a narrow result to its place in the old word. It is nil for a whole word.
func (d *decoder) placement(op vop, high bool) func(result, old *vec) {
	shift, width := d.subword("dst_sel")
	unused, sdwa := d.word("dst_unused")
	valid := uint32(ones(min(width, op.dst.bits())))
	if !sdwa && op.dst.bits() == 16 {
		shift, width = 16*bit[uint](high), 16
		if op.keepsHigh || high || d.arch.generation > 9 {
			unused = "UNUSED_PRESERVE"
		}
	}
	if valid == math.MaxUint32 {
		return nil
	}
	if unused == "UNUSED_SEXT" {
		return func(result, _ *vec) {
			for i, x := range result {
				result[i] = uint32(signExtend(uint64(x&valid), width)) << shift
			}
		}
	}
	var keep uint32
	if unused == "UNUSED_PRESERVE" {
		keep = ^(uint32(ones(width)) << shift)
	}
	return func(result, old *vec) {
		for i, x := range result {
			result[i] = x&valid<<(shift&31) | old[i]&keep
		}
	}
}

// displaced returns the number of a vector register plus M0.
func (d *decoder) displaced(o listing.Operand) func(*wave) int {
	index := d.scalarIn(scalarOperand(listing.M0, 1), b32)
	d.in.effect, d.vectors[o.Register/256] = onUnnamedRegisters, 256
	return func(w *wave) int { return o.Register&256 | (o.Register+int(index(w)))&255 }
}

func (d *decoder) displacedIn(o listing.Operand) source {
	r := d.displaced(o)
	return func(w *wave) *vec { return &w.v[r(w)] }
}

package machine

import (
	"strings"

	"tilec/runtime/emu/internal/listing"
)

// sources reads the operands of a vector operation.
type sources struct{ src, high [3]source }

func (s *sources) frame(w *wave) *frame {
	x := w.newFrame(w.lanes)
	for i, read := range s.src {
		if read == nil {
			break
		}
		x.src[i] = read(w)
		if s.high[i] != nil {
			x.high[i] = s.high[i](w)
		}
	}
	return x
}

func (d *decoder) sourceOperand(op vop, i int) listing.Operand {
	at := 1 + int(bit[uint](op.carries)) + i
	switch {
	case op.accumulates && i == len(op.src)-1:
		return d.operand(0)
	case op.src[i] == laneMask && at == len(d.Operands):
		return d.maskOperand(listing.VCC)
	}
	return d.operand(at)
}

func (d *decoder) vectorSources(op vop, selects uint) *sources {
	s := &sources{}
	for i, k := range op.src {
		o := d.sourceOperand(op, i)
		switch {
		case k == laneMask:
			s.src[i] = d.maskIn(o, i)
		case k.bits() == 64:
			s.src[i] = d.wordIn(o, k, 0, i)
			s.high[i] = d.wordIn(o, k, 1, highSlot+i).signed(highSlot+i, 0, 32, o.Abs, o.Neg)
		default:
			read := d.wordIn(o, k, 0, i)
			if d.indexed>>i&1 == 1 && o.Class == listing.Vector {
				read = d.displacedIn(o)
			}
			s.src[i] = d.modified(read, o, k, i, selects)
		}
	}
	return s
}

// modified applies what the instruction says about the source numbered i.
func (d *decoder) modified(read source, o listing.Operand, k kind, i int, selects uint) source {
	if shift, width := d.subword([]string{"src0_sel", "src1_sel", "src2_sel"}[i]); width < 32 && o.Sext {
		read = read.through(i, func(x uint32) uint32 { return uint32(signExtend(uint64(x>>shift), width)) })
	} else {
		read = read.field(i, shift, uint32(ones(width)), 0)
	}
	var shift uint
	if k.bits() == 16 && (o.High || selects>>i&1 == 1) {
		shift = 16
	}
	read = read.signed(i, shift, k.bits(), o.Abs, o.Neg)
	if k != f32 || !d.mayFlush() {
		return read
	}
	flushed := read.through(i, flush)
	return func(w *wave) *vec {
		if w.flushes() {
			return flushed(w)
		}
		return read(w)
	}
}

func (k *Kernel) mayFlush() bool { return k.Rsrc1>>16&3 == 0 }

func flush(x uint32) uint32 {
	if x&0x7f800000 == 0 {
		return x & 0x80000000
	}
	return x
}

// subword takes an SDWA selector.
func (d *decoder) subword(name string) (shift uint, width int) {
	text, ok := d.word(name)
	switch {
	case !ok || text == "DWORD":
		return 0, 32
	case !strings.HasPrefix(text, "WORD_") && !strings.HasPrefix(text, "BYTE_"):
		d.refuse("the emulator does not know %s:%s", name, text)
	case strings.HasPrefix(text, "WORD_"):
		return 16 * uint(text[len(text)-1]&1), 16
	}
	return 8 * uint(text[len(text)-1]&3), 8
}

// maskIn spreads a lane mask into zeros and ones.
func (d *decoder) maskIn(o listing.Operand, slot int) source {
	read := d.scalarIn(o, laneMask)
	return func(w *wave) *vec {
		mask, to := read(w), &w.temp[slot]
		for i := range to {
			to[i] = uint32(mask >> i & 1)
		}
		return to
	}
}

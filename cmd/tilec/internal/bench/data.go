package bench

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"tilec"
)

// distribution is given by its quantiles.
type distribution struct {
	quantile func(p float64) float64
	tables   sync.Map // by tilec.Type: func() *table
}

// table holds evenly spaced quantiles as elements' bits, so that a draw is one look-up.
type table [1 << 16]uint32

func gaussian(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }

// normalOver has a variance of 1 / terms, which keeps that of a sum of so many products at 1.
func normalOver(terms int) *distribution {
	return &distribution{quantile: func(p float64) float64 { return gaussian(p) / math.Sqrt(float64(terms)) }}
}

// Encoding clamps the integers to their type.
var (
	normal     = &distribution{quantile: gaussian}
	normalInt8 = &distribution{quantile: func(p float64) float64 { return math.RoundToEven(40 * gaussian(p)) }}
	normalInt4 = &distribution{quantile: func(p float64) float64 { return math.RoundToEven(3 * gaussian(p)) }}
	biasedInt4 = &distribution{quantile: func(p float64) float64 { return math.RoundToEven(3*gaussian(p) + 8) }}
	scales     = &distribution{quantile: func(p float64) float64 { return 0.5 + p }}
	cosines    = &distribution{quantile: func(p float64) float64 { return -math.Cos(math.Pi * p) }}
	coin       = &distribution{quantile: math.Round}
	eights     = &distribution{quantile: func(float64) float64 { return 8 }}
	// anyWords scrambles the quantile's number, so that every bit of a word varies.
	anyWords = &distribution{quantile: func(p float64) float64 { return float64(int32(uint32(p*(1<<16)) * 0x9E3779B1)) }}
)

// operands is the distribution of an operand of the type, or nil if that would hold indices.
func operands(t tilec.Type) *distribution {
	switch t {
	case tilec.I32, tilec.I64:
		return nil
	case tilec.I8:
		return normalInt8
	case tilec.I4:
		return normalInt4
	case tilec.U4, tilec.U8:
		return biasedInt4
	case tilec.F8E8M0:
		return scales
	case tilec.Bool:
		return coin
	}
	return normal
}

func (d *distribution) table(t tilec.Type) *table {
	build, _ := d.tables.LoadOrStore(t, sync.OnceValue(func() *table {
		var bits table
		for i := range bits {
			bits[i] = uint32(t.Encode(d.quantile((float64(i) + 0.5) / float64(len(bits)))))
		}
		return &bits
	}))
	return build.(func() *table)()
}

// generate fills the buffer. The data depend on the seed, and not on the number of cores.
func (b *buffer) generate(seed uint64) {
	const chunk = 1 << 20
	bits, width := b.values.table(b.typ), b.typ.Bits()
	// Four draws come from each random number, and the last few may be spare.
	const slack = 16
	data := make([]byte, b.size()+slack)
	parallel(b.size(), chunk, func(start, end int) {
		random := rand.NewPCG(seed, uint64(start))
		for at := start; at < end; at += width / 2 {
			r := random.Uint64()
			x0, x1, x2, x3 := uint64(bits[uint16(r)]), uint64(bits[uint16(r>>16)]), uint64(bits[uint16(r>>32)]), uint64(bits[r>>48])
			switch width {
			case 4:
				binary.LittleEndian.PutUint16(data[at:], uint16(x0|x1<<4|x2<<8|x3<<12))
			case 8:
				binary.LittleEndian.PutUint32(data[at:], uint32(x0|x1<<8|x2<<16|x3<<24))
			case 16:
				binary.LittleEndian.PutUint64(data[at:], x0|x1<<16|x2<<32|x3<<48)
			default:
				binary.LittleEndian.PutUint64(data[at:], x0|x1<<32)
				binary.LittleEndian.PutUint64(data[at+8:], x2|x3<<32)
			}
		}
	})
	b.data = data[:b.size()]
}

// parallel covers 0 to n in chunks, on all cores.
func parallel(n, chunk int, do func(start, end int)) {
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for start := 0; start < n; start += chunk {
		group.Go(func() error {
			do(start, min(start+chunk, n))
			return nil
		})
	}
	_ = group.Wait()
}

// decoder reads elements of at most 32 bits.
type decoder struct {
	bits   int
	values []float64 // by code; nil for f32
}

// decoders makes each type's decoder once.
var decoders sync.Map

func decoderOf(t tilec.Type) decoder {
	d, ok := decoders.Load(t)
	if !ok {
		d, _ = decoders.LoadOrStore(t, newDecoder(t))
	}
	return d.(decoder)
}

func newDecoder(t tilec.Type) decoder {
	d := decoder{bits: t.Bits()}
	if t != tilec.F32 {
		d.values = make([]float64, 1<<d.bits)
		for code := range d.values {
			d.values[code] = t.Decode(uint64(code))
		}
	}
	return d
}

// read fills out from the elements at first, first + stride, and so on.
func (d decoder) read(out []float64, data []byte, first, stride int) {
	for i := range out {
		switch at := first + i*stride; d.bits {
		case 4:
			out[i] = d.values[data[at/2]>>(at%2*4)&0xF]
		case 8:
			out[i] = d.values[data[at]]
		case 16:
			out[i] = d.values[binary.LittleEndian.Uint16(data[2*at:])]
		default:
			out[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*at:])))
		}
	}
}

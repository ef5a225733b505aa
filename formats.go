package tilec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"tilec/internal/fnuz"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// Pack4 packs int8 values as I4, or uint8 values as U4 or as the codes of F4E2M1, in rows
// of the given length. The result is what [Device.FromBytes] takes.
func Pack4[T int8 | uint8](values []T, row int) ([]byte, error) {
	if len(values) == 0 {
		return nil, nil
	}
	if row <= 0 || len(values)%row != 0 {
		return nil, fmt.Errorf("%d values do not make rows of %d", len(values), row)
	}
	t := elem.U4
	if typeOf[T]() == I8 {
		t = elem.I4
	}
	rowBytes := (row + 1) / 2
	data := make([]byte, len(values)/row*rowBytes)
	for i, value := range values {
		if t.Int(uint64(value)&15) != int64(value) {
			return nil, fmt.Errorf("the value %d at index %d does not fit in %s", value, i, t)
		}
		strided.Set(t, data[i/row*rowBytes:], i%row, uint64(value))
	}
	return data, nil
}

// FromCKInt4 converts Composable Kernel's pk_int4 bytes to I4. There a nibble holds its
// value plus 8, and the even index is the high one. Set permuted for bytes that were
// already reordered for upload.
func FromCKInt4(data []byte, permuted bool) ([]byte, error) {
	const bias = 0x88
	converted := make([]byte, len(data))
	if !permuted {
		for i, b := range data {
			converted[i] = (b>>4 | b<<4) ^ bias
		}
		return converted, nil
	}
	if len(data)%4 != 0 {
		return nil, fmt.Errorf("permuted pk_int4 comes in words of 4 bytes, and %d bytes were given", len(data))
	}
	for at := 0; at < len(data); at += 4 {
		// The word's low half holds the even elements, and its high half the odd ones.
		word := binary.LittleEndian.Uint32(data[at:])
		for i := range 4 {
			converted[at+i] = byte(word>>(4*i)&15|word>>(16+4*i)&15<<4) ^ bias
		}
	}
	return converted, nil
}

// ToFNUZ returns OCP 8-bit floats re-encoded as FNUZ, and their scales doubled, so that
// every product of a value and its scale is unchanged. gfx942 multiplies FNUZ at full speed.
// FNUZ has no infinity, so one becomes NaN.
func ToFNUZ(values, scales *Tensor) (halved, doubled *Tensor, err error) {
	codes, err := values.Bytes()
	if err != nil {
		return nil, nil, err
	}
	to, ok := map[Type]Type{F8E4M3: F8E4M3FNUZ, F8E5M2: F8E5M2FNUZ}[values.Type()]
	if !ok {
		return nil, nil, fmt.Errorf("%s does not hold OCP 8-bit floats", values)
	}
	codes = fnuz.Halved(codes, elem.Type(values.Type()), elem.Type(to))
	if doubled, err = double(scales); err != nil {
		return nil, nil, err
	}
	if halved, err = values.device.FromBytes(to, codes, values.view.Shape...); err != nil {
		return nil, nil, errors.Join(err, doubled.Free())
	}
	return halved, doubled, nil
}

func double(scales *Tensor) (*Tensor, error) {
	values, err := scales.Floats()
	if err != nil {
		return nil, err
	}
	t := scales.Type()
	for i, value := range values {
		values[i] = 2 * value
		if exact := 2 * float64(value); !math.IsNaN(exact) && t.Decode(t.Encode(exact)) != exact {
			return nil, fmt.Errorf("the scale %g at index %d cannot be doubled in %s", value, i, t)
		}
	}
	return scales.device.FromFloats(t, values, scales.view.Shape...)
}

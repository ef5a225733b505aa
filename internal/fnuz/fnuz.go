// Package fnuz re-encodes OCP 8-bit floats for the matrix instructions of gfx942.
package fnuz

import (
	"math"

	"tilec/ir/elem"
)

// Halved returns the codes of half of each value, in an FNUZ type. That has no infinity, so one becomes NaN.
func Halved(codes []byte, from, to elem.Type) []byte {
	var table [256]byte
	for code := range table {
		value := from.Decode(uint64(code))
		if math.IsInf(value, 0) {
			value = math.NaN()
		}
		table[code] = byte(to.Encode(value / 2))
	}
	halved := make([]byte, len(codes))
	for i, code := range codes {
		halved[i] = table[code]
	}
	return halved
}

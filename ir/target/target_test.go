package target_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
)

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// mnemonic is AMD's name for an instruction with an operand of some type.
func mnemonic(card *target.Target, m *ir.MMA, operand elem.Type) string {
	switch {
	case m.ScaleRun > 0:
		return card.Name + " v_mfma_scale_" + m.Name + ":f" + strconv.Itoa(operand.Bits())
	case card.WaveSize == 32: // AMD publishes one table for each generation
		return map[int]string{11: "gfx1100", 12: "gfx1201"}[card.Generation] + " v_wmma_" + m.Name
	}
	return card.Name + " v_mfma_" + m.Name
}

func eachAMDInstruction(t *testing.T, visit func(*target.Target, *ir.MMA)) {
	for _, name := range target.Names() {
		card, err := target.Lookup(name)
		require.NoError(t, err)
		for _, m := range card.MMAs {
			if card.Vendor == target.AMD {
				visit(card, m)
			}
		}
	}
}

// place is a row, a column, a lane and the first bit in the lane's registers.
type place [4]int

func placesOf(o ir.Operand, lanes int, transposed bool) map[place]bool {
	places := map[place]bool{}
	for lane := range lanes {
		for i, element := range o.Elements() {
			row, col := element[0]+o.Rows.Of(lane), element[1]+o.Cols.Of(lane)
			if transposed {
				row, col = col, row
			}
			places[place{row, col, lane, i * o.Type.Bits()}] = true
		}
	}
	return places
}

func TestLayoutsAreAMDs(t *testing.T) {
	published := map[string]map[place]bool{}
	for _, row := range testenv.Table(t, "amd", "mfma_layouts.csv.gz") {
		key := row[0] + " " + row[1] + " " + row[2]
		if published[key] == nil {
			published[key] = map[place]bool{}
		}
		published[key][place{number(row[3]), number(row[4]), number(row[5]), 32*number(row[6]) + number(row[7])}] = true
	}
	eachAMDInstruction(t, func(card *target.Target, m *ir.MMA) {
		check := func(matrix string, of elem.Type, o ir.Operand) {
			key := mnemonic(card, m, of) + " " + matrix
			assert.Equal(t, published[key], placesOf(o, card.WaveSize, strings.HasSuffix(matrix, "B")), key)
		}
		check("A", m.A.Type, m.A)
		check("B", m.B.Type, m.B)
		check("D", m.A.Type, m.D)
		if m.ScaleRun > 0 {
			scales := ir.Operand{Type: elem.F8E8M0, Rows: m.A.Rows, Cols: ir.Digits{ir.Lanes(m.M, m.K/m.ScaleRun, 1)}}
			check("SA", m.A.Type, scales)
			check("SB", m.B.Type, scales)
		}
	})
}

func TestCyclesAreAMDs(t *testing.T) {
	cycles := map[string]int{}
	for _, row := range testenv.Table(t, "amd", "mfma_rates.csv") {
		cycles[row[0]+" "+row[1]] = number(row[12])
	}
	eachAMDInstruction(t, func(card *target.Target, m *ir.MMA) {
		want := max(cycles[mnemonic(card, m, m.A.Type)], cycles[mnemonic(card, m, m.B.Type)])
		assert.Equal(t, want, m.Cycles, mnemonic(card, m, m.A.Type))
	})
}

func TestAnUnknownTargetListsTheKnown(t *testing.T) {
	_, err := target.Lookup("gfx906")
	assert.ErrorContains(t, err, "gfx942, gfx950")
}

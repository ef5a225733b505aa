package order_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec/ir"
	"tilec/passes/internal/order"
)

// each repeats statements, with # standing for the numbers from 0.
func each(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(i)) + ";")
	}
	return all.String()
}

// products multiplies each of the fragments r0, r1… several times.
func products(fragments, times int) string {
	return each(fragments, strings.Repeat("M>sum matrix r# $q $sum;", times))
}

func TestOrders(t *testing.T) {
	for _, c := range []struct{ name, loop, want string }{
		{
			"reads go ahead of their use, and the first over the back edge",
			"|;" + each(6, "r# read #") + products(6, 4),
			"| r1 r0 { M r3 r2 M×8 r5 r4 M×8 | r1 r0 M×7 }",
		},
		{
			"writes and loads are spread, and the last loads wait for the next iteration",
			"|;" + each(4, "r# read #") + products(4, 32) + "|;" + each(8, "w# write # $t#") + each(8, "g#>t# load 0"),
			"| r1 r0 { M g4 M×6 g5 M×6 g6 M×6 g7 M×38 r3 r2 M×46 | w1 M×2 w0 g0 M×2 w3 M×2 w2 M×2 w5 g1 M×2 w4 M×2 w7 M×2 w6 g2 M×4 | r1 r0 M×2 g3 M×5 } g4 g5 g6 g7",
		},
		{
			"scaling keeps behind its product",
			each(8, "M# matrix $a $b; s#>sum# add M# $sum#"),
			"{ M0 M1 M2 s0 M3 s1 M4 s2 M5 s3 M6 s4 M7 s5 s6 s7 }",
		},
		{
			"a second product starts before all its operands are computed",
			each(2, "S# matrix $q $k") + "top add S0 S1; x shuffle top;" + each(4, "p# add x $bias#") + each(4, "r# read #") + each(4, "M#>sum matrix p# r# $sum"),
			"r1 r0 { S0 S1 top x r2 p0 p1 p2 r3 M0 p3 M1 M2 r1 M3 r0 }",
		},
		{
			"a wait allows for the loads that follow the async copies",
			"wait wait 2; |; f0 copy 8; f1 copy 9; g>q load 0;" + each(2, "r# read #") + products(2, 8) + each(12, "M>sum matrix r1 r1 $sum"),
			"wait2 | r1 r0 { f0 M×6 f1 M×10 g M×5 wait3 | r0 M×7 r1 }",
		},
		{
			"a read stays behind a write to its address, and a load behind a store",
			"M0 matrix $a $b; w write 0 M0; st store 0 M0; r0 read 0; r1 read 1; l reload 0; M1 matrix r1 r0; M2>a matrix l M1",
			"{ M0 r1 w st l r0 M1 M2 }",
		},
		{
			"an outer loop is ordered on each side of an inner one",
			each(4, "r# read #") + products(4, 4) + "inner loop $q $q;" + each(4, "r# read 1#") + products(4, 4),
			"{ r1 r0 r3 r2 M×16 { inner } r1 r0 r3 r2 M×16 }",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := parse(c.loop)
			order.Func(p.f, lookup(t, "gfx942"), ir.Intrawave)
			assert.Equal(t, c.want, p.String())
		})
	}
}

func TestReadsGoLaterWhenRegistersAreShort(t *testing.T) {
	ahead := func(resident int) (most int) {
		p := parse(each(24, "r# read #") + each(24, "M#>sum# matrix r# r# $sum#"))
		p.f.Resident = resident
		order.Func(p.f, lookup(t, "gfx950"), ir.Intrawave)
		unused := 0
		for _, name := range strings.Fields(p.String()) {
			unused += map[byte]int{'r': 1, 'M': -1}[name[0]]
			most = max(most, unused)
		}
		return most
	}
	// Two workgroups leave a thread 128 registers: 96 for the sums, 8 spare, 1 for the address, and 4 for each read.
	assert.Greater(t, ahead(1), 5)
	assert.LessOrEqual(t, ahead(2), 5)
}

func TestReadsSinkWhereTheAssemblerOrders(t *testing.T) {
	p := parse(each(2, "r# read #") + products(2, 1) + "|")
	order.Func(p.f, lookup(t, "sm_80"), ir.Intrawave)
	assert.Equal(t, "{ r0 M r1 M | }", p.String())
}

func TestTheFirstLoadsTakeTheOrderOfTheLoop(t *testing.T) {
	p := parse("M>sum matrix $a $b $sum;" + each(32, "M>sum matrix $a $a $sum") + "ga>a load 0; gb>b load 0")
	order.Func(p.f, lookup(t, "gfx942"), ir.Intrawave)
	assert.Equal(t, "{ M gb M×32 ga }", p.String())
	place := func(carried string) int { return slices.Index(p.f.Body.Ops, p.values[carried].Args[0]) }
	assert.Less(t, place("$b"), place("$a"))
}

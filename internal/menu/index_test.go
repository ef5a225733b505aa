package menu

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/formula"
)

func formulas(t *testing.T, texts ...string) (list []*formula.Expr) {
	for _, text := range texts {
		e, err := formula.Parse(text)
		require.NoError(t, err)
		list = append(list, e)
	}
	return list
}

func TestALaunchFindsItsScopeAndItsPick(t *testing.T) {
	x := NewIndex[string, string](8)
	costs := formulas(t, "M", "100", "50 + M / 4")
	x.Add("own", Menu{Scope: formulas(t, "a % 16 == 0", "N == 64"), Costs: costs, Pick: 0}, "few rows")
	x.Add("own", Menu{Scope: formulas(t, "a % 16 == 0", "N == 64", "M < 900"), Costs: costs, Pick: 1}, "many rows")
	x.Add("own", Menu{Scope: formulas(t, "a % 16 == 0", "N > 64 && N <= 80")}, "ragged")
	x.Add("own", Menu{Scope: formulas(t, "0")}, "grouped")
	for _, c := range []struct {
		key     string
		a, m, n int64
		want    string
	}{
		{"own", 0, 66, 64, "few rows"}, // a tie with the third
		{"own", 0, 67, 64, ""},
		{"own", 32, 200, 64, "many rows"},
		{"own", 32, 900, 64, ""},
		{"own", 0, 1, 80, "ragged"},
		{"own", 0, 1, 81, ""},
		{"own", 8, 1, 64, ""},
		{"declared", 0, 1, 64, ""},
	} {
		got, found := x.Find(c.key, map[string]int64{"a": c.a, "M": c.m, "N": c.n})
		assert.Equal(t, c.want, got, "%+v", c)
		assert.Equal(t, c.want != "", found, "%+v", c)
	}
}

func (n *node[K, V]) count() int {
	count := 1
	for _, child := range n.others {
		count += child.count()
	}
	for _, byValue := range n.exact {
		for _, child := range byValue {
			count += child.count()
		}
	}
	return count
}

func TestWhatWasUsedLongestAgoGoesWithItsBranch(t *testing.T) {
	x := NewIndex[int, int](3)
	find := func(n int) bool {
		_, found := x.Find(n/500, map[string]int64{"N": int64(n), "K": int64(n)})
		return found
	}
	for n := range 1000 {
		x.Add(n/500, Menu{Scope: formulas(t, fmt.Sprint("N == ", n), fmt.Sprint("K <= ", n))}, n)
		require.True(t, find(0))
	}
	assert.ElementsMatch(t, []int{0, 998, 999}, x.Values())
	assert.False(t, find(997))
	assert.Equal(t, []int{3, 5}, []int{x.roots[0].count(), x.roots[1].count()})
}

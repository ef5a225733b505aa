package machine

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
)

// relation is a set of the ways in which two numbers can stand.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered
)

func order[T cmp.Ordered](a, b T) relation {
	switch {
	case a < b:
		return less
	case a == b:
		return equal
	case a > b:
		return greater
	}
	return unordered
}

var integerRelations = map[string]relation{
	"f": 0, "lt": less, "eq": equal, "le": less | equal, "gt": greater,
	"ne": less | greater, "lg": less | greater, "ge": greater | equal, "t": less | equal | greater,
}

// floatRelations is indexed by the relation.
var floatRelations = [16]string{"f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"}

func init() {
	for name, accepts := range integerRelations {
		for _, width := range []int{16, 32, 64} {
			signed, unsigned := integer{width, true}, integer{width, false}
			vectorOps[fmt.Sprintf("v_cmp_%s_%v", name, signed)] = wide(laneMask, kinds(signed.kind(), 2), func(a, b, _ uint64) (uint64, bool) {
				return 0, accepts&order(signExtend(a, width), signExtend(b, width)) != 0
			})
			vectorOps[fmt.Sprintf("v_cmp_%s_%v", name, unsigned)] = wide(laneMask, kinds(unsigned.kind(), 2), func(a, b, _ uint64) (uint64, bool) {
				return 0, accepts&order(a, b) != 0
			})
		}
	}
	for suffix, k := range floatKinds {
		for accepts, name := range floatRelations {
			vectorOps["v_cmp_"+name+"_"+suffix] = wide(laneMask, kinds(k, 2), func(a, b, _ uint64) (uint64, bool) {
				return 0, relation(accepts)&order(k.value(a), k.value(b)) != 0
			})
		}
		vectorOps["v_cmp_t_"+suffix] = vectorOps["v_cmp_tru_"+suffix]
		vectorOps["v_cmp_class_"+suffix] = wide(laneMask, []kind{k, integer{bits: min(k.bits(), 32)}.kind()}, func(a, b, _ uint64) (uint64, bool) {
			return 0, b>>class(k, a)&1 == 1
		})
	}
}

// class numbers a float: signalling NaN, quiet NaN, and then from negative infinity
// through normals, denormals and zeros up to positive infinity.
func class(k kind, x uint64) int {
	infinity := k.round(math.Inf(1))
	leastNormal, magnitude := uint64(1)<<bits.TrailingZeros64(infinity), x&ones(k.bits()-1)
	rank := 2
	switch {
	case magnitude > infinity:
		return int(bit[uint](magnitude&(leastNormal>>1) != 0))
	case magnitude == infinity:
		rank = 3
	case magnitude == 0:
		rank = 0
	case magnitude < leastNormal:
		rank = 1
	}
	if x != magnitude {
		return 5 - rank
	}
	return 6 + rank
}

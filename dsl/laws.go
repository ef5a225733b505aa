package dsl

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"tilec/ir"
	"tilec/ir/interp"
)

// A combiner must be associative and have its identity, or the tile size would show. Neither can be
// proved, and many hold only for the values that the program can meet, such as flags of 0 and 1.
// So both are tried on samples, and a combiner is refused only if it fails nearly all small positive
// numbers, and some zeros and ones as well. That catches a − b, or 0 as the identity of a product.

const lawSamples = 64

// law tries three tuples, and returns what is wrong with them, or "".
type law func(a, b, c []uint64) string

func (t *translator) keepsLaws(u *userCombiner, c *ir.Combiner) bool {
	var identity []uint64
	for _, op := range c.Identities {
		identity = append(identity, op.Bits)
	}
	join := func(left, right []uint64) []uint64 { return interp.Join(c, left, right) }
	associates := func(x, y, z []uint64) string {
		if first, last := join(join(x, y), z), join(x, join(y, z)); differ(c, first, last) {
			return fmt.Sprintf("%s, %s and %s give %s if the first two are joined first, and else %s", spell(c, x), spell(c, y), spell(c, z),
				spell(c, first), spell(c, last))
		}
		return ""
	}
	identityLaw := func(with func(x []uint64) []uint64) law {
		return func(x, _, _ []uint64) string {
			if joined := with(x); differ(c, joined, x) {
				return fmt.Sprintf("joined with it, %s becomes %s", spell(c, x), spell(c, joined))
			}
			return ""
		}
	}
	if example := counterexample(c, associates, lawSamples*3/4); example != "" {
		t.failf(u.at, "%s is not associative, so the result would depend on the tile size", c.Name).Notef("%s", example).
			Helpf("rewrite it on tuples for which it is, or use a for with step 1")
		return false
	}
	for _, with := range []func(x []uint64) []uint64{
		func(x []uint64) []uint64 { return join(identity, x) }, func(x []uint64) []uint64 { return join(x, identity) },
	} {
		if example := counterexample(c, identityLaw(with), lawSamples); example != "" {
			t.failf(u.identities[0].at, "%s is not an identity of %s", spell(c, identity), c.Name).Notef("%s", example).
				Helpf("give the values that stand for no index at all")
			return false
		}
	}
	return true
}

// counterexample returns one for a law that enough positive samples break, and some of zeros and ones.
func counterexample(c *ir.Combiner, l law, enough int) string {
	random := rand.New(rand.NewPCG(1, 1))
	try := func(least, most int) (examples []string) {
		draw := func() (tuple []uint64) {
			for _, identity := range c.Identities {
				tuple = append(tuple, identity.Type.Encode(float64(least+random.IntN(most-least+1))))
			}
			return tuple
		}
		for range lawSamples {
			if example := l(draw(), draw(), draw()); example != "" {
				examples = append(examples, example)
			}
		}
		return examples
	}
	if positive := try(1, 9); len(positive) >= enough && len(try(0, 1)) > 0 {
		return positive[0]
	}
	return ""
}

// differ ignores rounding, and tuples that the combiner takes to NaN.
func differ(c *ir.Combiner, a, b []uint64) bool {
	for i, identity := range c.Identities {
		if x, y := identity.Type.Decode(a[i]), identity.Type.Decode(b[i]); math.Abs(x-y) > 0.01*(1+min(math.Abs(x), math.Abs(y))) {
			return true
		}
	}
	return false
}

func spell(c *ir.Combiner, tuple []uint64) string {
	var words []string
	for i, bits := range tuple {
		words = append(words, fmt.Sprintf("%.4g", c.Identities[i].Type.Decode(bits)))
	}
	if len(words) == 1 {
		return words[0]
	}
	return "(" + strings.Join(words, ", ") + ")"
}

var commutativeCodes = []ir.Code{ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or, ir.Xor, ir.Eq, ir.Ne}

// isSymmetric reports whether a combiner computes the very same when its tuples change places. It gives equal expressions one number.
func isSymmetric(c *ir.Combiner) bool {
	var left, right []int
	for i := range c.Size() {
		left, right = append(left, -1-i), append(right, -1-i-c.Size())
	}
	numbers := map[string]int{}
	number := func(op *ir.Op, args []int) int {
		if slices.Contains(commutativeCodes, op.Code) {
			slices.Sort(args)
		}
		key := fmt.Sprint(op.Code, op.Type, op.Bits, args)
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		return numbers[key]
	}
	return slices.Equal(ir.Evaluate(c, left, right, number), ir.Evaluate(c, right, left, number))
}

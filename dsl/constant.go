package dsl

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// number reads a literal as Go does.
func (t *translator) number(n *syntax.Node) value {
	i, err := strconv.ParseInt(n.Text, 0, 64)
	if err == nil {
		return i
	}
	if strings.ContainsAny(n.Text, ".eEpP") && !errors.Is(err, strconv.ErrRange) || strings.Contains(n.Text, ".") {
		var f float64
		if f, err = strconv.ParseFloat(n.Text, 64); err == nil {
			return f
		}
	}
	if errors.Is(err, strconv.ErrRange) {
		t.failf(n.Tokens, "%s does not fit in 64 bits", n.Text)
	} else {
		t.failf(n.Tokens, "%s is not a number", n.Text)
	}
	return nil
}

func toFloat(constant value) float64 {
	switch v := constant.(type) {
	case int64:
		return float64(v)
	case float64:
		return v
	}
	if constant == true {
		return 1
	}
	return 0
}

// fold computes a binary operation on compile-time values of the kind typ.
func (t *translator) fold(at syntax.Tokens, code ir.Code, typ elem.Type, x, y value) value {
	switch typ {
	case elem.F32:
		return foldFloats(code, toFloat(x), toFloat(y))
	case elem.Bool:
		a, b := x == true, y == true
		return map[ir.Code]bool{ir.And: a && b, ir.Or: a || b, ir.Xor: a != b, ir.Ne: a != b, ir.Eq: a == b}[code]
	}
	a, b := x.(int64), y.(int64)
	if isComparison(code) {
		return formula.Apply(formulaOps[code], a, b) != 0
	}
	exact := foldIntegers(code, a, b)
	if !exact.IsInt64() {
		t.failf(at, "this constant does not fit in 64 bits")
		return nil
	}
	return exact.Int64()
}

func foldIntegers(code ir.Code, a, b int64) *big.Int {
	x, y := big.NewInt(a), big.NewInt(b)
	count := uint(min(uint64(b), 64))
	switch code {
	case ir.Add:
		return x.Add(x, y)
	case ir.Sub:
		return x.Sub(x, y)
	case ir.Mul:
		return x.Mul(x, y)
	case ir.Shl:
		return x.Lsh(x, count)
	case ir.Shr:
		return x.Rsh(x, count)
	case ir.And:
		return x.And(x, y)
	case ir.Or:
		return x.Or(x, y)
	case ir.Xor:
		return x.Xor(x, y)
	}
	return big.NewInt(formula.Apply(formulaOps[code], a, b))
}

func foldFloats(code ir.Code, x, y float64) value {
	switch code {
	case ir.Add:
		return x + y
	case ir.Sub:
		return x - y
	case ir.Mul:
		return x * y
	case ir.Div:
		return x / y
	case ir.Pow:
		return math.Pow(x, y)
	case ir.Eq:
		return x == y
	case ir.Ne:
		return x != y
	case ir.Lt:
		return x < y
	case ir.Le:
		return x <= y
	}
	switch {
	case math.IsNaN(x):
		return y
	case math.IsNaN(y):
		return x
	case code == ir.Min:
		return min(x, y)
	}
	return max(x, y)
}

// floatFunctions are the functions of one f32, by their names, which are also their codes.
var floatFunctions = map[ir.Code]func(float64) float64{
	ir.Round: math.RoundToEven, ir.Floor: math.Floor, ir.Ceil: math.Ceil,
	ir.Sqrt: math.Sqrt, ir.Rsqrt: func(x float64) float64 { return 1 / math.Sqrt(x) },
	ir.Exp: math.Exp, ir.Exp2: math.Exp2, ir.Log: math.Log, ir.Log2: math.Log2, ir.Tanh: math.Tanh, ir.Erf: math.Erf,
	ir.Sin: math.Sin, ir.Cos: math.Cos,
}

var propertyNames = []string{"max", "min", "bits", "is_int", "acc"}

// property gives T.name, or nil if types have no such property.
func property(typ elem.Type, name string) value {
	limit := func(x float64) value {
		if typ.IsFloat() {
			return x
		}
		return typ.Int(typ.Encode(x))
	}
	switch name {
	case "max":
		return limit(typ.Max())
	case "min":
		return limit(typ.Min())
	case "bits":
		return int64(typ.Bits())
	case "is_int":
		return typ.IsInt()
	case "acc":
		if typ == elem.U32 {
			return elem.I64
		}
		if typ.IsInt() {
			return elem.I32
		}
		return elem.F32
	}
	return nil
}

func describeLimit(typ elem.Type, name string) string { return fmt.Sprint(property(typ, name)) }

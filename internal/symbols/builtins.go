package symbols

import (
	"fmt"
	"maps"
	"slices"

	"tilec/ir/elem"
)

// builtins has the form and the meaning of each name that needs no declaration, but for the types.
var builtins = map[string][2]string{
	"where":      {"where(c, a, b)", "`a` where `c` holds, else `b`. With a compile-time `c`, it also picks between types."},
	"min":        {"min(a, b, ...)\nmin[k](x)", "The least of some values, or along axes. It ignores a NaN."},
	"max":        {"max(a, b, ...)\nmax[k](x)", "The greatest of some values, or along axes. It ignores a NaN."},
	"sum":        {"sum[k](x)", "Adds along axes. A sum over a product becomes matrix instructions."},
	"clamp":      {"clamp(x, low, high)", "`min(max(x, low), high)`."},
	"abs":        {"abs(x)", "The magnitude."},
	"cdiv":       {"cdiv(a, b)", "Divides integers and rounds up."},
	"bitcast":    {"bitcast(T, x) -> T", "The same bits as another type of the same width."},
	"round":      {"round(x) -> f32", "The nearest integer; ties go to even."},
	"floor":      {"floor(x) -> f32", "Rounds down."},
	"ceil":       {"ceil(x) -> f32", "Rounds up."},
	"sqrt":       {"sqrt(x) -> f32", "The square root."},
	"rsqrt":      {"rsqrt(x) -> f32", "1 over the square root."},
	"exp":        {"exp(x) -> f32", "e to the power of `x`."},
	"exp2":       {"exp2(x) -> f32", "2 to the power of `x`."},
	"log":        {"log(x) -> f32", "The natural logarithm."},
	"log2":       {"log2(x) -> f32", "The logarithm to the base 2."},
	"tanh":       {"tanh(x) -> f32", "The hyperbolic tangent."},
	"erf":        {"erf(x) -> f32", "The error function."},
	"sin":        {"sin(x) -> f32", "The sine of an angle of any size, in about 50 instructions."},
	"cos":        {"cos(x) -> f32", "The cosine of an angle of any size, in about 50 instructions."},
	"pow":        {"pow(x, y) -> f32", "`x` to the power of `y`, with the special cases of C, in about 50 instructions."},
	"given":      {"given(input) -> bool", "Whether the launch has an optional input. It is known at compile time."},
	"usual_step": {"usual_step()", "A compile-time `step` that suits the target's matrix instructions: 128 on sm_90a, and 64 elsewhere."},
	"argmax":     {"argmax[n](x) -> i32", "The index of the greatest value: the lowest on a tie, and −1 if there is none. NaN is skipped."},
	"argmin":     {"argmin[n](x) -> i32", "The index of the least value: the lowest on a tie, and −1 if there is none. NaN is skipped."},
	"cumsum":     {"cumsum[n](x)", "The running sum, which includes the element itself."},
	"cummax":     {"cummax[n](x)", "The running maximum, which includes the element itself."},
	"top":        {"top[e, r](x)", "Along `r`, the largest values over `e`, falling, and their indices."},
	"reduce":     {"reduce[n](f, x, x0)", "Reduces with the associative function `f`, whose identity is `x0`. Both `x` and `x0` may be tuples."},
	"scan":       {"scan[n](f, x, x0)", "The running result of the associative function `f`, whose identity is `x0`. Both `x` and `x0` may be tuples."},
	"print":      {"print(x, ...)\nprint[c](x, ...)", "On the device `interp`, writes a line for each index, or for those where `c` holds."},
	"assert":     {"assert(c, x, ...)", "On the device `interp`, fails the launch where `c` is false, and shows the values there."},
	"true":       {"true", "A compile-time bool."},
	"false":      {"false", "A compile-time bool."},
	"inf":        {"inf", "Positive infinity, a compile-time float."},
	"f8":         {"f8", "A type: `f8e4m3fnuz` on gfx942, and `f8e4m3` elsewhere."},
	"bf8":        {"bf8", "A type: `f8e5m2fnuz` on gfx942, and `f8e5m2` elsewhere."},
	"bool":       {"bool", "A type: `true` or `false`. It is not a number."},
}

// LookupBuiltin describes a built-in function, type or value, or returns nil.
func LookupBuiltin(name string) *Symbol {
	if entry, ok := builtins[name]; ok {
		return &Symbol{Name: name, Declaration: entry[0], Comment: entry[1]}
	}
	t, ok := elem.Parse(name)
	if !ok {
		return nil
	}
	what := fmt.Sprintf("A type: %d-bit floats up to %g.", t.Bits(), t.Max())
	if t.IsInt() {
		sign := map[bool]string{true: "signed", false: "unsigned"}[t.IsSigned()]
		what = fmt.Sprintf("A type: %s %d-bit integers.", sign, t.Bits())
	}
	return &Symbol{Name: name, Declaration: name, Comment: what}
}

// Builtins lists them all, by name.
func Builtins() (all []*Symbol) {
	names := slices.Collect(maps.Keys(builtins))
	for _, t := range elem.All() {
		names = append(names, t.String())
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		all = append(all, LookupBuiltin(name))
	}
	return all
}

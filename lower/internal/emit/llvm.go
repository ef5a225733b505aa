package emit

import (
	"fmt"
	"math"
	"strconv"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"
)

// Value is an LLVM value.
type Value = value.Value

// Literal is a constant given as text.
type Literal struct {
	Typ  types.Type
	Text string
}

func (c Literal) String() string { return c.Typ.String() + " " + c.Text }

// Type returns the constant's type.
func (c Literal) Type() types.Type { return c.Typ }

// Ident returns the constant's text.
func (c Literal) Ident() string { return c.Text }

// IsConstant marks the type for llir.
func (Literal) IsConstant() {}

// Int returns an integer constant.
func Int(t types.Type, x int64) Value { return Literal{t, strconv.FormatInt(x, 10)} }

// I32 returns an i32 constant with the low bits of x.
func I32[T int | int64 | uint32](x T) Value { return Int(types.I32, int64(int32(x))) }

// Bool returns an i1 constant.
func Bool(x bool) Value { return Literal{types.I1, strconv.FormatBool(x)} }

// F32 returns a float constant.
func F32(x float64) Value { return floatBits(math.Float32bits(float32(x))) }

// floatBits spells a float as LLVM wants it, as the bits of the equal double.
func floatBits(bits uint32) Value {
	wide := math.Float64bits(float64(math.Float32frombits(bits)))
	if bits&0x7F800000 == 0x7F800000 { // converting would quieten a NaN
		wide = uint64(bits>>31)<<63 | 0x7FF<<52 | uint64(bits&0x7FFFFF)<<29
	}
	return Literal{types.Float, fmt.Sprintf("0x%016X", wide)}
}

// Zero returns the value whose bits are all 0.
func Zero(t types.Type) Value { return Literal{t, "zeroinitializer"} }

// Poison returns a value that nothing may depend on.
func Poison(t types.Type) Literal { return Literal{t, "poison"} }

// Vector returns the type of n elements, which for one is the element's own.
func Vector(n int, of types.Type) types.Type {
	if n == 1 {
		return of
	}
	return types.NewVector(uint64(n), of)
}

// Pointer returns the type of pointers into an address space.
func Pointer(space types.AddrSpace) *types.PointerType {
	return &types.PointerType{ElemType: types.I8, AddrSpace: space}
}

// Suffix is a type's part in the name of an overloaded intrinsic.
func Suffix(t types.Type) string {
	if vector, ok := t.(*types.VectorType); ok {
		return fmt.Sprintf("v%d%s", vector.Len, Suffix(vector.ElemType))
	}
	if short, ok := map[string]string{"float": "f32", "half": "f16", "bfloat": "bf16"}[t.String()]; ok {
		return short
	}
	return t.String()
}

// BFloat is the type that llir lacks.
var BFloat types.Type = bfloat{types.Half}

type bfloat struct{ types.Type }

func (bfloat) String() string              { return "bfloat" }
func (bfloat) LLString() string            { return "bfloat" }
func (bfloat) Equal(other types.Type) bool { return other == BFloat }

// Call calls an intrinsic.
func (e *Emitter) Call(name string, result types.Type, args ...Value) Value {
	call := e.NewCall(e.intrinsic("llvm."+name, result, args), args...)
	call.Metadata = e.place()
	return call
}

// Generic calls an intrinsic that is overloaded on its first operand, and returns that type.
func (e *Emitter) Generic(name string, args ...Value) Value {
	return e.Call(name+"."+Suffix(args[0].Type()), args[0].Type(), args...)
}

// Asm emits inline assembly and returns its results. With effects it is neither moved nor dropped.
func (e *Emitter) Asm(text, constraints string, effects bool, results []types.Type, args ...Value) []Value {
	signature := &types.FuncType{RetType: types.Void}
	for _, arg := range args {
		signature.Params = append(signature.Params, arg.Type())
	}
	if len(results) == 1 {
		signature.RetType = results[0]
	} else if len(results) > 1 {
		signature.RetType = types.NewStruct(results...)
	}
	call := e.NewCall(&ll.InlineAsm{Typ: types.NewPointer(signature), Asm: text, Constraint: constraints, SideEffect: effects}, args...)
	if call.FuncAttrs = []ll.FuncAttribute{enum.FuncAttrReadNone}; effects {
		call.FuncAttrs[0] = enum.FuncAttrConvergent
	}
	if len(results) == 1 {
		return []Value{call}
	}
	values := make([]Value, len(results))
	for i := range values {
		values[i] = e.NewExtractValue(call, uint64(i))
	}
	return values
}

// Cast reads a value's bits as another type.
func (e *Emitter) Cast(x Value, to types.Type) Value {
	if x.Type().Equal(to) {
		return x
	}
	return e.NewBitCast(x, to)
}

// Resize truncates an integer, or extends it with zeros.
func (e *Emitter) Resize(x Value, to *types.IntType) Value {
	switch from := x.Type().(*types.IntType).BitSize; {
	case from < to.BitSize:
		return e.NewZExt(x, to)
	case from > to.BitSize:
		return e.NewTrunc(x, to)
	}
	return x
}

// Join makes a vector of values, or returns a lone one.
func (e *Emitter) Join(parts ...Value) Value {
	if len(parts) == 1 {
		return parts[0]
	}
	var vector Value = Poison(Vector(len(parts), parts[0].Type()))
	for i, part := range parts {
		vector = e.NewInsertElement(vector, part, I32(i))
	}
	return vector
}

// Plus returns x + constant.
func (e *Emitter) Plus(x Value, constant int64) Value {
	if constant == 0 {
		return x
	}
	return e.NewAdd(x, Int(x.Type(), constant))
}

// Offset returns a pointer moved by some bytes.
func (e *Emitter) Offset(pointer, bytes Value) Value {
	moved := &ll.InstGetElementPtr{ElemType: types.I8, Src: pointer, Indices: []Value{bytes}, Typ: pointer.Type()}
	e.Insts = append(e.Insts, moved)
	return moved
}

// Load reads memory that is aligned to align bytes.
func (e *Emitter) Load(t types.Type, pointer Value, align int) *ll.InstLoad {
	load := e.NewLoad(t, pointer)
	load.Align, load.Metadata = ll.Align(align), e.place()
	return load
}

// Store writes memory that is aligned to align bytes.
func (e *Emitter) Store(x, pointer Value, align int) *ll.InstStore {
	store := &ll.InstStore{Src: x, Dst: pointer, Align: ll.Align(align), Metadata: e.place()}
	e.Insts = append(e.Insts, store)
	return store
}

// Field returns some bits of a word, with zeros above them.
func (e *Emitter) Field(word Value, from, bits int) Value {
	if from > 0 {
		word = e.NewLShr(word, I32(from))
	}
	if from+bits < 32 {
		word = e.NewAnd(word, I32(1<<bits-1))
	}
	return word
}

// LowByte drops the mask of a word of which only the lowest byte is read. LLVM cannot see that through inline assembly.
func LowByte(word Value) Value {
	if masked, ok := word.(*ll.InstAnd); ok && masked.Y.Ident() == I32(0xFF).Ident() {
		return masked.X
	}
	return word
}

// IsNaN tests a float.
func (e *Emitter) IsNaN(x Value) Value { return e.NewFCmp(enum.FPredUNO, x, x) }

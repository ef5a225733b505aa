package emit

import (
	"fmt"
	"slices"

	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// A value lives in words: one for each element of 32 or 64 bits, while narrower elements
// share an i32 whose unused bits are 0. Only a lone bool is an i1.

// WordType is the type of the words that hold elements of t.
func WordType(t elem.Type) types.Type {
	switch t {
	case elem.F32:
		return types.Float
	case elem.I64:
		return types.I64
	}
	return types.I32
}

func perWord(t elem.Type) int { return max(1, 32/t.Bits()) }

// WordsIn counts a type's words.
func WordsIn(t simt.Type) int { return (t.Lanes + perWord(t.Elem) - 1) / perWord(t.Elem) }

// TypeOf returns the LLVM type of a value in registers.
func TypeOf(t simt.Type) types.Type {
	if t == simt.Of(elem.Bool) {
		return types.I1
	}
	return Vector(WordsIn(t), WordType(t.Elem))
}

// MemoryType returns the type by which a value is loaded or stored.
func MemoryType(t simt.Type) types.Type {
	if t.Bits() < 32 {
		return types.NewInt(uint64(t.Bits()))
	}
	return Vector(t.Bits()/32, types.I32)
}

// FromMemory turns what was loaded as a MemoryType, or zero-extended from one, into a value.
func (e *Emitter) FromMemory(x Value, t simt.Type) Value {
	switch {
	case t == simt.Of(elem.Bool):
		return e.NewICmp(enum.IPredNE, x, Int(x.Type(), 0))
	case t.Bits() < 32:
		return e.Resize(x, types.I32)
	}
	return e.Cast(x, TypeOf(t))
}

// ToMemory returns a value as its MemoryType.
func (e *Emitter) ToMemory(v *simt.Value) Value {
	if v.Type.Bits() < 32 {
		return e.Resize(e.Get(v), MemoryType(v.Type).(*types.IntType))
	}
	return e.Cast(e.Get(v), MemoryType(v.Type))
}

type wordKey struct {
	of    *simt.Value
	index int
}

// Get returns a value whole.
func (e *Emitter) Get(v *simt.Value) Value {
	if v.Code == ir.Const {
		return constant(v)
	}
	return e.Once(v, v.Depth, func() Value {
		switch {
		case v.Placed && e.known[wordKey{v, 0}] == nil:
			panic(fmt.Sprintf("%s is used outside its block, or before its place", v.Code))
		case v.Type.Lanes > 1 || v.Placed:
			return e.Join(e.Words(v)...)
		}
		return e.scalar(v)
	})
}

func constant(v *simt.Value) Value {
	switch t := v.Type.Elem; t {
	case elem.Bool:
		return Bool(v.Imm != 0)
	case elem.F32:
		return floatBits(uint32(v.Imm))
	case elem.I64:
		return Int(types.I64, v.Imm)
	default:
		return I32(v.Imm & (1<<t.Bits() - 1))
	}
}

// DefineWords gives an operation its result word by word.
func (e *Emitter) DefineWords(op *simt.Value, words []Value) {
	for i, word := range words {
		e.remember(wordKey{op, i}, word)
	}
}

// Words returns a value word by word.
func (e *Emitter) Words(v *simt.Value) []Value {
	words := make([]Value, WordsIn(v.Type))
	for i := range words {
		words[i] = e.word(v, i)
	}
	return words
}

func (e *Emitter) word(v *simt.Value, index int) Value {
	if v.Type.Lanes == 1 {
		return e.Get(v)
	}
	return e.Once(wordKey{v, index}, v.Depth, func() Value {
		t, each := v.Type.Elem, perWord(v.Type.Elem)
		first, count := index*each, min(each, v.Type.Lanes-index*each)
		switch {
		case v.Code == simt.Pack:
			return e.pack(v.Args[first : first+count])
		case v.Code == simt.Extract:
			return e.slice(v.Args[0], int(v.Imm)+first, count)
		case v.Code == ir.Select:
			return e.NewSelect(e.Get(v.Args[0]), e.word(v.Args[1], index), e.word(v.Args[2], index))
		case v.Code == ir.Neg && t == elem.F32:
			return e.NewFNeg(e.word(v.Args[0], index))
		case v.Code == ir.Neg:
			return e.NewXor(e.word(v.Args[0], index), I32(signBits(t, count)))
		case WordsIn(v.Type) == 1:
			return e.Get(v)
		}
		return e.NewExtractElement(e.Get(v), I32(index))
	})
}

func signBits(t elem.Type, count int) (bits int) {
	for range count {
		bits = bits<<t.Bits() | 1<<(t.Bits()-1)
	}
	return bits
}

// slice returns some elements that lie in one word of a vector.
func (e *Emitter) slice(vector *simt.Value, first, count int) Value {
	t, each := vector.Type.Elem, perWord(vector.Type.Elem)
	if word := e.word(vector, first/each); count < each {
		return e.Field(word, first%each*t.Bits(), count*t.Bits())
	}
	return e.word(vector, first/each)
}

// Locate returns the word that holds a narrow scalar and its place there, without extracting it.
func (e *Emitter) Locate(v *simt.Value) (word Value, index int) {
	if each := perWord(v.Type.Elem); v.Code == simt.Extract {
		return e.word(v.Args[0], int(v.Imm)/each), int(v.Imm) % each
	}
	return e.Resize(e.Get(v), types.I32), 0
}

// operands returns one operand of each element, if all are the same operation.
func operands(elements []*simt.Value, code ir.Code, which int) []*simt.Value {
	var list []*simt.Value
	for _, element := range elements {
		if element.Code != code || element.Args[which].Type != elements[0].Args[which].Type {
			return nil
		}
		list = append(list, element.Args[which])
	}
	return list
}

// pack builds one word from its elements, treating them together where it can.
func (e *Emitter) pack(elements []*simt.Value) Value {
	t, count := elements[0].Type.Elem, len(elements)
	if t.Bits() >= 32 {
		return e.Get(elements[0])
	}
	if vector, first, ok := simt.Slice(elements); ok && first%perWord(t)+count <= perWord(t) {
		return e.slice(vector, first, count)
	}
	if conditions := operands(elements, ir.Select, 0); len(slices.Compact(conditions)) == 1 {
		return e.NewSelect(e.Get(conditions[0]), e.pack(operands(elements, ir.Select, 1)), e.pack(operands(elements, ir.Select, 2)))
	}
	if sources := operands(elements, ir.Convert, 0); sources != nil {
		if word := e.convertTogether(sources, t); word != nil {
			return word
		}
	}
	if count*t.Bits() == 32 && t.Bits() >= 8 && t != elem.Bool && !slices.ContainsFunc(elements, func(v *simt.Value) bool { return v.Code == ir.Const }) {
		return e.gatherBytes(elements)
	}
	var word Value
	var constants int64
	for i, element := range elements {
		if element.Code == ir.Const {
			constants |= element.Imm & (1<<t.Bits() - 1) << (i * t.Bits())
			continue
		}
		word = e.merge(word, e.Resize(e.Get(element), types.I32), i*t.Bits())
	}
	if word == nil || constants != 0 {
		return e.merge(word, I32(constants), 0)
	}
	return word
}

// merge ORs a shifted part into a word, which may be nil.
func (e *Emitter) merge(word, part Value, shift int) Value {
	if shift > 0 {
		part = e.NewShl(part, I32(shift))
	}
	if word == nil {
		return part
	}
	return e.NewOr(word, part)
}

type permutation struct {
	low, high Value
	bytes     [4]int
}

// signOfLow stands in a permutation for copies of the top bit of one of low's bytes. Vendors differ in which.
const signOfLow = 8

func (e *Emitter) permute(low, high Value, bytes [4]int) Value {
	return e.onceHere(permutation{low, high, bytes}, func() Value { return e.backend.Permute(low, high, I32(e.backend.Selector(bytes))) })
}

// gatherBytes builds a word by byte permutations. Each first step also picks up the bytes
// that a neighbouring word of a transpose needs, so that 4 × 4 bytes take 8 steps.
func (e *Emitter) gatherBytes(elements []*simt.Value) Value {
	locate := func(v *simt.Value) (Value, int) {
		if v.Code == ir.Convert && v.Args[0].Type.Elem == elem.I32 && v.Type.Elem.IsInt() {
			return e.Get(v.Args[0]), 0 // the permutation truncates
		}
		return e.Locate(v)
	}
	if len(elements) == 2 {
		low, i := locate(elements[0])
		high, j := locate(elements[1])
		return e.permute(low, high, [4]int{2 * i, 2*i + 1, 4 + 2*j, 5 + 2*j})
	}
	var words []Value
	var sources, bytes [4]int
	for i, element := range elements {
		var word Value
		if word, bytes[i] = locate(element); !slices.Contains(words, word) {
			words = append(words, word)
		}
		sources[i] = slices.Index(words, word)
	}
	if len(words) <= 2 {
		for i, source := range sources {
			bytes[i] += 4 * source
		}
		return e.permute(words[0], words[len(words)-1], bytes)
	}
	var halves [2]Value
	var at [2]int
	for half := range halves {
		i, j := bytes[2*half], bytes[2*half+1]
		if i == j {
			at[half], i, j = 2*(i%2), i&^1, j&^1
		}
		halves[half] = e.permute(words[sources[2*half]], words[sources[2*half+1]], [4]int{i, 4 + j, i ^ 1, 4 + (j ^ 1)})
	}
	return e.permute(halves[0], halves[1], [4]int{at[0], at[0] + 1, 4 + at[1], 5 + at[1]})
}

// Wordwise applies an operation on i32 to all the bits of a scalar.
func (e *Emitter) Wordwise(x Value, apply func(Value) Value) Value {
	switch t := x.Type(); {
	case t.Equal(types.I1):
		return e.NewTrunc(apply(e.NewZExt(x, types.I32)), t)
	case t.Equal(types.I64):
		low, high := e.Halves(x)
		return e.Cast(e.Join(apply(low), apply(high)), t)
	default:
		return e.Cast(apply(e.Cast(x, types.I32)), t)
	}
}

// Halves splits an i64.
func (e *Emitter) Halves(x Value) (low, high Value) {
	return e.NewTrunc(x, types.I32), e.NewTrunc(e.NewLShr(x, Int(types.I64, 32)), types.I32)
}

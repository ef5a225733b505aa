package ir_test

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/internal/host/jit"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/stdlib"
)

// shipped instantiates the stdlib and the examples.
func shipped(t testing.TB, on *target.Target) map[string]*ir.Kernel {
	sources := map[string][]byte{}
	for _, name := range stdlib.Names() {
		sources[name], _ = stdlib.Source(name)
	}
	examples, _ := filepath.Glob("../examples/*.tile")
	require.NotEmpty(t, examples)
	for _, path := range examples {
		sources[filepath.Base(path)] = read(t, path)
	}
	kernels := map[string]*ir.Kernel{}
	for name, text := range sources {
		file, err := jit.ParseFile(name, text, nil)
		require.NoError(t, err)
		kernels[name], err = file.Kernels[0].Instantiate(nil, on)
		require.NoError(t, err)
	}
	return kernels
}

func read(t testing.TB, path string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}

func parse(t testing.TB, text string) *ir.Kernel {
	t.Helper()
	kernels, err := ir.Parse("test.tir", text)
	require.NoError(t, err)
	require.Len(t, kernels, 1)
	return kernels[0]
}

// each visits every value that can be reached from one.
func each(value reflect.Value, seen map[any]bool, visit func(reflect.Value)) {
	visit(value)
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && !seen[value.Interface()] {
			seen[value.Interface()] = true
			each(value.Elem(), seen, visit)
		}
	case reflect.Struct:
		for _, field := range value.Fields() {
			each(field, seen, visit)
		}
	case reflect.Slice, reflect.Array:
		for _, item := range value.Seq2() {
			each(item, seen, visit)
		}
	}
}

// placeless drops what the text leaves out: places, and the difference between empty and nil.
func placeless(k *ir.Kernel) *ir.Kernel {
	each(reflect.ValueOf(k), map[any]bool{}, func(value reflect.Value) {
		if value.Type() == reflect.TypeFor[diag.Span]() || value.Kind() == reflect.Slice && value.Len() == 0 {
			value.SetZero()
		}
	})
	return k
}

func TestSourceIRSurvivesTheText(t *testing.T) {
	for name, k := range shipped(t, must(target.Lookup("gfx942"))) {
		require.NoError(t, ir.Verify(k), name)
		assert.True(t, reflect.DeepEqual(placeless(k), placeless(parse(t, k.String()))), "%s:\n%s", name, k)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryPassLeavesIRThatParsesAndVerifies(t *testing.T) {
	requests := []passes.Request{{}, {Launches: []map[string]int64{{"M": 3, "N": 64}}}, {Fallback: true, Grouped: true}}
	for i, name := range target.Names() {
		on := must(target.Lookup(name))
		kernels := shipped(t, on)
		for j, name := range slices.Sorted(maps.Keys(kernels)) {
			t.Run(on.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				k, request := kernels[name], requests[(i+j)%len(requests)]
				request.Target = on
				config, err := passes.Plan(k, request)
				require.NoError(t, err)
				forms := 0
				_, err = passes.Compile(config, func(pass, text string) {
					if strings.HasPrefix(text, "kernel ") {
						parsed := parse(t, text)
						require.True(t, text == parsed.String(), "after %s, the text changes when it is read:\n%s", pass, text)
						require.NoError(t, ir.Verify(parsed), "after %s", pass)
						forms++
					}
				})
				require.NoError(t, err)
				assert.GreaterOrEqual(t, forms, 9)
			})
		}
	}
}

// fill sets every field, so that one which the printer or the parser forgets is missed.
func fill(value reflect.Value, count *int, axes ir.Axes) {
	*count++
	switch value.Interface().(type) {
	case diag.Span, []*ir.Op, *ir.Block, ir.Layout:
		return
	case ir.Axes:
		value.Set(reflect.ValueOf(axes))
		return
	case *formula.Expr:
		value.Set(reflect.ValueOf(formula.Binary(formula.CeilDiv, formula.Name("é.addr"), formula.Int(-*count))))
		return
	case elem.Type:
		value.SetUint(uint64(*count%int(elem.Bool) + 1))
		return
	case *ir.Combiner:
		identity, body := &ir.Op{Code: ir.Const, Type: elem.I32, Bits: 7}, []*ir.Op{{Code: ir.Parameter, Type: elem.I32}}
		value.Set(reflect.ValueOf(&ir.Combiner{Name: "_", Identities: []*ir.Op{identity}, Body: &ir.Block{Ops: body}, Commutative: true}))
		return
	case ir.Flags:
		value.SetUint(uint64(ir.Hot | ir.Entered | ir.InPlace))
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), count, axes)
	case reflect.Struct:
		for about, field := range value.Fields() {
			if about.Name == "Host" { // or hosts would have hosts without end
				field.Set(reflect.ValueOf(&ir.Buffer{Name: "host", Type: elem.F16}))
				continue
			}
			fill(field, count, axes)
		}
	case reflect.Slice, reflect.Array:
		if value.Kind() == reflect.Slice {
			value.Set(reflect.MakeSlice(value.Type(), 2, 2))
		}
		for _, item := range value.Seq2() {
			fill(item, count, axes)
		}
	case reflect.String:
		value.SetString("_")
	case reflect.Bool:
		value.SetBool(true)
	default:
		value.Set(reflect.ValueOf(*count).Convert(value.Type()))
	}
}

func TestEveryFieldOfAnOperationIsInTheText(t *testing.T) {
	op, axis := new(ir.Op), &ir.Axis{Name: "do", Tile: 8}
	fill(reflect.ValueOf(op).Elem(), new(int), ir.Axes{axis})
	op.Code, op.Arg.Access = ir.Loop, ir.InOut
	op.Layout = ir.Layout{{Axis: axis, Digits: ir.Digits{{Size: 2, Weight: 1}, {Place: 2, Size: 2, Weight: 2}, {Thread: true, Place: 16, Size: 2, Weight: 4}}}}
	op.Var.Layout, op.Buffer.Dims = op.Layout, ir.Axes{nil, axis}
	op.Body = &ir.Block{Ops: []*ir.Op{{Code: ir.If, Args: []*ir.Op{op}, Body: &ir.Block{}}}}
	k := &ir.Kernel{Name: "größe", Args: []*ir.Arg{op.Arg}, Body: &ir.Block{Ops: []*ir.Op{op}}}
	assert.True(t, reflect.DeepEqual(placeless(k), placeless(parse(t, k.String()))), "%s", k)
}

func TestConstantsKeepTheirBits(t *testing.T) {
	k := &ir.Kernel{Name: "k", Body: &ir.Block{}}
	for _, typ := range elem.All() {
		top := uint64(1) << (typ.Bits() - 1)
		for low := range min(top, 130) {
			for _, bits := range []uint64{low, top - 1 - low, top + low, 2*top - 1 - low} {
				if typ != elem.Bool || bits <= 1 {
					k.Body.Ops = append(k.Body.Ops, &ir.Op{Code: ir.Const, Type: typ, Bits: bits})
				}
			}
		}
	}
	for i, op := range parse(t, k.String()).Body.Ops {
		require.Equal(t, k.Body.Ops[i].Bits, op.Bits, op.Span.Text)
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	text := string(read(t, "testdata/source.tir"))
	saved := "\uFEFF// after plan\n" + strings.ReplaceAll(text, "  ", "\t") + "\n" + text
	kernels, err := ir.Parse("saved.tir", strings.ReplaceAll(saved, "\n", "\r\n"))
	require.NoError(t, err)
	require.Len(t, kernels, 2)
	assert.Equal(t, kernels[1].String(), kernels[0].String())
}

func TestTextThatIsNotIR(t *testing.T) {
	good := string(read(t, "testdata/source.tir"))
	for _, c := range []struct{ old, new, want string }{
		{"kernel rows", "kernal rows", `bad.tir:1:1: expected "kernel", found "kernal"`},
		{"size M", "size M N", `bad.tir:3:10: expected the end of the line, found "N"`},
		{"size M", "sized M", `expected a declaration or "body:"`},
		{"f16[{M}", "f17[{M}", `expected an element type, found "f17"`},
		{"[{M}, {K}]", "[{M +}, {K}]", "ends where a name"},
		{"[{M}, {K}]", "[{M} {K}]", `expected ","`},
		{"axis k\n", "axis m\n", "m is declared twice"},
		{"axis k\n", "axis k tile=2 tile=2\n", "is given twice"},
		{"axis k\n", "axis k tile=99999999999999999999\n", "expected an integer"},
		{"var $acc", "var acc", "a name such as $x"},
		{"%5 = index", "%4 = index", "%4 is declared twice"},
		{"%5 = index", "index", "has a name exactly if it has a type"},
		{"load(%4, %5)", "load(%4, %50)", `expected a value that is declared above, found "%50"`},
		{"load(%4, %5)", "lode(%4, %5)", "expected an operation"},
		{"@x", "@z", "an argument that is declared above"},
		{"@x", "cold", "not an attribute of an operation"},
		{"f16[m, k]", "f16[m(2*1), k]", "only some of these axes have a layout"},
		{"value=0 : i32", "value=2147483648 : i32", "expected a value of i32"},
		{"value=0 : f32", "value=0.1 : f16", "expected a value of f16"},
		{"value=0 : f32", "value=0x10000 : f16", "expected a value of f16"},
		{"  end\n}", "  end", `the text ends where "}" should follow`},
		{"body:\n", "body:\n" + strings.Repeat("if() do\n", 100_000), "nested more than 256 deep"},
		{"body:\n", strings.Repeat(" ", 8<<20), "may have at most 8388608"},
		{good, "// nothing", "has no kernel"},
	} {
		require.Contains(t, good, c.old)
		_, err := ir.Parse("bad.tir", strings.Replace(good, c.old, c.new, 1))
		assert.ErrorContains(t, err, c.want)
	}
}

// FuzzText holds any text to this: nothing panics, and what is read prints as text that reads the same.
func FuzzText(f *testing.F) {
	f.Add(string(read(f, "testdata/source.tir")))
	f.Add(string(read(f, "testdata/tiled.tir")))
	f.Fuzz(func(t *testing.T, text string) {
		kernels, _ := ir.Parse("fuzz.tir", text)
		for _, k := range kernels {
			if ir.Verify(k) == nil {
				again := parse(t, k.String())
				require.Equal(t, k.String(), again.String())
				require.NoError(t, ir.Verify(again))
			}
		}
	})
}

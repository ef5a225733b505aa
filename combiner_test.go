package tilec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/host/bind"
	"tilec/internal/testenv"
	"tilec/ir"
	"tilec/ir/target"
)

// No source can name a combiner, so these tests write kernels as IR. They put each in the place
// of a parsed kernel that has the same arguments.

// combiner is one of testdata/combiners.tir.tmpl.
type combiner struct {
	name       string
	types      []string
	identities []string
	draw       func(*rand.Rand) float32
	want       func(row []float32, first int) []float64 // first is the index of row[0]
	tolerance  float64
}

var combiners = []combiner{
	{
		name: "argmax", types: []string{"f32", "i32"}, identities: []string{"0xff800000", "-1"},
		draw: func(r *rand.Rand) float32 { // ties are common
			return []float32{float32(math.NaN()), float32(math.Inf(-1)), float32(r.IntN(50)), float32(r.IntN(50))}[r.IntN(4)]
		},
		want: func(row []float32, first int) []float64 {
			value, index := math.Inf(-1), -1
			for i, x := range row {
				if float64(x) > value || index < 0 && float64(x) == value {
					value, index = float64(x), first+i
				}
			}
			return []float64{value, float64(index)}
		},
	},
	{
		// A sum of squares would lose every digit of this variance. Each mean is rounded to 2⁻¹⁴, against gaps of about 1.
		name: "moments", types: []string{"f32", "f32", "f32"}, identities: []string{"0", "0", "0"}, tolerance: 5e-4,
		draw: func(r *rand.Rand) float32 { return 1000 + float32(r.NormFloat64()) },
		want: func(row []float32, _ int) []float64 {
			var mean, squares float64
			for _, x := range row {
				mean += float64(x) / float64(len(row))
			}
			for _, x := range row {
				squares += (float64(x) - mean) * (float64(x) - mean)
			}
			return []float64{float64(len(row)), mean, squares}
		},
	},
	{
		name: "recurrence", types: []string{"i32", "i32"}, identities: []string{"1", "0"},
		draw: func(r *rand.Rand) float32 { return float32(r.IntN(65536)) },
		want: func(row []float32, _ int) []float64 {
			a, h := uint16(1), uint16(0)
			for _, x := range row {
				a, h = a*31421, h*31421+uint16(x)
			}
			return []float64{float64(a), float64(h)}
		},
	},
}

// rowShape says how a kernel goes over the rows of x[M, N].
type rowShape struct {
	name          string
	rows, columns int
	fixed         int  // the size of a whole axis, or 0 for a plain loop
	shifted       bool // row m begins at index 3·m
	columnMajor   bool
	keys          string
	has, lacks    string // in the code of a thread
}

var rowShapes = []rowShape{
	{name: "in a thread", rows: 256, columns: 7, fixed: 8, columnMajor: true, keys: "block.m=256 warps=m:1", lacks: "shuffle"},
	{name: "across lanes", rows: 5, columns: 500, fixed: 512, keys: "block.m=1 warps=n:1", has: "shuffle", lacks: "shared.store"},
	{name: "across waves", rows: 3, columns: 2000, fixed: 2048, keys: "block.m=2 warps=n:4", has: "shared.store"},
	{name: "across waves alone", rows: 64, columns: 30, fixed: 32, columnMajor: true, keys: "block.m=64 warps=n:4", has: "shared.store"},
	{name: "from a start that varies", rows: 30, columns: 60, fixed: 64, shifted: true, keys: "block.m=4 warps=n:1"},
	{name: "in a loop", rows: 3, columns: 2500, keys: "block=m:2,n:1024 warps=n:2 split.n=1"},
	{name: "in a loop from a start that varies", rows: 60, columns: 150, shifted: true, keys: "block=m:16,n:32 warps=n:2 split.n=1"},
	{name: "in a split loop", rows: 2, columns: 2500, keys: "block=m:1,n:256 warps=n:2 split.n=4"},
}

func (c combiner) kernelText(t *testing.T, shape rowShape) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	parts := template.Must(template.ParseFiles("testdata/combiners.tir.tmpl"))
	each := func(format string) {
		for i, typ := range c.types {
			line("%s", strings.NewReplacer("#", fmt.Sprint(i), "TYPE", typ, "IDENTITY", c.identities[i]).Replace(format))
		}
	}
	tuple := func(name string) string {
		return strings.Join([]string{name + "0", name + "1", name + "2"}[:len(c.types)], ", ")
	}
	results := func(name string) {
		for i, typ := range c.types[1:] {
			line("%[1]s%[2]d = result(%[1]s0) bits=%[2]d : %[3]s[m]", name, i+1, typ)
		}
	}
	line("kernel rows {\nsize M\nsize N\nin x: f32[{M}, {N}]\nout y: f32[{M}, {%d}]\naxis m\naxis n fixed=%d", len(c.types), shape.fixed)
	each("var $v# TYPE[m]")
	require.NoError(t, parts.ExecuteTemplate(&text, c.name, nil))
	line("body:\n%%zero = const() value=0 : i32\n%%M = size() name=M : i32\n%%N = size() name=N : i32")
	line("grid(%%zero, %%M) axis=m do\n%%m = index() axis=m : i32[m]")
	each("%identity# = const() value=IDENTITY : TYPE\nvar(%identity#) $v#")
	start := "%zero"
	if shape.shifted {
		line("%%three = const() value=3 : i32\n%%start = mul(%%m, %%three) : i32[m]")
		start = "%start"
	}
	if shape.fixed > 0 {
		line("axis(%s, %%N) axis=n", start)
	} else {
		line("for(%s, %%N) axis=n do", start)
	}
	line("%%n = index() axis=n : i32[n]\n%%x = load(%%m, %%n) @x : f32[m, n]")
	require.NoError(t, parts.ExecuteTemplate(&text, c.name+" tuple", nil))
	line("%%r0 = reduce(%s) ~f axis=n : %s[m]", tuple("%t"), c.types[0])
	results("%r")
	if shape.fixed == 0 {
		each("%old# = get() $v# : TYPE[m]")
		line("%%new0 = join(%s, %s) ~f : %s[m]", tuple("%old"), tuple("%r"), c.types[0])
		results("%new")
		each("set(%new#) $v#")
		line("end")
		each("%total# = get() $v# : TYPE[m]\n%y# = convert(%total#) : f32[m]")
	} else {
		each("%y# = convert(%r#) : f32[m]")
	}
	each("%at# = const() value=# : i32\nstore(%m, %at#, %y#) @y : none[m]")
	line("end\n}")
	return text.String()
}

// kernel returns the combiner's kernel, and where the last code of a thread will be kept. The IR after each pass on tiles is verified.
func (c combiner) kernel(t *testing.T, shape rowShape, on *target.Target) (*Kernel, *string) {
	read := func(name, text string) *ir.Kernel {
		kernels, err := ir.Parse(name, text)
		require.NoError(t, err)
		require.NoError(t, ir.Verify(kernels[0]))
		return kernels[0]
	}
	threadCode := new(string)
	options := Options{Set: map[string]string{}, Dump: func(pass, text string) {
		if strings.HasPrefix(text, "kernel ") {
			assert.Equal(t, text, read(pass, text).String())
		} else {
			*threadCode = text
		}
	}}
	for key := range strings.FieldsSeq(shape.keys) {
		name, value, _ := strings.Cut(key, "=")
		options.Set[name] = value
	}
	// The file's name keeps the kernels apart in a device's cache.
	k, err := Parse(t.Name()+".tile", fmt.Appendf(nil, `kernel rows(x: f32[M, N]) -> (y: f32[M, %d]) { grid m in M {
		for n in N { y[m, n] = x[m, n] }
	} }`, len(c.types)), options)
	require.NoError(t, err)
	instance, err := k.instance(on, bind.Given{})
	require.NoError(t, err)
	instance.Kernel = read("rows.tir", c.kernelText(t, shape))
	return k, threadCode
}

func (c combiner) run(t *testing.T, d *Device, shape rowShape) {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, shape.rows*shape.columns)
	for i := range values {
		values[i] = c.draw(random)
	}
	x, err := d.FromFloats(F32, values, shape.rows, shape.columns)
	require.NoError(t, err)
	if shape.columnMajor {
		x, err = x.View(0, x.Shape(), []int{1, shape.rows})
		require.NoError(t, err)
		require.NoError(t, x.SetFloats(values))
	}
	k, threadCode := c.kernel(t, shape, d.target)
	outputs, err := k.Run(t.Context(), d, Args{"x": x})
	require.NoError(t, err)
	got, err := outputs["y"].Floats()
	require.NoError(t, err)
	for m := range shape.rows {
		first := 0
		if shape.shifted {
			first = min(3*m, shape.columns)
		}
		for i, want := range c.want(values[m*shape.columns:][first:shape.columns], first) {
			if value := float64(got[m*len(c.types)+i]); value != want {
				require.True(t, math.Abs(value-want) < c.tolerance*math.Abs(want), "member %d of row %d is %v, not %v", i, m, value, want)
			}
		}
	}
	if d.Info().Name != "interp" {
		assert.True(t, strings.Contains(*threadCode, shape.has), "a thread has a %s", shape.has)
		assert.True(t, shape.lacks == "" || !strings.Contains(*threadCode, shape.lacks), "a thread has no %s", shape.lacks)
	}
}

func eachCombiner(t *testing.T, test func(*testing.T, combiner, rowShape)) {
	for _, c := range combiners {
		for _, shape := range rowShapes {
			t.Run(c.name+" "+shape.name, func(t *testing.T) { test(t, c, shape) })
		}
	}
}

func TestCombinersAgreeWithPlainGo(t *testing.T) {
	names := []string{"interp", "emu:gfx942", "emu:gfx1201"} // waves of 64 and of 32
	for _, info := range Devices() {
		if !info.Emulated {
			names = append(names, info.Name)
		}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			open := Open
			if emulated, ok := strings.CutPrefix(name, "emu:"); ok {
				open = func(string) (*Device, error) { return OpenEmulator(emulated, EmulatorOptions{Check: true}) }
			}
			d, err := open(name)
			require.NoError(t, err)
			defer func() { require.NoError(t, d.Close()) }()
			if name != "interp" {
				testenv.LLVM(t, d.Info().Target)
			}
			eachCombiner(t, func(t *testing.T, c combiner, shape rowShape) { c.run(t, d, shape) })
		})
	}
}

func TestCombinersBuildForHopper(t *testing.T) {
	testenv.LLVM(t, "sm_90a")
	hopper, err := target.Lookup("sm_90a")
	require.NoError(t, err)
	eachCombiner(t, func(t *testing.T, c combiner, shape rowShape) {
		k, _ := c.kernel(t, shape, hopper)
		ptx, err := k.Emit(t.Context(), "asm", BuildOptions{Target: "sm_90a", Sizes: map[string]int{"M": shape.rows, "N": shape.columns}})
		require.NoError(t, err)
		assert.True(t, shape.has != "shuffle" || strings.Contains(string(ptx), "shfl.sync.bfly"), "lanes meet by shuffles")
	})
}

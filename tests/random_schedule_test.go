package tests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/ir"
	"tilec/tests/internal/randprog"
)

var schedules = flag.Int("schedules", 16, "how many random schedules of the stdlib and the examples to try")

// program is a kernel, with all that is said of it.
type program struct {
	name, source string            // a stdlib kernel or an example has no source
	params, keys map[string]string // the keys are the schedule's
	sizes, axes  []string
	grouped      bool
	fixed        map[string]int // sizes, of dense tensors, in place of random ones
}

// TestRandomSchedules holds the compiler to its promise: it refuses a schedule with a
// diagnostic, or its code does what the interpreter does.
func TestRandomSchedules(t *testing.T) {
	t.Parallel()
	names := randomDevices(t)
	open(t, names[0], tilec.EmulatorOptions{}) // so that a GPU's context outlives each program
	for number := *first; number < *first+*schedules; number++ {
		t.Run(strconv.Itoa(number), func(t *testing.T) {
			t.Parallel()
			tryProgram(t, names[number%len(names)], number)
		})
	}
}

func tryProgram(t *testing.T, device string, number int) {
	r := open(t, device, tilec.EmulatorOptions{Check: true, Seed: uint64(number)})
	r.random = rand.New(rand.NewPCG(uint64(number), 0))
	p, story := r.drawProgram(number), &strings.Builder{}
	defer func() {
		if t.Failed() || testing.Verbose() {
			t.Logf("to repeat: TILEC_DEVICE=%s go test ./tests -run RandomSchedules -schedules 1 -first %d\n%s\n%s",
				device, number, p.command(device), story)
		}
	}()
	r.holdsTo(p, r.drawGroups(p, story))
}

func (r rig) holdsTo(p *program, groups []tilec.Args) {
	for {
		err := r.compileAndVerify(p, groups)
		if err == nil {
			return
		}
		if !randprog.IsRefusal(err) || len(p.keys) == 0 {
			r.Fatal(err)
		}
		// Each refusal costs one key, so that every program ends up running.
		keys := slices.Sorted(maps.Keys(p.keys))
		if named := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.Contains(err.Error(), key) }); len(named) > 0 {
			keys = named
		}
		delete(p.keys, pick(r, keys...))
	}
}

func (p *program) load(options tilec.Options) (*tilec.Kernel, error) {
	options.Grouped = p.grouped
	if p.source == "" {
		return tilec.Load(p.name, options)
	}
	return tilec.Parse(p.name, []byte(p.source), options)
}

func (r rig) compileAndVerify(p *program, groups []tilec.Args) error {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	defer cancel()
	options := tilec.Options{Set: maps.Clone(p.params), Dump: func(pass, text string) {
		if strings.HasPrefix(text, "kernel ") {
			require.NoError(r, ir.Verify(ok(ir.Parse(pass, text))(r)[0]), "after the pass %s", pass)
		}
	}}
	maps.Copy(options.Set, p.keys)
	k, err := p.load(options)
	if err != nil {
		return err
	}
	if info := r.device.Info(); info.Name == "interp" {
		sizes := map[string]int{}
		for _, name := range p.sizes {
			sizes[name] = groups[0][name].(int)
		}
		object, err := k.Build(ctx, tilec.BuildOptions{Target: info.Target, Sizes: sizes})
		if err != nil {
			return err
		}
		return randprog.Assemble(ctx, *ptxas, info.Target, object.File, object.Code)
	}
	call, err := k.Bind(ctx, r.device, groups...)
	if err == nil {
		_, err = call.Verify(ctx)
		if errors.Is(err, tilec.ErrNotCompared) {
			r.Skip(err)
		}
		require.NoError(r, err, call.Plan().Variant)
	}
	return err
}

// command comes as near to the program as the command line can, which has no odd strides.
func (p *program) command(device string) string {
	words := []string{"tilec run", p.name, "--verify --device", device}
	if strings.HasPrefix(device, "emu:") {
		words = append(words, "--check")
	}
	for _, set := range []map[string]string{p.params, p.keys} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			words = append(words, fmt.Sprintf("--set %s=%s", name, set[name]))
		}
	}
	if p.grouped {
		words = append(words, "--grouped")
	}
	return strings.Join(words, " ")
}

func pick[T any](r rig, options ...T) T { return options[r.random.IntN(len(options))] }

func (r rig) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func (r rig) drawProgram(number int) *program {
	draw := r.drawStdlib
	if number%7 == 6 {
		draw = r.drawExample
	}
	p := draw()
	p.grouped, p.keys = r.oneIn(7), map[string]string{}
	if r.oneIn(5) {
		return p
	}
	for _, axis := range p.axes {
		if r.oneIn(2) {
			p.keys["block."+axis] = pick(r, "16", "32", "32", "64", "64", "128", "128", "48", "96", "112", "192", "256", "1", "8")
		}
	}
	for _, key := range []struct {
		oneIn        int
		name, values string
	}{
		{4, "warps", "m:1,n:1 m:2,n:2 m:4,n:1 m:1,n:4 m:4,n:2 m:2,n:4 m:8,n:1 m:3,n:1 m:2 n:2"},
		{5, "mma", "m:16,n:16 m:32,n:32 m:16,n:8 m:64"},
		{3, "scheduler", "intrawave interwave specialized"},
		{2, "prefetch", "1 2 3 4"},
		{3, "buffers", "1 2 3"},
		{5, "pad", "m n k m,n m,k n,k"},
		{5, "tail", "odd even full 1 2 3"},
		{6, "hot_loop", "true false"},
		{3, "transpose_c", "true false"},
		{3, "persistent", "true false"},
		{5, "deal", "dynamic dynamic static"},
		{4, "split.k", "1 2 3 8"},
		{8, "cluster", "m:2 n:2"},
		{6, "vector", "1 2 4 8"},
		{16, "accumulate", "fast"},
		{16, "precision", "tf32"},
	} {
		if r.oneIn(key.oneIn) {
			p.keys[key.name] = pick(r, strings.Fields(key.values)...)
		}
	}
	return p
}

func (r rig) drawStdlib() *program {
	const (
		operands = "f16 bf16 f32 f8 f8 bf8 i8 i4 f4e2m1 f8e4m3 f8e4m3fnuz u8"
		scales   = "f32 f32 f16 bf16 f8 f8e8m0"
		results  = "f16 bf16 f32"
		groups   = "1 1 2 16 24 64 128"
		depths   = "1 8 16 32 48 64 128 128 256"
		every    = operands + " f8e5m2 f8e5m2fnuz f8e8m0 u4 i32 i64"
		product  = "TA=" + operands + ";TB=" + operands + ";TC=" + results
	)
	p := r.drawOneOf([][3]string{
		{"gemm", "M N K", product},
		{"gemm", "M N K", product},
		{"gemm_aquant", "M N K", product + ";TS=" + scales + ";GM=" + groups + ";GK=" + depths},
		{"gemm_bquant", "M N K", product + ";TS=" + scales + ";GN=" + groups + ";GK=" + depths},
		{"gemm_abquant", "M N K", product + ";TSA=" + scales + ";TSB=" + scales + ";GM=" + groups + ";GN=" + groups + ";GK=" + depths},
		{"gemm_rowcol", "M N K", product},
		{"gemm_tensor", "M N K", product},
		{pick(r, "softmax", "cumsum", "argmax"), "M N", "T=" + results},
		{"gemm_w4", "M N K", "T=f16 bf16;GK=" + depths},
		{"gemm_requant", "M N K", "ROUND=0 1"},
		{"cgemm", "M N K", "T=f16 bf16 f32 i8 i4"},
		{"moe_gemm", "R G N K", "T=f16 bf16 f32"},
		{"convert", "N", "TX=" + every + ";TY=" + every},
		{"transpose", "N C D H W", "T=f16 f32 i8 f8 i64"},
		{"quantize", "M K", "TX=bf16 f16 f32;TQ=f8 bf8 i8 f4e2m1;GK=16 32 48 128"},
	})
	if p.params["TB"] != "" && !r.oneIn(3) {
		p.params["TB"] = p.params["TA"]
	}
	return p
}

func (r rig) drawExample() *program {
	p := r.drawOneOf([][3]string{
		{"attention", "B HQ HK L", "T=f16 bf16;D=16 32 48 64 128"},
		{"attention", "B HQ HK L", "T=f32;D=16 48 64"}, // at 128, a step of K and V alone fills 64 KiB
		{"attention", "B HQ HK L", "T=f16 bf16 f8;D=32 64 80"},
		{"swiglu", "M N K", "T=f16 bf16 f8 f32;TY=f8 bf16"},
		{"rmsnorm_quant", "M H", "T=f16 bf16 f32;TQ=f8 i8;MAX_H=257 1024 8192"},
		{"moe_scatter", "S R G N K", "T=f16 bf16 f8"},
	})
	if p.name == "attention" || p.name == "moe_scatter" {
		p.axes = []string{"m", "n", "k"}
	}
	p.name = example(r, p.name)
	return p
}

// drawOneOf takes kernels by name, with their sizes and the values of each parameter.
func (r rig) drawOneOf(kernels [][3]string) *program {
	kernel := pick(r, kernels...)
	p := &program{name: kernel[0], sizes: strings.Fields(kernel[1]), params: map[string]string{}}
	p.axes = strings.Fields(strings.ToLower(strings.NewReplacer("R G", "M").Replace(kernel[1])))
	for param := range strings.SplitSeq(kernel[2], ";") {
		name, values, _ := strings.Cut(param, "=")
		p.params[name] = pick(r, strings.Fields(values)...)
	}
	return p
}

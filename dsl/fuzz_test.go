package dsl_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/internal/symbols"
	"tilec/ir"
)

func seeds(t testing.TB) []string {
	all := []string{readFile(t, "testdata/messy.tile"), smallGemm + everyKey, parametric}
	for _, src := range shippedSources(t) {
		all = append(all, src)
	}
	for _, marked := range markedSources(t) {
		src, _ := unmark(marked)
		all = append(all, src)
	}
	slices.Sort(all)
	return all
}

func FuzzSource(f *testing.F) {
	for _, src := range seeds(f) {
		f.Add(src)
	}
	f.Fuzz(exercise)
}

// TestMutations changes whole tokens, which reaches the checker more often than bytes do.
func TestMutations(t *testing.T) {
	token := regexp.MustCompile(`\w+|\.\.|->|[-+=<>!]=|//|/\*|\*/|\n|[^\w\s]| +`)
	random, all := rand.New(rand.NewPCG(3, 4)), seeds(t)
	for range 3000 {
		tokens := token.FindAllString(all[random.IntN(len(all))], -1)
		i, other := random.IntN(len(tokens)), tokens[random.IntN(len(tokens))]
		switch random.IntN(4) {
		case 0:
			tokens[i] = ""
		case 1:
			tokens[i] += []string{"\n", " /* c */ ", " // c\n", ";", " /*\n*/ "}[random.IntN(5)]
		default:
			tokens[i] = other
		}
		exercise(t, strings.Join(tokens, ""))
	}
}

// exercise holds any source to this: there is no panic, what is accepted is well formed,
// and formatting is idempotent and changes no meaning.
func exercise(t *testing.T, src string) {
	before := translations(t, src)
	for _, use := range symbols.Build("test.tile", []byte(src), importForIndex) {
		require.Positive(t, use.At.Width, src)
	}
	once, err := dsl.Format("test.tile", []byte(src))
	if err != nil {
		return
	}
	twice, err := dsl.Format("test.tile", once)
	require.NoError(t, err, src)
	require.Equal(t, string(once), string(twice), src)
	require.Equal(t, before, translations(t, string(once)), src)
	require.Equal(t, strings.Count(src, "/"), strings.Count(string(once), "/"), "a comment was lost:\n%s", src)
}

func importForIndex(from, path string) (string, []byte, error) {
	file, err := importLibrary(from, path)
	return file.Name, file.Text, err
}

func translations(t *testing.T, src string) (texts []string) {
	file, err := dsl.ParseWithImports("test.tile", []byte(src), importLibrary)
	if err != nil {
		require.NotEmpty(t, err.Error())
		return nil
	}
	if err := file.Check(nil, gfx942); err != nil {
		require.NotEmpty(t, err.Error())
	}
	for _, kernel := range file.Kernels {
		texts = append(texts, kernel.Name)
		if instance, err := kernel.Instantiate(nil, gfx942); err == nil {
			require.NoError(t, ir.Verify(instance), src)
			texts = append(texts, instance.String())
		}
		all, _ := kernel.Schedules(nil, gfx942)
		for _, s := range all {
			texts = append(texts, kernel.FormatSchedule(s.Default(), s.Targets, s.When))
		}
	}
	return texts
}

func BenchmarkParseAndInstantiate(b *testing.B) {
	src := readFile(b, "../examples/gemm_bquant.tile")
	for b.Loop() {
		instantiate(b, src, nil)
	}
}

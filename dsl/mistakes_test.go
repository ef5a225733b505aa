package dsl_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/internal/diag"
)

const (
	aroundBody = `kernel test<T = f16>(x: f32[M, N], ids: i32[K]) -> (y: f32[M, N], half: T[M, N]) {
grid m in M, n in N {
%s}
}
`
	smallGemm = `kernel test<GK = 32>(a: f16[M, K], b: f16[N, K], rows: i32) -> (c: f32[M, N]) {
grid m in M, n in N {
var acc: f32[m, n] = 0
for k in K { acc += sum[k](a[m, k] * b[n, k]) }
c[m, n] = acc
}
}
`
	aroundSchedule = smallGemm + "schedule s of test {\n%s}\n"
)

var marker = regexp.MustCompile(`/\*! (.*?) \*/`)

// markedSources returns the sections of testdata's archives as whole files, by name.
func markedSources(t testing.TB) map[string]string {
	paths, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	sources := map[string]string{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		require.NoError(t, err)
		for _, section := range archive.Files {
			around := "%s"
			if strings.HasPrefix(section.Name, "body:") {
				around = aroundBody
			} else if strings.HasPrefix(section.Name, "schedule:") {
				around = aroundSchedule
			}
			sources[section.Name] = fmt.Sprintf(around, section.Data)
		}
	}
	return sources
}

// unmark removes the markers, and returns their patterns by the place where each stood.
func unmark(marked string) (string, map[string]string) {
	want := map[string]string{}
	lines := strings.Split(marked, "\n")
	for i := range lines {
		for at := marker.FindStringSubmatchIndex(lines[i]); at != nil; at = marker.FindStringSubmatchIndex(lines[i]) {
			line := lines[i]
			want[fmt.Sprintf("test.tile:%d:%d", i+1, utf8.RuneCountInString(line[:at[0]])+1)] = line[at[2]:at[3]]
			lines[i] = line[:at[0]] + line[at[1]:]
		}
	}
	return strings.Join(lines, "\n"), want
}

func check(src string) error {
	file, err := dsl.Parse("test.tile", []byte(src))
	if err != nil {
		return err
	}
	return file.Check(nil, gfx942)
}

// TestMistakes expects a message at each marker /*! PATTERN */, and no other. The pattern
// is matched against the message, its notes and its help.
func TestMistakes(t *testing.T) {
	for name, marked := range markedSources(t) {
		t.Run(name, func(t *testing.T) {
			src, want := unmark(marked)
			var mistakes dsl.Errors
			require.ErrorAs(t, check(src), &mistakes)
			for _, mistake := range mistakes {
				pattern, marked := want[mistake.Span.String()]
				if assert.True(t, marked, "not expected:\n%v", mistake) {
					assert.Regexp(t, pattern, fmt.Sprint(mistake.Message, mistake.Notes, mistake.Help))
				}
				delete(want, mistake.Span.String())
			}
			assert.Empty(t, want, "not reported")
		})
	}
}

func TestMessageIsTheSameHoweverTheFileWasSaved(t *testing.T) {
	const src = "// größe\nkernel a(größe: f32[M]) -> (y: f32[M]) {\n\tgrid m in M { y[m] = größe[m] + gröse[m] }\n}\n"
	const want = "test.tile:3:34: gröse is not declared\n" +
		"   3 | \tgrid m in M { y[m] = größe[m] + gröse[m] }\n" +
		"     | \t                                ^^^^^\n" +
		"   help: did you mean größe?"
	assert.EqualError(t, check(src), want)
	assert.EqualError(t, check("\uFEFF"+strings.ReplaceAll(src, "\n", "\r\n")), want)
	var first *diag.Diagnostic
	assert.ErrorAs(t, check(src), &first)
}

func TestLimits(t *testing.T) {
	body := func(text string) string { return fmt.Sprintf(aroundBody, text+"\n") }
	doubling, squares := "fn g0(x) = x + x\n", "let s0 = M\n"
	for i := range 40 {
		doubling += fmt.Sprintf("fn g%d(x) = g%d(x) + g%d(x)\n", i+1, i, i)
		squares += fmt.Sprintf("let s%d = s%d * s%d\n", i+1, i, i)
	}
	many := strings.Repeat("1 | ", 99) + "1"
	for _, c := range []struct{ src, want string }{
		{strings.Repeat(" ", 256<<10+1), "may have at most 262144"},
		{strings.Repeat("x ", 40_001), "more than 40000 names"},
		{body("let v = " + strings.Repeat("(", 5000)), "nested more than 100 deep"},
		{body("let v = " + strings.Repeat("-", 5000) + "1"), "nested more than 100 deep"},
		{body("let v = m" + strings.Repeat(" + m", 2000)), "more than 1000 operations deep"},
		{doubling + body("y[m, n] = g40(x[m, n])"), "more than 100000 expressions"},
		{body(squares + "require s40 > 0"), "at most 1000 terms"},
		{body(strings.Repeat("for k in K {}\n", 300)), "more than 256 axes"},
		{fmt.Sprintf(aroundSchedule, fmt.Sprintf("block = (m: %[1]s, n: %[1]s, k: %[1]s)\n", many)), "more than 100000 combinations"},
	} {
		var mistakes dsl.Errors
		require.ErrorAs(t, check(c.src), &mistakes, c.want)
		require.Len(t, mistakes, 1, c.want)
		assert.Contains(t, fmt.Sprint(mistakes[0].Message, mistakes[0].Notes), c.want)
	}
	assert.Len(t, check(body(strings.Repeat("y[m] = 0\n", 100))), 20)
}

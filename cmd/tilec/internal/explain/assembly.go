package explain

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// class is a kind of instruction. The first pattern that matches decides.
type class struct {
	Letter, Name string
	pattern      *regexp.Regexp
}

// Each pattern has AMD's mnemonics, then PTX's.
var classes = []*class{
	{"M", "matrix", regexp.MustCompile(`^v_(mfma|smfmac|wmma|swmmac)|^(wgmma\.mma_async|mma\.)`)},
	{"r", "LDS read", regexp.MustCompile(`^ds_(read|load)|^(ld\.(volatile\.)?shared|ldmatrix)`)},
	{"w", "LDS write", regexp.MustCompile(`^ds_(write|store)|^(st\.(volatile\.)?shared|stmatrix)`)},
	{"L", "global load", regexp.MustCompile(`^(global|t?buffer|flat)_load|^(ld\.global|cp\.async\.(ca|cg|bulk\.tensor\.\w+\.shared))`)},
	{"S", "global store", regexp.MustCompile(`^(global|t?buffer|flat)_(store|atomic)|^(st\.global|atom\.|red\.|cp\.async\.bulk\.tensor)`)},
	{"!", "spill", regexp.MustCompile(`^scratch_|^(ld|st)\.local`)},
	{"|", "barrier", regexp.MustCompile(`^s_barrier|^(bar|barrier|mbarrier)\.`)},
	{".", "wait", regexp.MustCompile(`^s_wait|^(wgmma|cp\.async|fence)\.`)},
	{"_", "no-op", regexp.MustCompile(`^s_nop`)},
	{"a", "accumulator move", regexp.MustCompile(`^v_accvgpr`)},
	{"s", "scalar", regexp.MustCompile(`^s_|^bra\b`)},
	{"v", "vector", regexp.MustCompile(``)},
}

// line is one line of assembly that is worth showing.
type line struct {
	Text   string
	Source int // the line of the kernel's own file that it comes from, or 0
	Hot    bool
	Class  *class // nil for a label

	label, target string
	ends          bool // control never goes on to the next line
}

var (
	labelLine = regexp.MustCompile(`^([.$\w]+):`)
	fileLine  = regexp.MustCompile(`^\.file\s+(\d+)\s.*"([^"]*)"`)
	placeLine = regexp.MustCompile(`^\.loc\s+(\d+)\s+(\d+)`)
	branch    = regexp.MustCompile(`^(@\S+\s+)?(s_branch|s_cbranch\w+|bra(?:\.uni)?)\s+([.$\w]+)`)
	exit      = regexp.MustCompile(`^(s_endpgm|ret;|exit;)`)
	// Inline PTX may open a scope, declare registers and set a label before its instruction.
	preamble = regexp.MustCompile(`^(\{\s*|\.reg[^;]*;\s*|\w+:\s+|@\S+\s+)*`)
)

// function returns the labels and instructions of one entry point.
func function(assembly, symbol, sourceFile string) (lines []line) {
	inside, own, source := false, "", 0
	for text := range strings.Lines(assembly) {
		text = strings.TrimSpace(text)
		if file := fileLine.FindStringSubmatch(text); file != nil && file[2] == sourceFile {
			own = file[1]
		}
		switch place := placeLine.FindStringSubmatch(text); {
		case !inside:
			inside = strings.HasPrefix(text, symbol+":") || strings.Contains(text, ".entry "+symbol+"(")
		case strings.Contains(text, "End function"), strings.HasPrefix(text, ".section"):
			return lines
		case place != nil:
			if source = 0; place[1] == own {
				source, _ = strconv.Atoi(place[2])
			}
		case labelLine.MatchString(text):
			label := labelLine.FindStringSubmatch(text)[1]
			if strings.Contains(label, "BB") {
				lines = append(lines, line{Text: label + ":", label: label})
			}
		case len(text) > 1 && !strings.ContainsAny(text[:1], ".;/)"):
			lines = append(lines, instruction(text, source))
		}
	}
	return lines
}

func instruction(text string, source int) line {
	l := line{Text: strings.Join(strings.Fields(text), " "), Source: source, ends: exit.MatchString(text)}
	mnemonic := preamble.ReplaceAllString(text, "")
	l.Class = classes[slices.IndexFunc(classes, func(c *class) bool { return c.pattern.MatchString(mnemonic) })]
	if jump := branch.FindStringSubmatch(text); jump != nil {
		l.target, l.ends = jump[3], jump[1] == "" && !strings.HasPrefix(jump[2], "s_cbranch")
	}
	return l
}

// figure reads a number that llc reports for an entry point, in the comment that follows it.
func figure(assembly, symbol, name string) (int, bool) {
	_, after, _ := strings.Cut(assembly, "\n"+symbol+":")
	match := regexp.MustCompile(`(?m)^; ` + name + `: (\d+)`).FindStringSubmatch(after)
	if match == nil {
		return 0, false
	}
	n, err := strconv.Atoi(match[1])
	return n, err == nil
}

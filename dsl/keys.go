package dsl

import (
	"slices"
	"strconv"
	"strings"

	"tilec/ir"
)

// form is the kind of value that a schedule key takes. Every key also takes auto.
type form uint8

const (
	numbered form = iota // (m: 128, n: 64)
	listed               // (m, n)
	counted              // 2
	worded               // intrawave
)

// subject says what the names in a key's list stand for.
type subject uint8

const (
	anyAxis subject = iota
	gridAxes
	plainAxes
	instructionAxes
	inputTensors
)

// key describes one schedule key, and where an ir.Schedule keeps it.
type key struct {
	name    string
	form    form
	subject subject  // numbered, listed
	limit   int      // numbered, counted: the highest value
	words   []string // worded
	inexact bool     // it lowers accuracy, so tuning may not choose it
	// hideable marks a key that is younger than the first release, so that a parameter may have its name.
	hideable bool

	numbers func(*ir.Schedule) *map[string]int
	list    func(*ir.Schedule) *[]string
	get     func(*ir.Schedule) string // counted, worded; "" is auto
	set     func(*ir.Schedule, string)
}

var keys = []*key{
	{name: "block", limit: maxTile, numbers: func(s *ir.Schedule) *map[string]int { return &s.Block }},
	{name: "warps", limit: 32, numbers: func(s *ir.Schedule) *map[string]int { return &s.Warps }},
	{name: "mma", subject: instructionAxes, limit: 256, numbers: func(s *ir.Schedule) *map[string]int { return &s.MMA }},
	{name: "cluster", subject: gridAxes, limit: 16, numbers: func(s *ir.Schedule) *map[string]int { return &s.Cluster }},
	{name: "split", subject: plainAxes, limit: 1024, numbers: func(s *ir.Schedule) *map[string]int { return &s.Split }},
	hideable(wordKey("combine", "launch cluster last", func(s *ir.Schedule) *ir.Combining { return &s.Combine })),
	wordKey("scheduler", "intrawave interwave specialized", func(s *ir.Schedule) *ir.Scheduler { return &s.Scheduler }),
	countKey("prefetch", 16, func(s *ir.Schedule) *int { return &s.Prefetch }),
	countKey("buffers", 16, func(s *ir.Schedule) *int { return &s.Buffers }),
	{name: "pad", form: listed, list: func(s *ir.Schedule) *[]string { return &s.Pad }},
	wordKey("tail", "odd even full 1 2 3 4 5 6 7", func(s *ir.Schedule) *string { return &s.Tail }),
	choiceKey("hot_loop", func(s *ir.Schedule) *ir.Choice { return &s.HotLoop }),
	choiceKey("transpose_c", func(s *ir.Schedule) *ir.Choice { return &s.TransposeC }),
	choiceKey("persistent", func(s *ir.Schedule) *ir.Choice { return &s.Persistent }),
	hideable(wordKey("deal", "static dynamic", func(s *ir.Schedule) *ir.Dealing { return &s.Deal })),
	hideable(countKey("resident", 4, func(s *ir.Schedule) *int { return &s.Resident })),
	{name: "preshuffle", form: listed, subject: inputTensors, list: func(s *ir.Schedule) *[]string { return &s.Preshuffle }},
	vectorKey(),
	accuracyKey("accumulate", "fast", func(s *ir.Schedule) *bool { return &s.FastSums }),
	accuracyKey("precision", "tf32", func(s *ir.Schedule) *bool { return &s.TF32 }),
	hideable(promiseKey("batch_invariant", func(s *ir.Schedule) *bool { return &s.BatchInvariant })),
}

func hideable(k *key) *key {
	k.hideable = true
	return k
}

// promiseKey is a switch by which the user asks for something of the results, so tuning may not choose it.
func promiseKey(name string, field func(*ir.Schedule) *bool) *key {
	k := accuracyKey(name, "true", field)
	k.words = []string{"true", "false"}
	return k
}

func wordKey[T ~string](name, words string, field func(*ir.Schedule) *T) *key {
	return &key{
		name: name, form: worded, words: strings.Fields(words),
		get: func(s *ir.Schedule) string { return string(*field(s)) },
		set: func(s *ir.Schedule, word string) { *field(s) = T(word) },
	}
}

func countKey(name string, limit int, field func(*ir.Schedule) *int) *key {
	return &key{
		name: name, form: counted, limit: limit,
		get: func(s *ir.Schedule) string { return strings.TrimLeft(strconv.Itoa(*field(s)), "0") },
		set: func(s *ir.Schedule, word string) { *field(s), _ = strconv.Atoi(word) }, // auto gives 0
	}
}

func vectorKey() *key {
	k := countKey("vector", 0, func(s *ir.Schedule) *int { return &s.Vector })
	k.form, k.words = worded, strings.Fields("1 2 4 8 16")
	return k
}

func choiceKey(name string, field func(*ir.Schedule) *ir.Choice) *key {
	words := []string{ir.Auto: "", ir.Yes: "true", ir.No: "false"}
	return &key{
		name: name, form: worded, words: words[1:],
		get: func(s *ir.Schedule) string { return words[*field(s)] },
		set: func(s *ir.Schedule, word string) { *field(s) = ir.Choice(slices.Index(words, word)) },
	}
}

func accuracyKey(name, lower string, field func(*ir.Schedule) *bool) *key {
	return &key{
		name: name, form: worded, words: []string{lower, "exact"}, inexact: true,
		get: func(s *ir.Schedule) string { return map[bool]string{true: lower}[*field(s)] },
		set: func(s *ir.Schedule, word string) { *field(s) = word == lower },
	}
}

// reset leaves the key to the compiler.
func (k *key) reset(s *ir.Schedule) {
	switch k.form {
	case numbered:
		*k.numbers(s) = nil
	case listed:
		*k.list(s) = nil
	default:
		k.set(s, "")
	}
}

func findKey(name string) *key {
	if i := slices.Index(keyNames(), name); i >= 0 {
		return keys[i]
	}
	return nil
}

func keyNames() []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

// IsScheduleKey reports whether the name in --set NAME=VALUE, such as block.k or pad,
// belongs to a schedule. A parameter hides one of the newer keys, such as combine.
func IsScheduleKey(name string) bool { return strings.Contains(name, ".") || findKey(name) != nil }

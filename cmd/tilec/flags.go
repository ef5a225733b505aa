package main

import (
	"slices"
	"strconv"
	"strings"

	"tilec"
)

// kernelFlags work wherever a kernel is named.
type kernelFlags struct {
	Set      []string `sep:"none" placeholder:"NAME=VALUE" help:"Fix a parameter (TA=f8) or override a schedule key (block.k=64, pad=m,n)."`
	Layout   []string `placeholder:"ARG=LAYOUT" help:"Say how a tensor lies: row, col or packed."`
	Schedule string   `placeholder:"NAME" help:"Take this declared schedule."`
	Kernel   string   `placeholder:"NAME" help:"Take this kernel of a file that has several."`
	Grouped  bool     `help:"Launch any number of argument sets at once."`
}

func (f kernelFlags) options(c console) (tilec.Options, error) {
	options := tilec.Options{
		Kernel: f.Kernel, Schedule: f.Schedule, Grouped: f.Grouped, Layouts: map[string]tilec.Layout{},
		Warn: func(message string) { c.warnf("%s\n", message) },
	}
	layouts, err := pairs("--layout", f.Layout)
	if err != nil {
		return options, err
	}
	for name, layout := range layouts {
		options.Layouts[name] = tilec.Layout(layout)
		if !slices.Contains([]tilec.Layout{tilec.RowMajor, tilec.ColumnMajor, tilec.Packed}, options.Layouts[name]) {
			return options, usagef("--layout %s=%s: the layouts are row, col and packed", name, layout)
		}
	}
	options.Set, err = pairs("--set", f.Set)
	return options, err
}

// compileFlags work wherever a kernel is compiled.
type compileFlags struct {
	kernelFlags
	DumpAfter []string `placeholder:"PASS" predictor:"pass" help:"Print the IR after this pass, or after all, to standard error."`
}

func (f compileFlags) load(name string, c console) (*tilec.Kernel, error) {
	options, err := f.options(c)
	if err != nil {
		return nil, err
	}
	for _, pass := range f.DumpAfter {
		if pass != "all" && !slices.Contains(tilec.Passes(), pass) {
			return nil, usagef("--dump-after %s: the passes are %s", pass, strings.Join(append(tilec.Passes(), "all"), ", "))
		}
		options.Dump = func(pass, text string) {
			if slices.Contains(f.DumpAfter, pass) || slices.Contains(f.DumpAfter, "all") {
				c.warnf("// after %s\n%s\n", pass, text)
			}
		}
	}
	return tilec.Load(name, options)
}

// pairs reads words of the form NAME=VALUE. Of two with one name, the later counts.
func pairs(flag string, words []string) (map[string]string, error) {
	values := map[string]string{}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return nil, usagef("%s takes NAME=VALUE, not %q", flag, word)
		}
		values[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return values, nil
}

// parseSizes reads the comma-separated words of --size. A number without a name continues
// the list before it, and each place in the lists is one group.
func parseSizes(words []string, grouped bool) ([]map[string]int, error) {
	lists, name, groups := map[string][]int{}, "", 1
	for _, word := range words {
		number := word
		if before, after, named := strings.Cut(word, "="); named {
			name, number = strings.TrimSpace(before), after
			lists[name] = nil
		}
		size, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
		if err != nil || name == "" {
			return nil, usagef("--size takes NAME=NUMBER, from 0 to 2147483647, not %q", word)
		}
		lists[name] = append(lists[name], int(size))
		groups = max(groups, len(lists[name]))
	}
	if groups > 1 && !grouped {
		return nil, usagef("--size takes a list of numbers only when running with --grouped")
	}
	sizes := make([]map[string]int, groups)
	for group := range sizes {
		sizes[group] = map[string]int{}
		for name, list := range lists {
			if len(list) != 1 && len(list) != groups {
				return nil, usagef("--size %s has %d numbers, and another size has %d", name, len(list), groups)
			}
			sizes[group][name] = list[group%len(list)]
		}
	}
	return sizes, nil
}

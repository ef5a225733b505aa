package explain

import (
	"cmp"
	"slices"
	"strings"
)

// flow lists the neighbours of each line of assembly.
type flow [][]int

// reach returns the lines that control gets to from start without going past stop.
func (f flow) reach(start, stop int) map[int]bool {
	seen := map[int]bool{}
	for pending := []int{start}; len(pending) > 0; pending = pending[1:] {
		if at := pending[0]; !seen[at] {
			if seen[at] = true; at != stop {
				pending = append(pending, f[at]...)
			}
		}
	}
	return seen
}

// loops lists the lines of each cycle that a backward branch closes. LLVM lays blocks out
// in any order, so such a branch may close none, and a loop need not be all in one piece.
func loops(lines []line) (found [][]int) {
	labels := map[string]int{}
	for i, l := range lines {
		labels[l.label] = i
	}
	forward, backward := make(flow, len(lines)), make(flow, len(lines))
	link := func(from, to int) {
		forward[from], backward[to] = append(forward[from], to), append(backward[to], from)
	}
	for i, l := range lines {
		if l.target != "" {
			link(i, labels[l.target])
		}
		if !l.ends && i+1 < len(lines) {
			link(i, i+1)
		}
	}
	for i, l := range lines {
		if head := labels[l.target]; l.target != "" && head <= i {
			after, before := forward.reach(head, i), backward.reach(i, head)
			var body []int
			for j := range lines {
				if after[j] && before[j] && lines[j].Class != nil {
					body = append(body, j)
				}
			}
			found = append(found, body)
		}
	}
	return slices.DeleteFunc(found, func(body []int) bool { return len(body) == 0 })
}

// markHotLoop marks the innermost loop with the most matrix instructions, or where no loop
// has any, the longest innermost one.
func markHotLoop(lines []line) {
	all := loops(lines)
	work := func(body []int) []int {
		return slices.DeleteFunc(slices.Clone(body), func(i int) bool { return lines[i].Class != classes[0] })
	}
	if !slices.ContainsFunc(all, func(body []int) bool { return len(work(body)) > 0 }) {
		work = slices.Clone
	}
	var hot []int
	for _, body := range all {
		own := work(body)
		holdsAnother := slices.ContainsFunc(all, func(other []int) bool {
			inner := work(other)
			return len(inner) > 0 && len(inner) < len(own) && !slices.ContainsFunc(inner, func(i int) bool { return !slices.Contains(own, i) })
		})
		if !holdsAnother && cmp.Or(len(own)-len(work(hot)), len(body)-len(hot)) > 0 {
			hot = body
		}
	}
	for _, i := range hot {
		lines[i].Hot = true
	}
}

// hotLoop is one wave's instructions for one trip. Both sides of a branch count.
type hotLoop struct {
	Order []*class
	Mix   []share
}

type share struct {
	*class
	Count int
}

func hotLoopOf(lines []line) *hotLoop {
	loop, counts := new(hotLoop), map[*class]int{}
	for _, l := range lines {
		if l.Hot {
			loop.Order = append(loop.Order, l.Class)
			counts[l.Class]++
		}
	}
	for _, c := range classes {
		if counts[c] > 0 {
			loop.Mix = append(loop.Mix, share{c, counts[c]})
		}
	}
	if len(loop.Order) == 0 {
		return nil
	}
	return loop
}

// Rows spells the order with a letter for each instruction.
func (l *hotLoop) Rows() (rows []string) {
	const width = 96
	for chunk := range slices.Chunk(l.Order, width) {
		var row strings.Builder
		for _, c := range chunk {
			row.WriteString(c.Letter)
		}
		rows = append(rows, row.String())
	}
	return rows
}

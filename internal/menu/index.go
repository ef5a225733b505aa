package menu

import (
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"tilec/internal/formula"
)

// Index remembers what searches found, and gives it to later launches that would find the same.
// It forgets what was used longest ago, and is safe from any goroutine.
//
// A search asks its questions in a fixed order, so scopes share their beginnings. They are kept in
// a tree with a condition at each node, and a launch follows only the branches that it meets:
//
//	a is aligned ─┬─ K == 4096 ─┬─ N == 4096    ── picks 0, 1 and 5 of that weight shape's menu
//	              │             └─ N == 14336   ── picks 0 and 2 of another menu
//	              └─ K == 14336 ─── N == 4096   ── ...
type Index[K comparable, V any] struct {
	mu     sync.Mutex
	roots  map[K]*node[K, V]
	recent *simplelru.LRU[*leaf[K, V], struct{}]
	room   []int64
}

type node[K comparable, V any] struct {
	parent    *node[K, V]
	condition *formula.Expr
	program   formula.Program
	holds     int // the slot of the condition

	// Conditions such as N == 4096 are many, so they are found by name and value.
	exact  map[string]map[int64]*node[K, V]
	others []*node[K, V]
	leaves []*leaf[K, V]
}

type leaf[K comparable, V any] struct {
	key   K
	node  *node[K, V]
	costs *costs // nil if there is nothing to pick from
	pick  int
	value V
}

// costs evaluates a menu's formulas together. The leaves of one menu share it.
type costs struct {
	formulas []*formula.Expr
	program  formula.Program
	slots    []int
}

// NewIndex returns an index of at most so many values, which must be positive.
func NewIndex[K comparable, V any](capacity int) *Index[K, V] {
	x := &Index[K, V]{roots: map[K]*node[K, V]{}}
	x.recent, _ = simplelru.NewLRU(capacity, func(l *leaf[K, V], _ struct{}) { x.remove(l) })
	return x
}

// Add notes a value for the launches that have the key, lie in the menu's scope and make its pick.
func (x *Index[K, V]) Add(key K, m Menu, value V) {
	if slices.ContainsFunc(m.Scope, func(condition *formula.Expr) bool { return condition.Is(0) }) {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.roots[key] == nil {
		x.roots[key] = &node[K, V]{}
	}
	added := &leaf[K, V]{key: key, node: x.roots[key], costs: x.costsOf(m), pick: m.Pick, value: value}
	for _, condition := range m.Scope {
		added.node = added.node.child(condition)
	}
	if !slices.ContainsFunc(added.node.leaves, func(l *leaf[K, V]) bool { return l.costs == added.costs && l.pick == added.pick }) {
		added.node.leaves = append(added.node.leaves, added)
		x.recent.Add(added, struct{}{})
	}
}

func (x *Index[K, V]) costsOf(m Menu) *costs {
	if len(m.Costs) < 2 {
		return nil
	}
	for _, l := range x.recent.Keys() {
		if l.costs != nil && slices.EqualFunc(l.costs.formulas, m.Costs, (*formula.Expr).Equal) {
			return l.costs
		}
	}
	c := &costs{formulas: m.Costs}
	for _, cost := range m.Costs {
		c.slots = append(c.slots, c.program.Add(cost))
	}
	return c
}

// asExact takes a condition of the form N == 4096 apart.
func asExact(condition *formula.Expr) (name string, value int64, ok bool) {
	if condition.Op != formula.Eq || condition.X.Op != formula.Named || condition.Y.Op != formula.Number {
		return "", 0, false
	}
	return condition.X.Name, condition.Y.Value, true
}

// child returns the branch for a condition, which it adds if need be.
func (n *node[K, V]) child(condition *formula.Expr) *node[K, V] {
	added := &node[K, V]{parent: n, condition: condition}
	if name, value, ok := asExact(condition); ok {
		if n.exact == nil {
			n.exact = map[string]map[int64]*node[K, V]{}
		}
		if n.exact[name] == nil {
			n.exact[name] = map[int64]*node[K, V]{}
		}
		if n.exact[name][value] == nil {
			n.exact[name][value] = added
		}
		return n.exact[name][value]
	}
	if at := slices.IndexFunc(n.others, func(other *node[K, V]) bool { return other.condition.Equal(condition) }); at >= 0 {
		return n.others[at]
	}
	added.holds = added.program.Add(condition)
	n.others = append(n.others, added)
	return added
}

// remove takes a leaf out, with the branch that led to nothing else.
func (x *Index[K, V]) remove(gone *leaf[K, V]) {
	n := gone.node
	n.leaves = slices.DeleteFunc(n.leaves, func(l *leaf[K, V]) bool { return l == gone })
	for ; len(n.leaves)+len(n.others)+len(n.exact) == 0; n = n.parent {
		if n.parent == nil {
			delete(x.roots, gone.key)
			return
		}
		if name, value, ok := asExact(n.condition); ok {
			delete(n.parent.exact[name], value)
			if len(n.parent.exact[name]) == 0 {
				delete(n.parent.exact, name)
			}
		} else {
			n.parent.others = slices.DeleteFunc(n.parent.others, func(other *node[K, V]) bool { return other == n })
		}
	}
}

// Find returns the value for a launch. A name that its values lack is 0.
func (x *Index[K, V]) Find(key K, values map[string]int64) (value V, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.roots[key] == nil {
		return value, false
	}
	w := walk[K, V]{values: values, room: x.room}
	l := w.below(x.roots[key])
	x.room = w.room
	if l == nil {
		return value, false
	}
	x.recent.Get(l)
	return l.value, true
}

// Values lists what the index holds.
func (x *Index[K, V]) Values() (values []V) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, l := range x.recent.Keys() {
		values = append(values, l.value)
	}
	return values
}

// walk is one launch's way through the tree.
type walk[K comparable, V any] struct {
	values map[string]int64
	room   []int64
	costs  *costs // the last that were evaluated, which gave the pick
	pick   int
}

func (w *walk[K, V]) below(n *node[K, V]) *leaf[K, V] {
	for _, l := range n.leaves {
		if l.costs == nil || w.least(l.costs) == l.pick {
			return l
		}
	}
	for name, byValue := range n.exact {
		if child := byValue[w.values[name]]; child != nil {
			if l := w.below(child); l != nil {
				return l
			}
		}
	}
	for _, child := range n.others {
		w.room = child.program.Eval(w.room, w.values)
		if w.room[child.holds] == 0 {
			continue
		}
		if l := w.below(child); l != nil {
			return l
		}
	}
	return nil
}

func (w *walk[K, V]) least(c *costs) int {
	if w.costs != c {
		w.room = c.program.Eval(w.room, w.values)
		w.costs, w.pick = c, 0
		for i, slot := range c.slots {
			if w.room[slot] < w.room[c.slots[w.pick]] {
				w.pick = i
			}
		}
	}
	return w.pick
}

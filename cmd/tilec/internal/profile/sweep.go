package profile

import (
	"maps"
	"slices"
	"strings"

	"tilec/internal/client/ck"
)

// sweep runs every instance of a problem, as ckProfiler does. The session's device must be open.
type sweep struct {
	timing
	verify    bool
	instances []ck.Settings
	splits    []int // of K, each tried with each instance; by default 1
	copies    int   // of the tensors, used in turn so that no launch finds them in a cache
	ran       func(trial)
	refused   func(name string) // nil prints the usual line
}

// trial is an instance that has run.
type trial struct {
	result
	split int
	// With verify, these are set.
	wrong     bool
	outputs   [][]*ck.Tensor // by group
	reference *ck.Reference
}

func (t trial) got(group int) string    { return joined(t.outputs[group][0].Values()) }
func (t trial) wanted(group int) string { return joined(slices.Values(t.reference.Values(group))) }

func (s *session) printPerf(r result, suffix string) {
	s.printf("Perf: %10s ms, %s, %s%s%s\n", number(r.ms), r.rates(), r.name, suffix, s.mark())
}

// overFound is over, between the count of instances and a line on the best that begins with its label.
func (w sweep) overFound(s *session, p *ck.Problem, label func(best trial) string) error {
	s.printf("found %d instances\n", len(w.instances))
	return w.over(s, p, func(best trial) {
		s.printf("%s %s ms, %s, %s%s\n", label(best), number(best.ms), best.rates(), best.name, s.mark())
	})
}

// over ends by giving the fastest trial to finish. It has no name if no instance supports the problem.
func (w sweep) over(s *session, p *ck.Problem, finish func(best trial)) (err error) {
	var copies []*ck.Loaded
	defer func() { release(&err, copies...) }()
	for range max(1, w.copies) {
		loaded, err := p.Load(s.device, false)
		if err != nil {
			return err
		}
		copies = append(copies, loaded)
	}
	var reference *ck.Reference
	if w.verify {
		if reference, err = s.reference(p); err != nil {
			return err
		}
	}
	if w.splits == nil {
		w.splits = []int{1}
	}
	var best trial
	var verdict error
	for _, settings := range w.instances {
		for _, split := range w.splits {
			t, err := w.one(s, p, copies, settings, trial{split: split, reference: reference})
			if err != nil {
				return err
			}
			if t.wrong {
				verdict = errReported
			}
			if t.tflops > best.tflops || best.name == "" {
				best = t
			}
		}
	}
	finish(best)
	return verdict
}

// one fills in a trial. An instance that does not support the problem leaves its result zero.
func (w sweep) one(s *session, p *ck.Problem, copies []*ck.Loaded, tile ck.Settings, t trial) (trial, error) {
	settings := scheduleFor(t.split, false, false)
	maps.Copy(settings, tile)
	instance, err := p.Instance(settings)
	if err != nil {
		return t, err
	}
	if _, refusal := instance.Plan(s.device, copies[0].Args...); refusal != nil {
		name := strings.TrimSpace(p.Kernel + " " + settings.String())
		if w.refused != nil {
			w.refused(name)
		} else {
			s.printf("%s does not support this problem\n", name)
		}
		s.warnf("%s: %v\n", name, refusal)
		return t, nil
	}
	if t.result, err = s.measure(p, instance, w.timing, copies...); err != nil {
		return t, err
	}
	if w.verify {
		var right bool
		if t.outputs, right, err = s.check(copies[0], t.reference); err != nil {
			return t, err
		}
		t.wrong = !right
	}
	w.ran(t)
	return t, nil
}

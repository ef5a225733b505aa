package tilec

import (
	"fmt"
	"time"

	"tilec/internal/host/jit"
)

// Candidate is one schedule that a launch could take.
type Candidate struct {
	Variant string  // as in Plan
	Kernel  *Kernel // launches with this schedule and no other

	launch jit.Launch
}

// Candidates lists the schedules that are worth timing for a launch, first the one that it
// takes untuned. They are the alternatives (a | b | c) of its declared schedule. If that has
// none, they are the cost model's best ways, at most so many, to fill in what it leaves open.
func (k *Kernel) Candidates(d *Device, most int, groups ...Args) ([]Candidate, error) {
	r, err := k.choose(d, groups, false)
	switch {
	case err != nil:
		return nil, err
	case k.built != nil:
		return nil, fmt.Errorf("%s is already built; tune its source", k.name)
	case r.choice == nil:
		return nil, fmt.Errorf("schedules mean nothing to %s", d.info.Name)
	}
	choices, err := r.instance.Candidates(r.known, max(most, 1))
	var candidates []Candidate
	for _, choice := range choices {
		pinned := *k
		pinned.candidate = choice
		candidates = append(candidates, Candidate{Variant: choice.Name, Kernel: &pinned, launch: r.known})
	}
	return candidates, err
}

// Schedule prints the candidate as source, for the launches that it would serve if stored.
func (c Candidate) Schedule() string { return c.Kernel.candidate.Source(c.launch) }

// Store notes that the candidate won, with the time of one launch, and returns the file's
// path. Kernels that are loaded later take it on that model of device, at these sizes and at
// those nearby that it does not slow.
func (c Candidate) Store(took time.Duration) (path string, err error) {
	return c.Kernel.candidate.Store(c.launch, float64(took)/float64(time.Microsecond))
}

package foreign

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Candidates returns at most so many kernels, each of which takes one of the schedules that are worth timing for a call.
func (k *Kernel) Candidates(c Call, most int) ([]*Kernel, error) {
	groups, err := c.groupsAt(apartUnlessGiven())
	if err != nil {
		return nil, err
	}
	candidates, err := c.Kernel.Candidates(c.Device.Device, most, groups...)
	if err != nil {
		return nil, err
	}
	var kernels []*Kernel
	for _, candidate := range candidates[:min(len(candidates), max(most, 0))] {
		kernels = append(kernels, &Kernel{Kernel: candidate.Kernel, origin: k.origin, candidate: &candidate})
	}
	return kernels, nil
}

// Store keeps a candidate as the winner.
func (k *Kernel) Store(microseconds float64) error {
	if k.candidate == nil {
		return errors.New("the kernel is not one of tuning's candidates")
	}
	if !(microseconds > 0) || math.IsInf(microseconds, 0) {
		return fmt.Errorf("a launch cannot take %v µs", microseconds)
	}
	_, err := k.candidate.Store(time.Duration(microseconds * float64(time.Microsecond)))
	return err
}

package emu

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"tilec/runtime"
)

// stream does its work on the caller's goroutine, one piece at a time.
type stream struct {
	device *device
	mu     sync.Mutex
	closed bool
}

var errForeignEvent = errors.New("the event belongs to another device")

func (s *stream) inTurn(work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the stream is closed")
	}
	return work()
}

func (s *stream) Synchronize() error { return s.inTurn(func() error { return nil }) }

func (s *stream) Record(at runtime.Event) error {
	e, ok := at.(*event)
	if !ok {
		return errForeignEvent
	}
	return s.inTurn(func() error {
		e.time.Store(new(time.Now()))
		return nil
	})
}

// Wait has nothing to wait for: an event has happened by the time that it is recorded.
func (s *stream) Wait(on runtime.Event) error {
	if _, ok := on.(*event); !ok {
		return errForeignEvent
	}
	return s.Synchronize()
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = s != &s.device.main
	return nil
}

type event struct{ time atomic.Pointer[time.Time] }

func (*event) Synchronize() error { return nil }

// Since gives the host's time, which says nothing about a card's.
func (e *event) Since(start runtime.Event) (time.Duration, error) {
	first, ok := start.(*event)
	if !ok {
		return 0, errForeignEvent
	}
	from, to := first.time.Load(), e.time.Load()
	if from == nil || to == nil {
		return 0, errors.New("an event has not been recorded")
	}
	return to.Sub(*from), nil
}

func (*event) Close() error { return nil }

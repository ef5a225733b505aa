package foreign

import (
	"context"
	"slices"
	"sync"

	"tilec"
)

// Launch is a call of which all is known but the addresses and numbers.
type Launch struct {
	mu   sync.Mutex
	call Call       // with the last launch's words
	args tilec.Args // the same, ready to launch
}

// Prepare checks the arguments' forms.
func (c Call) Prepare() (*Launch, error) {
	args, err := c.forms()
	if err != nil {
		return nil, err
	}
	if _, err := c.Kernel.Arguments(c.Device.Device, args); err != nil {
		return nil, err
	}
	c.Args = slices.Clone(c.Args)
	for i := range c.Args {
		if c.Args[i].Kind == Tensor {
			c.Args[i].Word = placeholder
		}
	}
	return &Launch{call: c, args: args}, nil
}

// Count is the number of arguments.
func (l *Launch) Count() int { return len(l.call.Args) }

// Enqueue launches with a word for each argument. Only those that changed cost anything.
func (l *Launch) Enqueue(stream uintptr, words []uint64) error {
	on, err := l.call.Device.stream(stream)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, word := range words {
		arg := l.call.Args[i]
		if arg.Word == word {
			continue
		}
		arg.Word = word
		value, err := arg.value(l.call.Device)
		if err != nil {
			return err
		}
		l.call.Args[i].Word, l.args[arg.Name] = word, value
	}
	return l.call.Kernel.Launch(context.Background(), on, l.args)
}

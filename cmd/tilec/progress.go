package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const clearLine = "\r\x1b[K"

// progress keeps a line on the terminal that says what is taking so long.
type progress struct {
	terminal io.Writer
	done     chan struct{}
	stop     func()

	mu    sync.Mutex
	task  string
	since time.Time
	shown bool
}

// showProgress starts a progress line if standard error is a terminal, and routes that
// through it so that messages do not land on the line.
func showProgress(c *console) *progress {
	p := &progress{terminal: c.err, done: make(chan struct{})}
	p.stop = sync.OnceFunc(func() {
		close(p.done)
		p.say("")
	})
	if file, ok := c.err.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			c.err = p
			go p.tick()
		}
	}
	return p
}

func (p *progress) say(task string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.task, p.since = task, time.Now()
}

func (p *progress) tick() {
	ticker := time.NewTicker(time.Second / 2)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
			p.draw()
		}
	}
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if elapsed := time.Since(p.since).Truncate(time.Second); p.task != "" && elapsed > 0 {
		_, _ = fmt.Fprintf(p.terminal, "%s%s: %s", clearLine, p.task, elapsed)
		p.shown = true
	}
}

func (p *progress) erase() {
	if p.shown {
		_, _ = io.WriteString(p.terminal, clearLine)
		p.shown = false
	}
}

func (p *progress) Write(message []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	return p.terminal.Write(message)
}

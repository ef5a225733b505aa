package lsp

import (
	"context"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"tilec/internal/diag"
	"tilec/ir/target"
)

// A document is checked in two steps. The checker takes milliseconds, and runs at each change. If it
// finds no mistake and the typing pauses, a review runs the passes, for their errors, warnings and notes.

const (
	// burst lets the changes of one command, such as a paste or a macro, arrive before any is checked.
	burst = 15 * time.Millisecond
	pause = 250 * time.Millisecond
)

// checks keeps the diagnostics of the open documents up to date.
type checks struct {
	target    *target.Target // the checker's; a review takes them all
	config    Config
	log       *log.Logger
	reviewing chan struct{} // holds a token while a review runs

	// mu is held to cancel a check and to publish, so no result can follow the change that made it stale.
	mu     sync.Mutex
	latest map[string]*check // by URI
}

// check is the work on one version of a document, and of what it imports.
type check struct {
	cancel    context.CancelFunc
	isChecked bool
	imports   []string // the identities of the files that it tried to read, once isChecked
}

func newChecks(t *target.Target, config Config, log *log.Logger) *checks {
	return &checks{target: t, config: config, log: log, reviewing: make(chan struct{}, 1), latest: map[string]*check{}}
}

// renew starts afresh on the documents that have changed, or may import a file that has.
func (c *checks) renew(ctx context.Context, conn *jsonrpc2.Conn, w workspace, changedURIs []string) {
	changed := map[string]bool{}
	for _, uri := range changedURIs {
		changed[identityOf(nameOf(uri))] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for uri, d := range w {
		if old := c.latest[uri]; old != nil {
			if old.isChecked && !slices.Contains(changedURIs, uri) && !slices.ContainsFunc(old.imports, func(file string) bool { return changed[file] }) {
				continue
			}
			old.cancel()
		}
		ctx, cancel := context.WithCancel(ctx)
		started := &check{cancel: cancel}
		c.latest[uri] = started
		go c.run(ctx, conn, w, d, started)
	}
}

// drop clears the diagnostics of a document that is closed.
func (c *checks) drop(ctx context.Context, conn *jsonrpc2.Conn, uri string) {
	c.mu.Lock()
	if old := c.latest[uri]; old != nil {
		old.cancel()
		delete(c.latest, uri)
	}
	c.mu.Unlock()
	c.publish(ctx, conn, publication{URI: uri, Diagnostics: []diagnostic{}})
}

func (c *checks) publish(ctx context.Context, conn *jsonrpc2.Conn, p publication) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		_ = conn.Notify(ctx, "textDocument/publishDiagnostics", p) // it fails only if the editor has gone
	}
}

func sleep(ctx context.Context, duration time.Duration) (isWanted bool) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

func (c *checks) run(ctx context.Context, conn *jsonrpc2.Conn, w workspace, d *document, self *check) {
	if !sleep(ctx, burst) {
		return
	}
	u := newUnit(w, d)
	show := func(found []*diag.Diagnostic) { c.publish(ctx, conn, publication{d.uri, d.version, u.place(found)}) }
	var mistakes []*diag.Diagnostic
	if err := guarded(c.log, func() { mistakes = u.check(c.target) }); err != nil {
		mistakes = flatten(err)
	}
	c.mu.Lock()
	self.isChecked, self.imports = true, u.tried
	c.mu.Unlock()
	show(mistakes)
	if len(mistakes) > 0 || len(u.kernels) == 0 || !sleep(ctx, pause) {
		return
	}
	select {
	case <-ctx.Done():
		return
	case c.reviewing <- struct{}{}:
		defer func() { <-c.reviewing }()
	}
	work := job{Name: d.name, Text: []byte(d.text), Imports: u.texts, Kernels: u.kernels, Targets: c.config.Targets}
	if err := runReview(ctx, c.config, work, show); err != nil {
		show([]*diag.Diagnostic{diag.Warningf(diag.Span{}, "schedules and fast paths were not checked: %v", err).Helpf("run tilec check on this file")})
	}
}

// Package lsp is the language server of tilec lsp. It serves tilec's own packages and is not a public API.
//
// Messages are read in order, and each change makes a new workspace, which never changes again. All
// work on source runs beside the reading, on the workspace of its moment, so a slow file holds up no other.
package lsp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"runtime/debug"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"

	"tilec/ir/target"
)

// Config is what a server needs to know.
type Config struct {
	Targets  []string // to check for; at least one
	Reviewer []string // a command line that runs Review
	Version  string
	Log      io.Writer
}

type server struct {
	config Config
	log    *log.Logger
	checks *checks

	// Only the goroutine that reads messages uses these two.
	workspace   workspace
	initialized bool

	shutDown atomic.Bool
}

// requests has those that ask about an open document.
var requests = map[string]func(workspace, *document, position) any{
	"textDocument/hover":      workspace.hover,
	"textDocument/definition": workspace.definition,
	"textDocument/formatting": func(_ workspace, d *document, _ position) any { return d.formatted() },
}

// Serve talks to one editor. It is an error if that leaves without a shutdown.
func Serve(ctx context.Context, in io.Reader, out io.Writer, config Config) error {
	targets, err := lookupTargets(config.Targets)
	if err != nil {
		return err
	}
	s := &server{config: config, log: log.New(config.Log, "tilec lsp: ", 0)}
	s.checks = newChecks(targets[0], config, s.log)
	stream := jsonrpc2.NewBufferedStream(pipes{in, out}, jsonrpc2.VSCodeObjectCodec{})
	<-jsonrpc2.NewConn(ctx, stream, s, jsonrpc2.SetLogger(s.log)).DisconnectNotify()
	if !s.shutDown.Load() {
		return errors.New("the editor left without a shutdown request")
	}
	return nil
}

func lookupTargets(names []string) (targets []*target.Target, err error) {
	for _, name := range names {
		t, err := target.Lookup(name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// pipes leaves closing to the end of the process.
type pipes struct {
	io.Reader
	io.Writer
}

func (pipes) Close() error { return nil }

// Handle takes one message.
func (s *server) Handle(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	reply := func(result any, err error) {
		jsonrpc2.HandlerWithError(func(context.Context, *jsonrpc2.Conn, *jsonrpc2.Request) (any, error) { return result, err }).
			SuppressErrClosed().Handle(ctx, conn, request)
	}
	switch {
	case request.Method == "exit":
		_ = conn.Close() // it fails only if it is closed already
	case s.shutDown.Load():
		reply(nil, errShutDown)
	case request.Method == "initialize":
		s.initialized = true
		reply(map[string]any{"capabilities": capabilities, "serverInfo": map[string]string{"name": "tilec", "version": s.config.Version}}, nil)
	case !s.initialized:
		reply(nil, errNotInitialized)
	case request.Method == "shutdown":
		s.shutDown.Store(true)
		reply(nil, nil)
	case request.Notif:
		reply(nil, s.notice(ctx, conn, request))
	case requests[request.Method] == nil:
		reply(nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "there is no method " + request.Method})
	default:
		go func(w workspace) { reply(s.answer(w, request)) }(s.workspace)
	}
}

func paramsOf(request *jsonrpc2.Request) (params documentParams, err error) {
	if request.Params == nil {
		err = errors.New("there are no parameters")
	} else {
		err = json.Unmarshal(*request.Params, &params)
	}
	if err != nil {
		return params, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: request.Method + ": " + err.Error()}
	}
	return params, nil
}

func (s *server) answer(w workspace, request *jsonrpc2.Request) (result any, err error) {
	params, err := paramsOf(request)
	d := w[params.TextDocument.URI]
	if err != nil || d == nil {
		return nil, err
	}
	err = guarded(s.log, func() { result = requests[request.Method](w, d, params.Position) })
	return result, err
}

// guarded turns a fault of the compiler into an error, so that the editor keeps its server.
func guarded(log *log.Logger, work func()) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			log.Printf("%v\n%s", fault, debug.Stack())
			err = fmt.Errorf("internal error: %v", fault)
		}
	}()
	work()
	return nil
}

// notice takes a notification, and has the documents that it bears on checked again.
func (s *server) notice(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) error {
	params, err := paramsOf(request)
	item := params.TextDocument
	changed := []string{item.URI}
	switch request.Method {
	case "textDocument/didOpen", "textDocument/didChange":
		if err != nil {
			return err
		}
		if request.Method == "textDocument/didChange" && len(params.ContentChanges) == 0 {
			return nil
		}
		for _, change := range params.ContentChanges {
			item.Text = change.Text
		}
		s.workspace = s.workspace.with(item.URI, newDocument(item.URI, item.Version, item.Text))
	case "textDocument/didClose":
		s.workspace = s.workspace.with(item.URI, nil)
		s.checks.drop(ctx, conn, item.URI)
	case "textDocument/didSave":
		if s.workspace[item.URI] != nil { // its text is known already
			return err
		}
	case "workspace/didChangeWatchedFiles":
		changed = nil
		for _, change := range params.Changes {
			if s.workspace[change.URI] == nil {
				changed = append(changed, change.URI)
			}
		}
	default:
		return nil
	}
	s.checks.renew(ctx, conn, s.workspace, changed)
	return err
}

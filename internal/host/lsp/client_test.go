package lsp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary stand in for a reviewer, which can be told to crash or to hang.
func TestMain(m *testing.M) {
	switch strings.Join(os.Args[1:], " ") {
	case "review":
		if Review(context.Background(), os.Stdin, os.Stdout) != nil {
			os.Exit(1)
		}
	case "crash":
		os.Exit(3)
	case "hang":
		fmt.Println(`[{"message": "begun"}]`)
		time.Sleep(time.Hour)
	default:
		cache, err := os.MkdirTemp("", "lsp")
		if err != nil || os.Setenv("TILEC_CACHE", cache) != nil || os.Setenv("TILEC_LLVM", cache) != nil {
			os.Exit(1)
		}
		defer func() { _ = os.RemoveAll(cache) }()
		m.Run()
	}
}

// client is an editor. It spells the protocol out, so as to share no mistake with the server's types.
type client struct {
	*testing.T
	conn      *jsonrpc2.Conn
	folder    string
	texts     map[string]string // by file name
	versions  map[string]int
	published chan published
	ended     chan error
}

type object = map[string]any

type span struct{ Start, End struct{ Line, Character int } }

type place struct {
	URI   string
	Range span
}

type published struct {
	URI         string
	Version     int
	Diagnostics []struct {
		Range              span
		Severity           int
		Message            string
		RelatedInformation []struct{ Location place }
	}
}

// folderName needs percent-encoding, which editors do in different ways.
const folderName, encodedFolderName = "mes noyaux é#%+", "mes%20noyaux%20%c3%a9%23%25%2B"

// connect starts a server that has not been initialized. Any line in its log, such as a panic's, fails the test.
func connect(t *testing.T, reviewer string) *client {
	t.Parallel()
	c := &client{T: t, folder: filepath.Join(t.TempDir(), folderName), texts: map[string]string{}, versions: map[string]int{}}
	c.published, c.ended = make(chan published, 4096), make(chan error, 1)
	require.NoError(t, os.Mkdir(c.folder, 0o777))
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	config := Config{Targets: []string{"gfx942", "gfx1100"}, Reviewer: []string{os.Args[0], reviewer}, Log: log}
	go func() { c.ended <- Serve(t.Context(), serverIn, serverOut, config) }()
	receive := jsonrpc2.HandlerWithError(func(_ context.Context, _ *jsonrpc2.Conn, request *jsonrpc2.Request) (any, error) {
		var p published
		err := json.Unmarshal(*request.Params, &p)
		c.published <- p
		return nil, err
	})
	c.conn = jsonrpc2.NewConn(t.Context(), jsonrpc2.NewBufferedStream(pipes{clientIn, clientOut}, jsonrpc2.VSCodeObjectCodec{}), receive)
	t.Cleanup(func() {
		logged, err := os.ReadFile(log.Name())
		assert.NoError(t, err)
		assert.Empty(t, string(logged))
		assert.NoError(t, log.Close())
	})
	return c
}

func start(t *testing.T) *client { return startWith(t, "review") }

func startWith(t *testing.T, reviewer string) *client {
	c := connect(t, reviewer)
	require.NoError(t, c.conn.Call(t.Context(), "initialize", object{"capabilities": object{}}, nil))
	c.notify("initialized", object{})
	return c
}

func (c *client) notify(method string, params any) {
	require.NoError(c, c.conn.Notify(c.Context(), method, params))
}

func (c *client) uri(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return "file://" + filepath.Dir(c.folder) + "/" + encodedFolderName + "/" + name
}

func (c *client) save(name, text string) {
	require.NoError(c, os.WriteFile(filepath.Join(c.folder, name), []byte(text), 0o666))
}

// write opens a file with a text, or changes it to that. Nothing is saved.
func (c *client) write(name, text string) {
	c.texts[name] = text
	c.versions[name]++
	item := object{"uri": c.uri(name), "version": c.versions[name]}
	if c.versions[name] > 1 {
		c.notify("textDocument/didChange", object{"textDocument": item, "contentChanges": []object{{"text": text}}})
		return
	}
	item["text"], item["languageId"] = text, "tile"
	c.notify("textDocument/didOpen", object{"textDocument": item})
}

func (c *client) close(name string) {
	delete(c.versions, name)
	c.notify("textDocument/didClose", object{"textDocument": object{"uri": c.uri(name)}})
}

// await returns the first diagnostics for a file's present version that have the given count.
func (c *client) await(name string, count int) published {
	c.Helper()
	var last published
	for limit := time.After(time.Minute); ; {
		select {
		case last = <-c.published:
			if last.URI == c.uri(name) && last.Version == c.versions[name] && len(last.Diagnostics) == count {
				return last
			}
		case <-limit:
			require.FailNow(c, "the diagnostics did not come", "%d for %s; the last were %+v", count, name, last)
		}
	}
}

// ask makes a request at the ‸ in some text of a file.
func (c *client) ask(method, name, marked string, result any) {
	c.Helper()
	left, right, _ := strings.Cut(marked, "‸")
	before, _, found := strings.Cut(c.texts[name], left+right)
	require.True(c, found, marked)
	lines := strings.Split(before+left, "\n")
	at := object{"line": len(lines) - 1, "character": len(utf16.Encode([]rune(lines[len(lines)-1])))}
	require.NoError(c, c.conn.Call(c.Context(), "textDocument/"+method, object{"textDocument": object{"uri": c.uri(name)}, "position": at}, result))
}

func (c *client) hover(name, marked string) string {
	c.Helper()
	var result struct{ Contents struct{ Value string } }
	c.ask("hover", name, marked, &result)
	return result.Contents.Value
}

func (c *client) definition(name, marked string) (found place) {
	c.Helper()
	c.ask("definition", name, marked, &found)
	return found
}

// bracketed returns the line of a span, with the span in «».
func bracketed(text string, s span) string {
	line := utf16.Encode([]rune(strings.Split(text, "\n")[s.Start.Line]))
	part := func(from, to int) string { return string(utf16.Decode(line[from:to])) }
	return strings.TrimSpace(part(0, s.Start.Character) + "«" + part(s.Start.Character, s.End.Character) + "»" + part(s.End.Character, len(line)))
}

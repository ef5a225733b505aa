package lsp

import "github.com/sourcegraph/jsonrpc2"

// These are the parts of the protocol's messages that the server reads or writes.

type position struct {
	Line      int `json:"line"`      // from 0
	Character int `json:"character"` // in UTF-16 units, from 0
}

type textRange struct {
	Start position `json:"start"`
	End   position `json:"end"`
}

type location struct {
	URI   string    `json:"uri"`
	Range textRange `json:"range"`
}

// documentParams covers every request and notification about documents.
type documentParams struct {
	TextDocument struct {
		URI     string `json:"uri"`
		Version int    `json:"version"`
		Text    string `json:"text"`
	} `json:"textDocument"`
	ContentChanges []struct {
		Text string `json:"text"`
	} `json:"contentChanges"`
	Position position `json:"position"`
	Changes  []struct {
		URI string `json:"uri"`
	} `json:"changes"` // of watched files
}

type diagnostic struct {
	Range    textRange `json:"range"`
	Severity int       `json:"severity"`
	Source   string    `json:"source"`
	Message  string    `json:"message"`
	Related  []related `json:"relatedInformation,omitempty"`
}

var severities = map[string]int{"error": 1, "warning": 2, "note": 3}

type related struct {
	Location location `json:"location"`
	Message  string   `json:"message"`
}

type publication struct {
	URI         string       `json:"uri"`
	Version     int          `json:"version,omitempty"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

type hover struct {
	Contents markup    `json:"contents"`
	Range    textRange `json:"range"`
}

type markup struct {
	Kind  string `json:"kind"`
	Value string `json:"value"`
}

type textEdit struct {
	Range   textRange `json:"range"`
	NewText string    `json:"newText"`
}

// capabilities asks for the whole text at each change, since a source file is small.
var capabilities = map[string]any{
	"textDocumentSync":           map[string]any{"openClose": true, "change": 1, "save": true},
	"hoverProvider":              true,
	"definitionProvider":         true,
	"documentFormattingProvider": true,
}

var (
	errNotInitialized = &jsonrpc2.Error{Code: -32002, Message: "the first request must be initialize"}
	errShutDown       = &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidRequest, Message: "the server has been shut down"}
)

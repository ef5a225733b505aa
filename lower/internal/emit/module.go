// Package emit is the part of lowering that all targets share: control flow, vectors,
// conversions and arithmetic. A Backend adds what is particular to its vendor.
package emit

import (
	"fmt"
	"path/filepath"
	"strings"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"

	"tilec/internal/diag"
	"tilec/ir/target"
)

// Module is an LLVM module being written.
type Module struct {
	*ll.Module
	Target     *target.Target
	intrinsics map[string]*ll.Func
	nodes      map[string]*Node
}

// NewModule returns an empty module.
func NewModule(t *target.Target) *Module {
	return &Module{Module: ll.NewModule(), Target: t, intrinsics: map[string]*ll.Func{}, nodes: map[string]*Node{}}
}

// Node is metadata given as text.
type Node struct {
	metadata.MetadataID
	text string
}

func (n *Node) String() string { return n.Ident() }

// LLString returns the node's definition.
func (n *Node) LLString() string { return n.text }

// SetDistinct is part of llir's interface; the text says whether a node is distinct.
func (n *Node) SetDistinct(bool) {}

// Node returns the metadata with the given text, defining it if it is new.
func (m *Module) Node(format string, args ...any) *Node {
	text := fmt.Sprintf(format, args...)
	if m.nodes[text] == nil {
		m.nodes[text] = &Node{metadata.MetadataID(len(m.MetadataDefs)), text}
		m.MetadataDefs = append(m.MetadataDefs, m.nodes[text])
	}
	return m.nodes[text]
}

// List adds a node to a named list, unless it is there.
func (m *Module) List(name string, node *Node) {
	if m.NamedMetadataDefs[name] == nil {
		m.NamedMetadataDefs[name] = &metadata.NamedDef{Name: name}
	}
	list := m.NamedMetadataDefs[name]
	for _, other := range list.Nodes {
		if other == node {
			return
		}
	}
	list.Nodes = append(list.Nodes, node)
}

func (m *Module) intrinsic(name string, result types.Type, args []Value) *ll.Func {
	if m.intrinsics[name] == nil {
		params := make([]*ll.Param, len(args))
		for i, arg := range args {
			params[i] = ll.NewParam("", arg.Type())
		}
		m.intrinsics[name] = m.NewFunc(name, result, params...)
	}
	return m.intrinsics[name]
}

// file names a source by its base name, so that an object is the same wherever it is built.
func (m *Module) file(name string) *Node {
	var escaped strings.Builder
	for _, b := range []byte(filepath.Base(name)) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&escaped, `\%02X`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return m.Node(`!DIFile(filename: "%s", directory: "")`, escaped.String())
}

// KeepLines gives the function a line table, by which the emulator names the source of an instruction.
func (e *Emitter) KeepLines() {
	e.List("llvm.module.flags", e.Node(`!{i32 2, !"Debug Info Version", i32 3}`))
	unit := e.Node(`distinct !DICompileUnit(language: DW_LANG_C, file: %s, emissionKind: LineTablesOnly)`, e.file("tilec"))
	e.List("llvm.dbg.cu", unit)
	e.subprogram = e.Node(`distinct !DISubprogram(name: "%s", type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: %s)`, e.Source.Symbol, unit)
	e.Func.Metadata = append(e.Func.Metadata, &metadata.Attachment{Name: "dbg", Node: e.subprogram})
}

// place returns the attachment that says where the current operation was written.
func (e *Emitter) place() ll.Metadata {
	if e.subprogram == nil || e.span == (diag.Span{}) {
		return nil
	}
	if e.places[e.span] == nil {
		scope := e.Node(`!DILexicalBlockFile(scope: %s, file: %s, discriminator: 0)`, e.subprogram, e.file(e.span.File))
		e.places[e.span] = ll.Metadata{{Name: "dbg", Node: e.Node(`!DILocation(line: %d, scope: %s)`, e.span.Line, scope)}}
	}
	return e.places[e.span]
}

package runtime

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir/elem"
)

// ManifestVersion is the version of the manifest's format.
const ManifestVersion = 1

// Manifest is all that is needed, beside a built object, to launch it.
type Manifest struct {
	Version  int    `json:"version"`
	Compiler string `json:"compiler"`
	Target   string `json:"target"`
	Object   Object `json:"object"`
	Signature
	Grouped bool `json:"grouped,omitempty"`
	// Packed gives, for each argument that must come preshuffled, the packing's version.
	Packed map[string]int `json:"packed,omitempty"`
	// Variants are tried in order: a launch takes the first whose guards hold. If that has a
	// cost, it begins a menu, which runs on while the variants have costs and the same schedule.
	// The launch then takes the first of the least cost among those whose guards hold.
	Variants []Variant `json:"variants"`
	// Sources holds the kernel's file and then its imports, for the interpreter.
	Sources []Source `json:"sources,omitempty"`
}

// Object names a code object or PTX file in the manifest's folder.
type Object struct {
	File   string `json:"file"`
	SHA256 string `json:"sha256"`
}

// Signature is what a kernel takes, once its parameters are fixed.
type Signature struct {
	Kernel    string            `json:"kernel"`
	Params    map[string]string `json:"params"`
	Sizes     []string          `json:"sizes"`
	Arguments []Argument        `json:"arguments"`
	Requires  []Require         `json:"requires,omitempty"`
}

// Argument is a tensor, or without a Shape a scalar.
type Argument struct {
	Name      string          `json:"name"`
	Type      elem.Type       `json:"type"`
	TypeParam string          `json:"type_param,omitempty"`
	Shape     []*formula.Expr `json:"shape,omitempty"`
	Read      bool            `json:"read,omitempty"`
	Written   bool            `json:"written,omitempty"`
	Atomic    bool            `json:"atomic,omitempty"` // the first grid to touch it has only atomics on it
	Span      diag.Span       `json:"span,omitzero"`
}

// IsScalar reports whether the argument is passed by value.
func (a *Argument) IsScalar() bool { return len(a.Shape) == 0 }

// Require is a condition on sizes and integer scalars.
type Require struct {
	Holds *formula.Expr `json:"holds"`
	Span  diag.Span     `json:"span,omitzero"`
}

// Variant is one compiled form of a kernel, and how it rounds its sums.
type Variant struct {
	abi.Variant
	Rounding
}

// Rounding lists the ways in which a variant's sums are coarser than f32 arithmetic.
type Rounding struct {
	ShortSums bool `json:"short_sums,omitempty"`
	FastSums  bool `json:"fast_sums,omitempty"`
	TF32      bool `json:"tf32,omitempty"`
	// Flushes says that products may take subnormal 16-bit operands for 0.
	Flushes bool `json:"flushes,omitempty"`
}

// Source is a .tile file.
type Source struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Digest returns what Object.SHA256 holds for an object.
func Digest(object []byte) string { return fmt.Sprintf("%x", sha256.Sum256(object)) }

// Encode returns the manifest as indented JSON.
func (m *Manifest) Encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(m)
	return out.Bytes(), err
}

// DecodeManifest reads a manifest and checks that it is whole.
func DecodeManifest(data []byte) (*Manifest, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if head.Version != ManifestVersion {
		return nil, fmt.Errorf("the manifest has version %d, and this tilec reads version %d; build the kernel again", head.Version, ManifestVersion)
	}
	m := new(Manifest)
	err := json.Unmarshal(data, m)
	if err == nil {
		err = m.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the manifest is damaged: %w", err)
	}
	return m, nil
}

package runtime

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir/elem"
)

// maxBlockBytes is far above any device's limit on a kernel's parameters.
const maxBlockBytes = 1 << 16

func (m *Manifest) validate() error {
	switch {
	case m.Kernel == "" || m.Target == "":
		return errors.New("it names no kernel or no target")
	case !filepath.IsLocal(m.Object.File):
		return fmt.Errorf("its object %q is not in its own folder", m.Object.File)
	case len(m.Variants) == 0:
		return errors.New("it has no variants")
	}
	for _, arg := range m.Arguments {
		if arg.Name == "" || arg.Type == elem.None || slices.Contains(arg.Shape, nil) || arg.IsScalar() && arg.Written {
			return fmt.Errorf("argument %q is incomplete", arg.Name)
		}
	}
	if slices.ContainsFunc(m.Requires, func(r Require) bool { return r.Holds == nil }) {
		return errors.New("a require has no condition")
	}
	for _, variant := range m.Variants {
		if err := m.validateVariant(variant.Variant); err != nil {
			return fmt.Errorf("variant %q: %w", variant.Name, err)
		}
	}
	return nil
}

func (m *Manifest) validateVariant(v abi.Variant) error {
	switch {
	case slices.ContainsFunc(v.Guards, func(g abi.Guard) bool { return g.Holds == nil }):
		return errors.New("a guard has no condition")
	case m.Grouped != (v.Record != nil):
		return errors.New("a variant has a record exactly if the kernel is grouped")
	case len(v.Steps) == 0:
		return errors.New("it has no steps")
	}
	for _, step := range v.Steps {
		if step.Symbol == "" || step.Threads <= 0 || step.Workgroups == nil || step.SharedBytes < 0 {
			return fmt.Errorf("step %q is incomplete", step.Symbol)
		}
		if err := validateBlock(step.Params); err != nil {
			return err
		}
	}
	if v.Record != nil {
		return validateBlock(*v.Record)
	}
	return nil
}

func validateBlock(block abi.Block) error {
	if block.Bytes < 0 || block.Bytes > maxBlockBytes {
		return fmt.Errorf("a block has %d bytes", block.Bytes)
	}
	for _, field := range block.Fields {
		integer := field.Value != nil && field.Map == nil && (field.Bytes == 4 || field.Bytes == 8)
		if !integer && (field.Bytes != TensorMapBytes || !validMap(field.Map)) {
			return fmt.Errorf("the field at offset %d is neither an integer nor a tensor map", field.Offset)
		}
		if field.Offset < 0 || field.Offset > block.Bytes-field.Bytes {
			return fmt.Errorf("the field at offset %d lies outside its block of %d bytes", field.Offset, block.Bytes)
		}
	}
	return nil
}

func validMap(m *abi.TensorMap) bool {
	if m == nil {
		return false
	}
	rank := len(m.Extents)
	if m.Pixels != nil && len(m.Pixels) != rank-2 || slices.ContainsFunc(m.Pixels, func(p abi.Pixels) bool { return p.Upper == nil }) {
		return false
	}
	return rank <= len(TensorMap{}.Extents) && len(m.Box) == rank && len(m.Strides) == rank-1 && slices.Contains(m.Box, 0) == (m.BoxRows != nil) &&
		!slices.Contains(slices.Concat([]*formula.Expr{m.Address}, m.Extents, m.Strides), nil)
}

package tilec

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"tilec/internal/host/bind"
	"tilec/internal/host/jit"
	"tilec/ir/target"
	"tilec/runtime"
)

// BuildOptions says what to build a kernel for.
type BuildOptions struct {
	Target string // by default DefaultTarget
	// Sizes guide the compiler's choices, and may name integer scalars. With all that the shapes
	// use, the object holds just the variant that dense tensors of those sizes would take.
	Sizes map[string]int
	// File is the name under which the manifest expects the object in its own folder.
	// By default it is the kernel's, with .hsaco or .ptx.
	File string
}

// Object is a kernel that was compiled ahead of time.
type Object struct {
	File     string
	Code     []byte // an AMD code object, or PTX
	Manifest []byte // JSON
	Variants []string
}

var objectExtensions = map[target.Vendor]string{target.AMD: ".hsaco", target.NVIDIA: ".ptx"}

// ObjectExtension returns how the name of a target's object ends: .hsaco or .ptx.
func ObjectExtension(targetName string) (string, error) {
	t, err := target.Lookup(targetName)
	if err != nil {
		return "", err
	}
	return objectExtensions[t.Vendor], nil
}

// Build compiles one object with each of the kernel's schedules for a target, the compiler's
// own choices for the sizes that those leave out, and a fallback for any size and alignment.
func (k *Kernel) Build(ctx context.Context, options BuildOptions) (*Object, error) {
	build, t, err := k.chooseVariants(options)
	if err != nil {
		return nil, err
	}
	object := &Object{File: cmp.Or(options.File, k.name+objectExtensions[t.Vendor])}
	code, manifest, err := build.Object(ctx, object.File)
	if err != nil {
		return nil, err
	}
	for _, variant := range manifest.Variants {
		object.Variants = append(object.Variants, variant.Name)
	}
	object.Code = code
	object.Manifest, err = manifest.Encode()
	return object, err
}

// Emit returns what Build compiles as text: tile IR for the form "tir", LLVM IR for "ll",
// assembly for "asm". Only the last needs LLVM.
func (k *Kernel) Emit(ctx context.Context, form string, options BuildOptions) ([]byte, error) {
	build, _, err := k.chooseVariants(options)
	if err != nil {
		return nil, err
	}
	switch form {
	case "tir":
		return build.TileIR()
	case "ll":
		return build.LLVMIR()
	case "asm":
		return build.Assembly(ctx)
	}
	return nil, fmt.Errorf("cannot emit %q; the forms are tir, ll and asm", form)
}

func (k *Kernel) chooseVariants(options BuildOptions) (*jit.Build, *target.Target, error) {
	if k.built != nil {
		return nil, nil, fmt.Errorf("%s is already built; build from its source", k.name)
	}
	t, err := target.Lookup(cmp.Or(options.Target, DefaultTarget))
	if err != nil {
		return nil, nil, err
	}
	instance, err := k.instance(t, bind.Given{})
	if err != nil {
		return nil, nil, err
	}
	build, err := instance.Build(widened(options.Sizes))
	return build, t, err
}

func widened(sizes map[string]int) map[string]int64 {
	wide := map[string]int64{}
	for name, size := range sizes {
		wide[name] = int64(size)
	}
	return wide
}

// LoadObject takes what Build made. On a GPU the kernel then needs no LLVM. The options
// may narrow it to one schedule, and must otherwise agree with how it was built.
func LoadObject(manifest, code []byte, options Options) (*Kernel, error) {
	return loadObject(manifest, options, func(string) ([]byte, error) { return code, nil })
}

func loadObject(manifest []byte, options Options, read func(file string) ([]byte, error)) (*Kernel, error) {
	m, err := runtime.DecodeManifest(manifest)
	if err != nil {
		return nil, err
	}
	code, err := read(m.Object.File)
	if err != nil {
		return nil, err
	}
	built, err := jit.OpenBuilt(m, code, options.internal())
	if err != nil {
		return nil, err
	}
	k := &Kernel{name: m.Kernel, options: built.Options, built: built, source: sync.OnceValues(built.Source)}
	for _, arg := range m.Arguments {
		k.declare(arg.Name, arg.Read)
	}
	return k, nil
}

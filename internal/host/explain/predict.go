package explain

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/host/bind"
	"tilec/internal/host/jit"
	"tilec/internal/host/launch"
	"tilec/internal/prediction"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/lower/toolchain"
	"tilec/runtime"
	"tilec/runtime/emu"
)

// predict has the emulator time each launch of a variant, on dense tensors of zeros and rising indices.
func predict(ctx context.Context, t *target.Target, choice *jit.Choice, binding *bind.Binding, grouped bool) (launches []prediction.Launch, err error) {
	llvm, err := toolchain.Find(ctx, t)
	if err != nil {
		return nil, err
	}
	code, err := choice.Code(ctx)
	if err != nil {
		return nil, err
	}
	device, err := emu.Open(t.Name, emu.Options{Disassemble: func(object []byte) (string, error) { return llvm.Disassemble(ctx, object) }})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	ready, err := readyOn(device, code, binding, grouped)
	if err != nil {
		return nil, err
	}
	ctx = prediction.Ask(ctx, func(l prediction.Launch) { launches = append(launches, l) })
	err = ready.Launch(ctx, launch.NewQueue(device, device.DefaultStream(), false), nil)
	return launches, err
}

// readyOn loads the code, and gives each of the binding's tensors memory.
func readyOn(device runtime.Device, code *jit.Code, binding *bind.Binding, grouped bool) (*launch.Ready, error) {
	module, err := device.Load(code.Object)
	if err != nil {
		return nil, err
	}
	recipe, err := launch.NewRecipe(binding.Signature, code.Variants[0])
	if err != nil {
		return nil, err
	}
	executable, err := launch.Load(device, module, recipe)
	if err != nil {
		return nil, err
	}
	for i, arg := range binding.Signature.Arguments {
		if arg.IsScalar() {
			continue
		}
		at, err := zeros(device, int64(binding.Operands[i].Bytes()))
		if err != nil {
			return nil, err
		}
		binding.Operands[i].Word = int64(at)
		if arg.Type == elem.I32 && len(arg.Shape) == 1 && !arg.Written {
			if err := device.Write(at, risingIndices(binding, binding.Operands[i].Shape[0])); err != nil {
				return nil, err
			}
		}
	}
	groups := []map[string]int64{binding.Values()}
	groups[0][abi.Units] = int64(device.Info().Units)
	workspace, err := zeros(device, recipe.WorkspaceBytes(groups))
	if err != nil {
		return nil, err
	}
	if grouped {
		return executable.Grouped(groups, workspace)
	}
	return executable.Single(groups[0], workspace), nil
}

// risingIndices go evenly from 0 to the rows of the first matrix, so that they serve as the bounds of groups or sequences.
func risingIndices(binding *bind.Binding, count int) (data []byte) {
	rows := 0
	if first := slices.IndexFunc(binding.Operands, func(o bind.Operand) bool { return len(o.Shape) > 1 }); first >= 0 {
		rows = binding.Operands[first].Shape[0]
	}
	for i := range count {
		data = binary.LittleEndian.AppendUint32(data, uint32(i*rows/max(count-1, 1)))
	}
	return data
}

func zeros(device runtime.Device, bytes int64) (runtime.Pointer, error) {
	const largestUndefined = 1 << 20 // the emulator's larger allocations start as zeros, and cost only the pages that are touched
	at, err := device.Alloc(bytes)
	if err == nil && bytes <= largestUndefined {
		err = device.Write(at, make([]byte, bytes))
	}
	return at, err
}

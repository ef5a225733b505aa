package cuda

import (
	"errors"
	"fmt"
	"strings"
	"structs"

	"tilec/runtime"
	"tilec/runtime/internal/driver"
)

// Constants of cuda.h.
const (
	deviceMultiprocessors = 16
	deviceMajor           = 75
	deviceMinor           = 76

	jitErrorLog      = 5
	jitErrorLogBytes = 6

	functionLocalBytes       = 3
	functionRegisters        = 4
	functionMaxDynamicShared = 8
	functionLargeClusters    = 14

	launchProgrammaticSerialization = 6
)

func (a *api) Architecture(f *driver.Frame, device uintptr) (string, int, error) {
	major, majorErr := f.Get(a.deviceAttribute, deviceMajor, device)
	minor, minorErr := f.Get(a.deviceAttribute, deviceMinor, device)
	units, unitsErr := f.Get(a.deviceAttribute, deviceMultiprocessors, device)
	name := fmt.Sprintf("sm_%d%d", major, minor)
	if name == "sm_90" {
		name += "a" // with the instructions that only Hopper has
	}
	return name, int(units), errors.Join(majorErr, minorErr, unitsErr)
}

func (a *api) Retain(f *driver.Frame, device uintptr) (uintptr, error) {
	return f.Get(a.retainContext, device)
}

func (a *api) Release(f *driver.Frame, device uintptr) error { return f.Call(a.releaseContext, device) }

func (a *api) Load(f *driver.Frame, image []byte) (uintptr, error) {
	log := make([]byte, 8192)
	options := [...]int32{jitErrorLog, jitErrorLogBytes}
	values := [len(options)]uintptr{driver.Hold(f, &log[0]), uintptr(len(log))}
	module, err := f.Get(a.loadModule, driver.Hold(f, &image[0]), uintptr(len(options)), driver.Hold(f, &options), driver.Hold(f, &values))
	if text := strings.TrimSpace(driver.Text(log)); err != nil && text != "" {
		err = fmt.Errorf("%w\n%s", err, text)
	}
	return module, err
}

// Prepare always raises the limit, since what the code declares counts toward the default 48 KiB.
func (a *api) Prepare(f *driver.Frame, function uintptr, entry runtime.Entry) error {
	const largestPortableCluster = 8
	if entry.Cluster > largestPortableCluster {
		if err := f.Call(a.setFunctionAttribute, function, functionLargeClusters, 1); err != nil {
			return fmt.Errorf("clusters of %d workgroups are refused: %w", entry.Cluster, err)
		}
	}
	if entry.SharedBytes == 0 {
		return nil
	}
	if err := f.Call(a.setFunctionAttribute, function, functionMaxDynamicShared, uintptr(entry.SharedBytes)); err != nil {
		return fmt.Errorf("%d bytes of shared memory are refused: %w", entry.SharedBytes, err)
	}
	return nil
}

// Usage tells what the driver's assembler made of a function.
func (a *api) Usage(f *driver.Frame, function uintptr) (registers, scratchBytes int, err error) {
	used, usedErr := f.Get(a.getFunctionAttribute, functionRegisters, function)
	local, localErr := f.Get(a.getFunctionAttribute, functionLocalBytes, function)
	return int(used), int(local), errors.Join(usedErr, localErr)
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	_           structs.HostLayout
	grid, block [3]uint32
	sharedBytes uint32
	stream      uintptr
	attributes  uintptr
	count       uint32
}

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	_     structs.HostLayout
	id    uint32
	_     uint32
	value [16]uint32
}

type launchArguments struct {
	config    launchConfig
	attribute launchAttribute
	params    [1]uintptr // a kernel's only parameter is the whole block
}

func (a *api) Launch(f *driver.Frame, l driver.Launch) error {
	args := driver.Scratch[launchArguments](f)
	args.params[0] = l.Params
	params := driver.Hold(f, &args.params)
	if !l.Overlaps {
		return f.Call(a.launch, l.Function, l.Workgroups, 1, 1, l.Threads, 1, 1, l.SharedBytes, l.Stream, params, 0)
	}
	args.attribute = launchAttribute{id: launchProgrammaticSerialization, value: [16]uint32{1}}
	args.config = launchConfig{
		grid: [3]uint32{uint32(l.Workgroups), 1, 1}, block: [3]uint32{uint32(l.Threads), 1, 1},
		sharedBytes: uint32(l.SharedBytes), stream: l.Stream,
		attributes: driver.Hold(f, &args.attribute), count: 1,
	}
	return f.Call(a.launchEx, driver.Hold(f, &args.config), l.Function, params, 0)
}

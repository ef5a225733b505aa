package tilec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"tilec/internal/hostdev"
	"tilec/ir/target"
	"tilec/runtime"
	"tilec/runtime/cuda"
	"tilec/runtime/emu"
	"tilec/runtime/hip"
)

// DefaultTarget is what is built for, emulated and interpreted unless another is named.
const DefaultTarget = "gfx942"

var drivers = []struct {
	name    string
	devices func() ([]runtime.Info, error)
	open    func(index int) (runtime.Device, error)
}{
	{"hip", hip.Devices, hip.Open},
	{"cuda", cuda.Devices, cuda.Open},
}

// DeviceInfo describes a device.
type DeviceInfo struct {
	Name     string // as Open takes it: "hip:0", "cuda:0", "emu:gfx942", "interp"
	Model    string
	Target   string // "gfx942", "sm_90a"
	Units    int    // compute units or multiprocessors
	Memory   int64
	Emulated bool // the emulator or the interpreter: its times say nothing of a GPU
	F8, BF8  Type // what the aliases mean on it
}

func describe(info runtime.Info) DeviceInfo {
	d := DeviceInfo{Name: info.Name, Model: info.Model, Target: info.Target, Units: info.Units, Memory: info.Memory, Emulated: info.Emulated}
	if t, err := target.Lookup(info.Target); err == nil {
		d.F8, d.BF8 = Type(t.F8), Type(t.BF8)
	}
	return d
}

// Device is a GPU, the emulator or the interpreter.
type Device struct {
	raw    runtime.Device
	host   *hostdev.Device // raw again, if it is the interpreter's
	info   DeviceInfo
	target *target.Target
	stream *Stream
	closed atomic.Bool
	checks bool // it is the emulator, with its checks on

	code codeCache
	warm warmCache

	mu    sync.Mutex
	owned map[any]func() error // how to release what is still open
}

// Targets lists the architectures that kernels can be built for.
func Targets() []string { return target.Names() }

func gpus() (found []runtime.Info) {
	for _, driver := range drivers {
		infos, _ := driver.devices() // a driver that is absent has no GPUs
		found = append(found, infos...)
	}
	return found
}

// Devices lists the GPUs found, then the emulators and the interpreter.
func Devices() []DeviceInfo {
	var infos []DeviceInfo
	for _, info := range gpus() {
		infos = append(infos, describe(info))
	}
	for _, name := range emu.Targets() {
		if d, err := OpenEmulator(name, EmulatorOptions{}); err == nil {
			infos = append(infos, d.info)
			_ = d.Close() // it holds nothing yet
		}
	}
	return append(infos, describe(hostdev.New(DefaultTarget).Info()))
}

// DefaultDevice names what Open("") opens: $TILEC_DEVICE, else the first GPU, else the emulator.
func DefaultDevice() string {
	if name := os.Getenv("TILEC_DEVICE"); name != "" {
		return name
	}
	if found := gpus(); len(found) > 0 {
		return found[0].Name
	}
	return "emu:" + DefaultTarget
}

// Open opens "hip:N", "cuda:N", "emu:TARGET", "interp" or "interp:TARGET", or with "" the
// [DefaultDevice].
func Open(name string) (*Device, error) {
	if name == "" {
		name = DefaultDevice()
	}
	kind, which, _ := strings.Cut(name, ":")
	switch kind {
	case "interp":
		return newDevice(hostdev.New(cmp.Or(which, DefaultTarget)))
	case "emu":
		return OpenEmulator(which, EmulatorOptions{})
	}
	for _, driver := range drivers {
		index, err := strconv.ParseUint(cmp.Or(which, "0"), 10, 16)
		if driver.name != kind || err != nil {
			continue
		}
		raw, err := driver.open(int(index))
		if err != nil {
			return nil, fmt.Errorf("cannot open %s: %w; the emulator, emu:%s, needs no GPU", name, err, DefaultTarget)
		}
		return newDevice(raw)
	}
	return nil, fmt.Errorf("%q is not a device; devices are named hip:0, cuda:0, emu:%s and interp", name, DefaultTarget)
}

func newDevice(raw runtime.Device) (*Device, error) {
	t, err := target.Lookup(raw.Info().Target)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s: %w", raw.Info().Name, err), raw.Close())
	}
	d := &Device{raw: raw, info: describe(raw.Info()), target: t, owned: map[any]func() error{}}
	d.host, _ = raw.(*hostdev.Device)
	d.stream = d.newStream(raw.DefaultStream(), false)
	return d, nil
}

// Info describes the device.
func (d *Device) Info() DeviceInfo { return d.info }

// Close releases the device and all its tensors, streams, events, graphs and code.
func (d *Device) Close() error {
	if d.closed.Swap(true) {
		return nil
	}
	_ = d.stream.raw.Synchronize() // a fault in work that nobody waited for is no reason to leak
	d.mu.Lock()
	owned := d.owned
	d.owned = nil
	d.mu.Unlock()
	err := d.stream.queue.Release()
	for _, release := range owned {
		err = errors.Join(err, release())
	}
	return errors.Join(err, d.raw.Close())
}

func (d *Device) usable() error {
	switch {
	case d == nil:
		return errors.New("no device was given")
	case d.closed.Load():
		return fmt.Errorf("%s is closed", d.info.Name)
	}
	return nil
}

// own arranges for release to be called once: by disown, or when the device is closed.
func (d *Device) own(resource any, release func() error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.owned != nil {
		d.owned[resource] = release
	}
}

func (d *Device) disown(resource any) error {
	d.mu.Lock()
	release := d.owned[resource]
	delete(d.owned, resource)
	d.mu.Unlock()
	if release == nil {
		return nil
	}
	return release()
}

// Package hip drives AMD GPUs through the HIP runtime of ROCm 5.7 to 7, which it loads on first use.
// It mainly serves tilec's own packages.
package hip

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"sync"

	"tilec/runtime"
	"tilec/runtime/internal/driver"
)

const (
	needs = "ROCm 5.7 or newer (6.4 for gfx1151, gfx1200 and gfx1201, 7.0 for gfx950)"
	// hipRuntimeGetVersion counts a major and a minor version as this much.
	versionMajor, versionMinor = 10_000_000, 100_000
)

// system prefers a runtime that other code, such as PyTorch, has loaded, since streams and
// memory mean nothing to a second one. It looks each time, as that code may be loaded late.
var system = func() (*api, error) {
	if library := driver.AdoptLibrary("libamdhip64", libraryNames()...); library != nil {
		return bind(library), nil
	}
	return installed()
}

var installed = sync.OnceValues(func() (*api, error) { return load(libraryNames()...) })

func libraryNames() []string {
	if goruntime.GOOS == "windows" {
		return []string{"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"}
	}
	inROCm := filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "lib", "libamdhip64.so")
	// A distribution's own version 5 is older than any ROCm that was installed beside it.
	return []string{"libamdhip64.so.7", "libamdhip64.so.6", inROCm, "libamdhip64.so.5", "libamdhip64.so"}
}

// Devices lists the GPUs. With no driver or no GPU it returns an error that says so.
func Devices() ([]runtime.Info, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.driver.Devices()
}

// Open opens the GPU at an index of Devices. It and its streams have the optional
// interfaces of package runtime, but for TensorMapEncoder.
func Open(index int) (runtime.Device, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.open(index)
}

// api holds the calls that CUDA has no match for.
type api struct {
	driver *driver.Driver

	properties, loadModule, launch driver.Symbol
}

func (a *api) open(index int) (runtime.Device, error) {
	device, err := a.driver.Open(index)
	if err != nil {
		return nil, err
	}
	return device, nil
}

func load(paths ...string) (*api, error) {
	library, err := driver.OpenLibrary(paths...)
	if err != nil {
		return nil, fmt.Errorf("AMD's HIP runtime is not installed (%w); tilec needs %s", err, needs)
	}
	return bind(library), nil
}

func describeVersion(version int) string {
	return fmt.Sprintf("ROCm %d.%d", version/versionMajor, version%versionMajor/versionMinor)
}

func bind(library *driver.Library) *api {
	symbol := library.Symbol
	library.Needs = needs
	library.Explain = func(int32) string { return "unknown error" }
	symbol("hipGetErrorString").Bind(&library.Explain)
	a := &api{
		properties: symbol("hipGetDevicePropertiesR0000", "hipGetDeviceProperties"),
		loadModule: symbol("hipModuleLoadData"),
		launch:     symbol("hipModuleLaunchKernel"),
	}
	a.driver = &driver.Driver{
		Prefix: "hip", Vendor: a, ZeroIsContext: true,
		Versions:            driver.Versions{Get: symbol("hipRuntimeGetVersion"), Describe: describeVersion, Enough: 7 * versionMajor},
		ExchangeCaptureMode: symbol("hipThreadExchangeStreamCaptureMode"),

		Init:              symbol("hipInit"),
		DeviceCount:       symbol("hipGetDeviceCount"),
		DeviceGet:         symbol("hipDeviceGet"),
		DeviceName:        symbol("hipDeviceGetName"),
		DeviceMemory:      symbol("hipDeviceTotalMem"),
		GetCurrent:        symbol("hipGetDevice"),
		SetCurrent:        symbol("hipSetDevice"),
		Alloc:             symbol("hipMalloc"),
		Free:              symbol("hipFree"),
		AllocAsync:        symbol("hipMallocAsync"),
		FreeAsync:         symbol("hipFreeAsync"),
		WriteAsync:        symbol("hipMemcpyHtoDAsync"),
		ReadAsync:         symbol("hipMemcpyDtoHAsync"),
		CopyAsync:         symbol("hipMemcpyDtoDAsync"),
		DefaultPool:       symbol("hipDeviceGetDefaultMemPool"),
		PoolSetAttribute:  symbol("hipMemPoolSetAttribute"),
		ModuleFunction:    symbol("hipModuleGetFunction"),
		ModuleUnload:      symbol("hipModuleUnload"),
		StreamCreate:      symbol("hipStreamCreateWithFlags"),
		StreamSynchronize: symbol("hipStreamSynchronize"),
		StreamWait:        symbol("hipStreamWaitEvent"),
		StreamDestroy:     symbol("hipStreamDestroy"),
		EventCreate:       symbol("hipEventCreateWithFlags"),
		EventRecord:       symbol("hipEventRecord"),
		EventSynchronize:  symbol("hipEventSynchronize"),
		EventElapsed:      symbol("hipEventElapsedTime"),
		EventDestroy:      symbol("hipEventDestroy"),
		BeginCapture:      symbol("hipStreamBeginCapture"),
		EndCapture:        symbol("hipStreamEndCapture"),
		IsCapturing:       symbol("hipStreamIsCapturing"),
		GraphInstantiate:  symbol("hipGraphInstantiateWithFlags"),
		GraphDestroy:      symbol("hipGraphDestroy"),
		GraphLaunch:       symbol("hipGraphLaunch"),
		GraphExecDestroy:  symbol("hipGraphExecDestroy"),
	}
	return a
}

// Package target describes each GPU as a table of facts. Shared passes ask about
// features, never names. It serves tilec's own packages and is not a public API.
package target

import (
	"fmt"
	"strings"

	"tilec/ir/elem"
)

// Vendor picks the back end and the toolchain.
type Vendor string

// The vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
)

// Target is one GPU architecture.
type Target struct {
	Name     string // also LLVM's name for the processor
	Vendor   Vendor
	Features string    // for llc's -mattr
	MinLLVM  int       // the oldest major version that compiles for it
	F8, BF8  elem.Type // what the aliases f8 and bf8 mean
}

var all = []*Target{
	{Name: "gfx942", Vendor: AMD, MinLLVM: 19, F8: elem.F8E4M3FNUZ, BF8: elem.F8E5M2FNUZ},
	{Name: "sm_90a", Vendor: NVIDIA, Features: "+ptx80", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2},
}

// Names lists the supported targets.
func Names() []string {
	var names []string
	for _, t := range all {
		names = append(names, t.Name)
	}
	return names
}

// Lookup finds a target by name.
func Lookup(name string) (*Target, error) {
	for _, t := range all {
		if t.Name == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("target %q is not supported; the targets are %s", name, strings.Join(Names(), ", "))
}

package abi

// The forms that an input can take besides its declared one. Each is set like a parameter, under the input's name.
const (
	Given    = "given"  // an optional input is there
	Absent   = "absent" // it is not. A signature keeps its place, as a scalar that no launch gives
	OnDevice = "tensor" // a scalar comes as a tensor of one element
)

// IsForm reports whether a setting's value is one of those.
func IsForm(value string) bool { return value == Given || value == Absent || value == OnDevice }

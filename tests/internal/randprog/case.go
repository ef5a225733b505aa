package randprog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/internal/abi"
)

// Case is a kernel and one launch of it. Its text is a .tile file, with the launch in a comment.
type Case struct {
	Launch Launch
	Source string
}

// Launch is all but the source.
type Launch struct {
	Device  string            `json:"device"`
	Seed    uint64            `json:"seed"` // of the data, and of the emulator's order of workgroups
	Numbers map[string]string `json:"numbers,omitempty"`
	Keys    map[string]string `json:"keys,omitempty"`
	Forms   map[string]string `json:"forms,omitempty"`
	Grouped bool              `json:"grouped,omitzero"`
	Tensors map[string]Tensor `json:"tensors"`
}

const launchComment = "// launch: "

func (c Case) String() string {
	launch, _ := json.Marshal(c.Launch) // it has only strings, integers and bools
	return launchComment + string(launch) + "\n" + c.Source
}

// ParseCase reads what String wrote. Other comments may come first.
func ParseCase(text string) (c Case, err error) {
	_, rest, found := strings.Cut(text, launchComment)
	if !found {
		return c, fmt.Errorf("no line starts with %q", launchComment)
	}
	launch, source, _ := strings.Cut(rest, "\n")
	c.Source = source
	return c, json.Unmarshal([]byte(launch), &c.Launch)
}

// Command comes as near to the case as the command line can, which draws its own dense data.
func (c Case) Command(file string) string {
	words := []string{"tilec run", file, "--verify --device", c.Launch.Device}
	for _, name := range slices.Sorted(maps.Keys(c.Launch.Numbers)) {
		if !strings.Contains(c.Source, name+": ") {
			words = append(words, "--size")
		}
		words = append(words, name+"="+c.Launch.Numbers[name])
	}
	for _, key := range slices.Sorted(maps.Keys(c.Launch.Keys)) {
		words = append(words, "--set", key+"="+c.Launch.Keys[key])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Launch.Forms)) {
		if c.Launch.Forms[name] != abi.OnDevice {
			words = append(words, "--set", name+"="+c.Launch.Forms[name])
		}
	}
	if c.Launch.Grouped {
		words = append(words, "--grouped")
	}
	return strings.Join(words, " ")
}

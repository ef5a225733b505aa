package foreign

import (
	"encoding/json"
	"fmt"
	"maps"

	"tilec/checkpoint"
)

// DescribeCheckpoint gives the JSON of tilec_describe_checkpoint.
func DescribeCheckpoint(c *checkpoint.Checkpoint) ([]byte, error) {
	return json.Marshal(struct {
		Config json.RawMessage `json:"config"`
		Names  []string        `json:"names"`
	}{c.Config(), c.Names()})
}

// Arrays is what was read from a checkpoint, until the caller has copied it.
type Arrays struct {
	kernel string
	set    map[string]string
	byName map[string]*checkpoint.Array
}

// ReadTensor reads one tensor, which keeps its name.
func ReadTensor(c *checkpoint.Checkpoint, name string) (*Arrays, error) {
	array, err := c.Read(name)
	return &Arrays{byName: map[string]*checkpoint.Array{name: array}}, err
}

// ArraysOf takes the results of reading a layer.
func ArraysOf(layer *checkpoint.Layer, err error) (*Arrays, error) {
	if err != nil {
		return nil, err
	}
	a := &Arrays{kernel: layer.Kernel, set: layer.Set, byName: maps.Clone(layer.Arrays)}
	if layer.Order != nil {
		a.byName["order"] = layer.Order
	}
	return a, nil
}

// Describe gives the JSON of tilec_describe_arrays.
func (a *Arrays) Describe() ([]byte, error) {
	type form struct {
		Type  string `json:"type"`
		Shape []int  `json:"shape"`
	}
	forms := map[string]form{}
	for name, array := range a.byName {
		forms[name] = form{array.Type.String(), append([]int{}, array.Shape...)}
	}
	return json.Marshal(struct {
		Kernel string            `json:"kernel,omitempty"`
		Set    map[string]string `json:"set,omitempty"`
		Arrays map[string]form   `json:"arrays"`
	}{a.kernel, a.set, forms})
}

// Copy fills memory of just an array's size.
func (a *Arrays) Copy(name string, to []byte) error {
	array := a.byName[name]
	if array == nil {
		return fmt.Errorf("no array is named %q", name)
	}
	if len(to) != len(array.Data) {
		return fmt.Errorf("%s is %s, which takes %d bytes and not %d", name, array, len(array.Data), len(to))
	}
	copy(to, array.Data)
	return nil
}

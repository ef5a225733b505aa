package foreign

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"tilec"
	"tilec/internal/host/bind"
	"tilec/internal/host/explain"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// plan is the JSON of tilec_plan.
type plan struct {
	Variant   string `json:"variant"`
	Schedule  string `json:"schedule"`
	Tuned     bool   `json:"tuned"`
	Workspace int    `json:"workspace"`
}

// Plan says which variant the call would take.
func (c Call) Plan() ([]byte, error) {
	groups, err := c.groupsAt(apartUnlessGiven())
	if err != nil {
		return nil, err
	}
	p, err := c.Kernel.Plan(c.Device.Device, groups...)
	if err != nil {
		return nil, err
	}
	return json.Marshal(plan{p.Variant, p.Schedule, p.Tuned, p.Workspace})
}

// Explain says how that variant runs. For the interpreter, which has none, it is the variant of the device's target.
func (k *Kernel) Explain(c Call) ([]byte, error) {
	args, err := c.formsAt(apartUnlessGiven())
	if err != nil {
		return nil, err
	}
	if _, err := k.Plan(c.Device.Device, args); err != nil {
		return nil, err
	}
	if k.candidate != nil {
		return nil, errors.New("a candidate has no explanation; store it, and explain the kernel")
	}
	o, info := k.origin, c.Device.Info()
	request := explain.Request{
		Target: info.Target, Kernel: o.Kernel, Schedule: o.Schedule, Set: o.Set, ReadFile: o.readRemembered,
		Launch: &explain.Launch{Given: givenOf(args)},
	}
	if !strings.HasPrefix(info.Name, "interp") { // whose units are the host's processors
		request.Launch.Units = info.Units
	}
	if !info.Emulated {
		request.Launch.Model = info.Model
	}
	if request.Filename, request.Source, err = o.source(); err != nil {
		return nil, err
	}
	report, err := explain.New(context.Background(), request)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = report.WriteText(&text)
	return text.Bytes(), err
}

func (o Origin) source() (filename string, text []byte, err error) {
	if o.Source != nil {
		return o.Name, []byte(*o.Source), nil
	}
	if len(o.Files) == 0 {
		return tilec.ReadSource(o.Name) // of the stdlib
	}
	text, isSource := o.Files[o.Name]
	if extension := filepath.Ext(o.Name); !isSource || extension == ".json" || extension == ".hsaco" || extension == ".ptx" {
		return "", nil, fmt.Errorf("%s is already built; explain its source", o.Name)
	}
	return o.Name, text, nil
}

func givenOf(args tilec.Args) bind.Given {
	given := bind.Given{Tensors: map[string]bind.Tensor{}, Numbers: map[string]bind.Number{}}
	for name, value := range args {
		t, isTensor := value.(*tilec.Tensor)
		if !isTensor {
			given.Numbers[name], _ = bind.NumberOf(value)
			continue
		}
		view := strided.View{Type: elem.Type(t.Type()), Shape: t.Shape(), Strides: t.Strides()}
		view.Packed = len(view.Strides) < len(view.Shape)
		given.Tensors[name] = bind.Tensor{View: view, Address: t.Address()}
	}
	return given
}

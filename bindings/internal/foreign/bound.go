package foreign

import (
	"context"

	"tilec"
)

// Bound is a call of which all is known, which is how groups are launched.
type Bound struct {
	*tilec.Call
	device *Device
}

// Bind compiles the call. With a workspace of no bytes, it allocates any that it needs.
func (c Call) Bind(workspace, bytes uint64) (*Bound, error) {
	groups, err := c.groupsAt(asGiven)
	if err != nil {
		return nil, err
	}
	if err := needOutputs(c.Kernel, groups...); err != nil {
		return nil, err
	}
	if err := checkWorkspace(workspace, bytes); err != nil {
		return nil, err
	}
	b := &Bound{device: c.Device}
	if bytes == 0 {
		b.Call, err = c.Kernel.Bind(context.Background(), c.Device.Device, groups...)
		return b, err
	}
	lent, err := c.Device.Wrap(workspace, tilec.U8, []int{int(bytes)}, nil)
	if err != nil {
		return nil, err
	}
	b.Call, err = c.Kernel.BindIn(context.Background(), lent, groups...)
	return b, err
}

// Enqueue launches the call.
func (b *Bound) Enqueue(stream uintptr) error {
	on, err := b.device.stream(stream)
	if err != nil {
		return err
	}
	return b.Launch(context.Background(), on)
}

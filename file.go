package tilec

import (
	"errors"
	"fmt"

	"tilec/runtime/tensorfile"
)

// FromFile copies one tensor of a .safetensors, .npy or .npz file to the device, laid out as
// it is there, and reads no other. The key of a file's only tensor may be "".
func (d *Device) FromFile(path, key string) (*Tensor, error) {
	file, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	if key == "" && len(file.Entries) == 1 {
		key = file.Entries[0].Name
	}
	stored, err := file.Read(key)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	flat, err := d.FromBytes(Type(stored.Type), stored.Data, len(stored.Data)*8/stored.Type.Bits())
	if err != nil {
		return nil, err
	}
	tensor, err := flat.View(0, stored.Shape, stored.Strides)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s in %s: %w", key, path, err), flat.Free())
	}
	return tensor, nil
}

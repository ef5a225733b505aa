package tensorfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"tilec/ir/elem"
)

const (
	maxSafetensorsHeader = 100_000_000 // the format's own limit
	metadataKey          = "__metadata__"
)

// The shape of an F4 tensor counts elements, although PyTorch's own counts pairs.
var safetensorsTypes = map[string]elem.Type{
	"F32": elem.F32, "F16": elem.F16, "BF16": elem.BF16,
	"F8_E4M3": elem.F8E4M3, "F8_E5M2": elem.F8E5M2,
	"F8_E4M3FNUZ": elem.F8E4M3FNUZ, "F8_E5M2FNUZ": elem.F8E5M2FNUZ,
	"F4": elem.F4E2M1, "F8_E8M0": elem.F8E8M0,
	"I64": elem.I64, "I32": elem.I32, "I8": elem.I8, "U8": elem.U8, "BOOL": elem.Bool,
	"I16": elem.I16, "U16": elem.U16, "U32": elem.U32,
}

type safetensorsRecord struct {
	Type    string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

func openSafetensors(f *File, r *io.SectionReader) error {
	header, err := readSafetensorsHeader(r)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(header, &fields); err != nil {
		return fmt.Errorf("the safetensors header is not valid: %w", err)
	}
	start := int64(8 + len(header))
	data := io.NewSectionReader(r, start, r.Size()-start)
	begins := map[string]int64{}
	for name, field := range fields {
		if name == metadataKey {
			if json.Unmarshal(field, &f.Metadata) != nil {
				return errors.New("the metadata are not a map of strings")
			}
			continue
		}
		var record safetensorsRecord
		if json.Unmarshal(field, &record) != nil || record.Type == "" || record.Shape == nil || len(record.Offsets) != 2 {
			return fmt.Errorf("tensor %q needs a dtype, a shape and two data_offsets", name)
		}
		begins[name] = record.Offsets[0]
		f.Entries = append(f.Entries, record.entry(name, data))
	}
	slices.SortFunc(f.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(begins[a.Name], begins[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return nil
}

func readSafetensorsHeader(r *io.SectionReader) ([]byte, error) {
	start, err := readAt(r, 0, 9)
	if err != nil || start[8] != '{' {
		return nil, errors.New("this is not a safetensors file")
	}
	length := binary.LittleEndian.Uint64(start)
	if length > maxSafetensorsHeader {
		return nil, fmt.Errorf("the header claims %d bytes; the limit is %d", length, maxSafetensorsHeader)
	}
	return readAt(r, 8, int(length))
}

func (s safetensorsRecord) entry(name string, data *io.SectionReader) Entry {
	read := func(size int) ([]byte, error) {
		begin, end := s.Offsets[0], s.Offsets[1]
		if begin < 0 || end < begin || end-begin != int64(size) {
			return nil, fmt.Errorf("%s of shape %v takes %d bytes, but its offsets are %d to %d", s.Type, s.Shape, size, begin, end)
		}
		return readAt(data, begin, size)
	}
	return Entry{Name: name, Type: safetensorsTypes[s.Type], Stored: s.Type, Shape: s.Shape, read: read}
}

func checkSafetensors(tensors []Tensor) error {
	if slices.ContainsFunc(tensors, func(t Tensor) bool { return t.Name == metadataKey }) {
		return fmt.Errorf("a tensor cannot be named %s", metadataKey)
	}
	return nil
}

func writeSafetensors(w io.Writer, tensors []Tensor, metadata map[string]string) error {
	// With the widest first, each tensor is aligned for readers that map the file.
	slices.SortStableFunc(tensors, func(a, b Tensor) int { return b.Type.Bits() - a.Type.Bits() })
	fields := map[string]any{}
	if len(metadata) > 0 {
		fields[metadataKey] = metadata
	}
	var offset int64
	for _, t := range tensors {
		evenRows := len(t.Shape) > 0 && t.Shape[len(t.Shape)-1]%2 == 0
		if t.Type.Bits() == 4 && (t.Type != elem.F4E2M1 || !evenRows) {
			t = t.asBytes()
		}
		end := offset + int64(len(t.Data))
		fields[t.Name] = safetensorsRecord{spelling(safetensorsTypes, t.Type), append([]int{}, t.Shape...), []int64{offset, end}}
		offset = end
	}
	header, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, t := range tensors {
		if _, err := w.Write(t.Data); err != nil {
			return err
		}
	}
	return nil
}

// spelling is a format's name for a type, or "".
func spelling(names map[string]elem.Type, t elem.Type) string {
	for name, named := range names {
		if named == t {
			return name
		}
	}
	return ""
}

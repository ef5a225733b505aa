package tensorfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"tilec/ir/elem"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNPYHeader = 1 << 20
)

var (
	// numPyTypes is keyed without the mark of byte order.
	numPyTypes = map[string]elem.Type{
		"f4": elem.F32, "f2": elem.F16, "i8": elem.I64, "i4": elem.I32, "i1": elem.I8, "u1": elem.U8, "b1": elem.Bool,
		"i2": elem.I16, "u2": elem.U16, "u4": elem.U32,
	}
	// numPyOthers names the commoner types that tilec lacks.
	numPyOthers = map[string]string{
		"f8": "float64", "u8": "uint64",
		"c8": "complex64", "c16": "complex128", "O": "Python objects",
		"V1": "raw bytes (.safetensors keeps 8-bit floats)", "V2": "raw bytes (.safetensors keeps bfloat16)",
	}

	// The header is a Python dictionary of three keys. A descr that is a list describes records.
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

func openNPY(f *File, r *io.SectionReader) error {
	entry, start, err := readNPYHeader(r)
	if err != nil {
		return err
	}
	entry.Name = strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	entry.read = func(size int) ([]byte, error) { return readAt(r, start, size) }
	f.Entries = []Entry{entry}
	return nil
}

// readNPYHeader also returns the offset of the data.
func readNPYHeader(r io.Reader) (Entry, int64, error) {
	var start [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil || string(start[:len(npyMagic)]) != npyMagic {
		return Entry{}, 0, errors.New("this is not a .npy file")
	}
	var length [4]byte
	lengthBytes := len(length)
	switch version := start[len(npyMagic)]; {
	case version == 1:
		lengthBytes = 2
	case version < 1 || version > 3:
		return Entry{}, 0, fmt.Errorf("the .npy version is %d; tilec reads 1 to 3", version)
	}
	errShort := errors.New("the file is cut short in its header")
	if _, err := io.ReadFull(r, length[:lengthBytes]); err != nil {
		return Entry{}, 0, errShort
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxNPYHeader {
		return Entry{}, 0, fmt.Errorf("the header claims %d bytes; the limit is %d", size, maxNPYHeader)
	}
	header := make([]byte, size)
	if _, err := io.ReadFull(r, header); err != nil {
		return Entry{}, 0, errShort
	}
	entry, err := parseNPYHeader(string(header))
	return entry, int64(len(start) + lengthBytes + len(header)), err
}

func parseNPYHeader(header string) (Entry, error) {
	descr := npyDescr.FindStringSubmatch(header)
	order := npyOrder.FindStringSubmatch(header)
	shape := npyShape.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return Entry{}, errors.New("the header needs a descr, a fortran_order and a shape")
	}
	entry := Entry{
		Type: numPyTypes[descr[2]], Stored: descr[1] + descr[2], Shape: []int{},
		columnMajor: order[1] == "True", bigEndian: descr[1] == ">",
	}
	if name, ok := numPyOthers[descr[2]]; ok {
		entry.Stored = name
	} else if descr[2] == "" {
		entry.Stored = "records"
	}
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		extent, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 marked long integers
		if err != nil || extent < 0 {
			return Entry{}, fmt.Errorf("the shape has an extent of %.40q", field)
		}
		entry.Shape = append(entry.Shape, extent)
	}
	return entry, nil
}

func checkNPY(tensors []Tensor) error {
	if len(tensors) != 1 {
		return fmt.Errorf("a .npy file holds one tensor, not %d; use .npz or .safetensors", len(tensors))
	}
	return checkNumPyTypes(tensors)
}

func checkNumPyTypes(tensors []Tensor) error {
	for _, t := range tensors {
		if t.Type.Bits() != 4 && spelling(numPyTypes, t.Type) == "" {
			return fmt.Errorf("NumPy has no type for %s, which is %v; use .safetensors", t.Name, t.Type)
		}
	}
	return nil
}

func writeNPY(w io.Writer, tensors []Tensor, _ map[string]string) error {
	t := tensors[0]
	if t.Type.Bits() == 4 {
		t = t.asBytes()
	}
	byteOrder := "<"
	if t.Type.Bits() == 8 {
		byteOrder = "|"
	}
	shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", ", ")
	if len(t.Shape) == 1 {
		shape += ","
	}
	header := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", byteOrder, spelling(numPyTypes, t.Type), shape)
	const before, alignment = len(npyMagic) + 4, 64
	header += strings.Repeat(" ", -(before+len(header)+1)&(alignment-1)) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))
	if _, err := w.Write(append(start, header...)); err != nil {
		return err
	}
	_, err := w.Write(t.Data)
	return err
}

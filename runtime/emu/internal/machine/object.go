package machine

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/memory"
)

const largestImage = 1 << 25

// Object is a code object, laid out as a loader would.
type Object struct {
	arch        *Arch
	image       *memory.Block // kernels read their constants from it
	descriptors map[string]uint64
	lines       []listing.Line
}

// descriptor is the 64 bytes at a kernel's ".kd" symbol.
type descriptor struct {
	LDSBytes, ScratchBytes, ArgumentBytes uint32
	_                                     uint32
	Entry                                 int64
	_                                     [20]byte
	Rsrc3, Rsrc1, Rsrc2                   uint32
	Properties, Preload                   uint16
	_                                     uint32
}

// Load reads a code object and has it disassembled.
func Load(arch *Arch, object []byte, disassemble func([]byte) (string, error)) (*Object, error) {
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return nil, fmt.Errorf("not a code object: %w", err)
	}
	if file.Machine != elf.EM_AMDGPU || file.Class != elf.ELFCLASS64 || file.Type != elf.ET_DYN {
		return nil, errors.New("not a linked AMDGPU code object")
	}
	if err := arch.accept(object[48]); err != nil {
		return nil, err
	}
	o := &Object{arch: arch, descriptors: map[string]uint64{}}
	if o.image, err = layOut(file); err != nil {
		return nil, fmt.Errorf("cannot load the code object: %w", err)
	}
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, fmt.Errorf("cannot read the code object's symbols: %w", err)
	}
	for _, symbol := range symbols {
		if name, ok := strings.CutSuffix(symbol.Name, ".kd"); ok {
			o.descriptors[name] = symbol.Value
		}
	}
	text, err := disassemble(object)
	if err != nil {
		return nil, err
	}
	o.lines = listing.Read(text)
	return o, nil
}

func (a *Arch) accept(machine byte) error {
	if machine == a.machine {
		return nil
	}
	name := fmt.Sprintf("another architecture (%#x)", machine)
	if i := slices.IndexFunc(Archs, func(other *Arch) bool { return other.machine == machine }); i >= 0 {
		name = Archs[i].Name
	}
	return fmt.Errorf("the code object is for %s, and this device runs %s", name, a.Name)
}

func layOut(file *elf.File) (*memory.Block, error) {
	if s := file.SectionByType(elf.SHT_RELA); s != nil && s.Flags&elf.SHF_ALLOC != 0 && s.Size > 0 {
		return nil, errors.New("it needs dynamic relocations, which the emulator does not apply")
	}
	var image []byte
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if segment.Vaddr > largestImage || segment.Memsz > largestImage-segment.Vaddr || segment.Filesz > segment.Memsz {
			return nil, fmt.Errorf("a segment reaches past %d bytes or its own end", largestImage)
		}
		if more := int(segment.Vaddr+segment.Memsz) - len(image); more > 0 {
			image = append(image, make([]byte, more)...)
		}
		if _, err := io.ReadFull(segment.Open(), image[segment.Vaddr:][:segment.Filesz]); err != nil {
			return nil, err
		}
	}
	return memory.Defined(image), nil
}

// Kernels lists the entry points.
func (o *Object) Kernels() []string {
	var names []string
	for name := range o.descriptors {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// Kernel is a decoded entry point.
type Kernel struct {
	*Object
	descriptor
	name     string
	threads  int
	lanes    int // in a wave
	ldsBytes int
	entry    int
	code     []*instruction // by line; nil where the kernel cannot go
	vectors  [2]int         // how many ordinary and accumulation registers it names
	idle     sync.Pool      // of *group

	hazards          func() []Finding // searches once, for the first checked launch
	hasNarrowAtomics bool
}

const (
	mostThreads      = 1024
	mostScratchBytes = 1 << 18
)

// Kernel decodes an entry point for workgroups of some threads, with extra bytes of LDS.
func (o *Object) Kernel(name string, threads, sharedBytes int) (*Kernel, error) {
	at, ok := o.descriptors[name]
	if !ok {
		return nil, fmt.Errorf("the code object has no kernel %q, only %q", name, o.Kernels())
	}
	k := &Kernel{Object: o, name: name, threads: threads, lanes: 64}
	if _, err := binary.Decode(o.image.Data[min(at, uint64(len(o.image.Data))):], binary.LittleEndian, &k.descriptor); err != nil {
		return nil, fmt.Errorf("%s: cannot read its descriptor: %w", name, err)
	}
	if k.Properties>>10&1 == 1 {
		k.lanes = 32
	}
	k.ldsBytes = int(k.LDSBytes) + sharedBytes
	if err := k.fits(sharedBytes); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if k.entry, ok = listing.Find(o.lines, at+uint64(k.Entry)); !ok {
		return nil, fmt.Errorf("%s: the disassembly has no instruction at its entry, %#x", name, at+uint64(k.Entry))
	}
	if err := k.decodeReachable(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	k.hazards = sync.OnceValue(k.findHazards)
	return k, nil
}

func (k *Kernel) waves() int { return (k.threads + k.lanes - 1) / k.lanes }

// registers is how many a lane is given on gfx9, of both kinds.
func (k *Kernel) registers() int { return int(k.Rsrc1&63+1) * 8 }

// fits refuses what a card would not launch.
func (k *Kernel) fits(sharedBytes int) error {
	registers, perSIMD := k.registers(), (k.waves()+3)/4
	switch {
	case k.threads < 1 || k.threads > mostThreads:
		return fmt.Errorf("a workgroup has 1 to %d threads, not %d", mostThreads, k.threads)
	case sharedBytes < 0 || k.ldsBytes < 0 || k.ldsBytes > k.arch.ldsBytes:
		return fmt.Errorf("it needs %d + %d bytes of LDS; %s has %d", k.LDSBytes, sharedBytes, k.arch.Name, k.arch.ldsBytes)
	case k.ScratchBytes > mostScratchBytes:
		return fmt.Errorf("it needs %d bytes of scratch for each lane; the limit is %d", k.ScratchBytes, mostScratchBytes)
	case k.arch.generation == 9 && registers*perSIMD > 512:
		return fmt.Errorf("%d waves of %d registers do not fit a SIMD's 512", perSIMD, registers)
	case k.Rsrc1>>12&15 != 0 || k.Rsrc1>>26&1 != 0:
		return errors.New("it asks for saturating f16 or for rounding other than to nearest even, which the emulator lacks")
	}
	return nil
}

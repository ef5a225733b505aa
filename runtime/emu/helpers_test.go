package emu

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
	"tilec/lower/toolchain"
	"tilec/runtime"
)

// rig is a device with the tools to build for it.
type rig struct {
	testing.TB
	runtime.Device
	target string
	llvm   *toolchain.LLVM
}

var toolchains sync.Map

func newRig(t testing.TB, target string, options Options) *rig {
	t.Helper()
	found, ok := toolchains.Load(target)
	if !ok {
		found = testenv.LLVM(t)
		toolchains.Store(target, found)
	}
	r := &rig{TB: t, target: target, llvm: found.(*toolchain.LLVM)}
	if target == "gfx950" && r.llvm.Version < 20 {
		t.Skip("gfx950 needs LLVM 20")
	}
	options.Disassemble = func(object []byte) (string, error) {
		return string(command(t, object, r.tool("llvm-objdump"), "-d", "-l", "-")), nil
	}
	var err error
	r.Device, err = Open(target, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func onEachTarget(t *testing.T, test func(t *testing.T, target string)) {
	for _, target := range Targets() {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			test(t, target)
		})
	}
}

func (r *rig) lanes() int {
	if strings.HasPrefix(r.target, "gfx9") {
		return 64
	}
	return 32
}

func command(t testing.TB, input []byte, program string, args ...string) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s: %s", program, &complaints)
	return output
}

func (r *rig) tool(name string) string {
	path, err := r.llvm.Program(name)
	require.NoError(r, err)
	return path
}

func clang(t testing.TB) string {
	for version := 30; version >= 19; version-- {
		if path, err := exec.LookPath(fmt.Sprint("clang-", version)); err == nil {
			return path
		}
	}
	t.Skip("this test needs clang 19 or later")
	return ""
}

func (r *rig) link(relocatable []byte) []byte {
	r.Helper()
	path := filepath.Join(r.TempDir(), "kernel.o")
	require.NoError(r, os.WriteFile(path, relocatable, 0o600))
	return command(r, nil, r.tool("ld.lld"), "-shared", path, "-o", "-")
}

func (r *rig) load(object []byte) runtime.Module {
	r.Helper()
	module, err := r.Load(object)
	require.NoError(r, err)
	return module
}

// compileIR takes LLVM IR through the LLVM under test.
func (r *rig) compileIR(text []byte) runtime.Module {
	r.Helper()
	flags := []string{"-O3", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=" + r.target}
	return r.load(r.link(command(r, command(r, text, r.tool("opt"), flags...), r.llvm.LLC, append(flags, "-filetype=obj")...)))
}

var exactC = []string{"-w", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno"}

// compileC uses clang as a front end only, so that any version of it serves.
func (r *rig) compileC(file string) runtime.Module {
	r.Helper()
	text := command(r, nil, clang(r), slices.Concat(exactC, []string{
		"--target=amdgcn-amd-amdhsa", "-mcpu=" + r.target, "-nogpulib", "-O3", "-Xclang", "-disable-llvm-passes",
		"-Xclang", "-disable-lifetime-markers", "-S", "-emit-llvm", "-o", "-", filepath.Join("testdata", file),
	})...)
	newer := strings.NewReplacer(" captures(none)", "", " nocreateundeforpoison", "", "inbounds nuw", "inbounds")
	return r.compileIR([]byte(newer.Replace(string(text))))
}

func (r *rig) assemble(bodies ...string) runtime.Module { return r.load(r.object(bodies...)) }

// object builds kernels named k0, k1 and so on. Each starts with its three pointers in
// s[4:9], its workgroup in s2 (before gfx11), its thread in v0 and four times that in v1.
func (r *rig) object(bodies ...string) []byte {
	r.Helper()
	var text strings.Builder
	registers := ".amdhsa_wavefront_size32 1\n.amdhsa_next_free_vgpr 128"
	if r.lanes() == 64 {
		registers = ".amdhsa_accum_offset 128\n.amdhsa_next_free_vgpr 256"
	}
	for i, body := range bodies {
		fmt.Fprintf(&text, `.text
.globl k%[1]d
.protected k%[1]d
.p2align 8
.type k%[1]d,@function
k%[1]d:
s_load_dwordx4 s[4:7], s[0:1], 0
s_load_dwordx2 s[8:9], s[0:1], 16
v_lshlrev_b32 v1, 2, v0
%[4]s
%[2]s
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k%[1]d
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_group_segment_fixed_size 8192
.amdhsa_float_denorm_mode_32 3
.amdhsa_next_free_sgpr 32
%[3]s
.end_amdhsa_kernel
`, i, strings.ReplaceAll(body, ";", "\n"), registers, r.waitForAll())
	}
	return r.link(command(r, []byte(text.String()), r.tool("llvm-mc"), "-triple=amdgcn-amd-amdhsa", "-mcpu="+r.target, "-filetype=obj", "-g"))
}

func (r *rig) waitForAll() string {
	if strings.HasPrefix(r.target, "gfx12") {
		return "s_wait_loadcnt_dscnt 0\ns_wait_kmcnt 0"
	}
	return "s_waitcnt vmcnt(0) lgkmcnt(0)"
}

func encode(values ...any) (data []byte) {
	for _, value := range values {
		var err error
		if data, err = binary.Append(data, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
	return data
}

func (r *rig) alloc(bytes int) runtime.Pointer {
	r.Helper()
	p, err := r.Alloc(int64(bytes))
	require.NoError(r, err)
	return p
}

func (r *rig) upload(values any) runtime.Pointer {
	r.Helper()
	data := encode(values)
	p := r.alloc(len(data))
	require.NoError(r, r.Write(p, data))
	return p
}

func download[T any](r *rig, from runtime.Pointer, count int) []T {
	r.Helper()
	values := make([]T, count)
	data := make([]byte, binary.Size(values))
	require.NoError(r, r.Read(data, from))
	_, err := binary.Decode(data, binary.LittleEndian, values)
	require.NoError(r, err)
	return values
}

func (r *rig) launch(module runtime.Module, symbol string, workgroups, threads int, params ...any) error {
	f, err := module.Function(runtime.Entry{Symbol: symbol, Threads: threads})
	if err != nil {
		return err
	}
	return f.Launch(r.Context(), r.DefaultStream(), workgroups, encode(params...))
}

func sequence[T any](count int, value func(i int) T) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// byteFloat is the value of an 8-bit float, were all its encodings finite.
func byteFloat(bits uint8, mantissaBits, bias int) float64 {
	exponent, mantissa := int(bits&0x7f)>>mantissaBits, int(bits)&(1<<mantissaBits-1)
	if exponent > 0 {
		mantissa += 1 << mantissaBits
	}
	return math.Copysign(math.Ldexp(float64(mantissa), max(exponent, 1)-bias-mantissaBits), float64(int8(bits)))
}

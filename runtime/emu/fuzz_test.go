package emu

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tryToRun lets a kernel be refused or fault, but not break the emulator.
func tryToRun(t *testing.T, target string, object []byte, text string) {
	device, err := Open(target, Options{Budget: 1000, Check: true, Disassemble: func([]byte) (string, error) { return text, nil }})
	require.NoError(t, err)
	defer func() { require.NoError(t, device.Close()) }()
	r := &rig{TB: t, Device: device}
	module, err := r.Load(object)
	if err == nil {
		err = r.launch(module, "k0", 1, 64, r.upload(make([]byte, 1024)), r.alloc(1024), r.alloc(1024))
	}
	if err != nil {
		require.NotContains(t, err.Error(), "internal error")
	}
}

func (r *rig) objectAndText(body string) ([]byte, string) {
	object := r.object(body)
	return object, string(command(r, object, r.tool("llvm-objdump"), "-d", "-"))
}

func FuzzCodeObject(f *testing.F) {
	object, text := newRig(f, "gfx942", Options{}).objectAndText(loadInput + "ds_write_b32 v1, v2;s_barrier;" + takeTicket)
	f.Add(object)
	file, err := elf.NewFile(bytes.NewReader(object))
	require.NoError(f, err)
	// Each byte of the descriptor in turn.
	for at := range uint64(64) {
		changed := slices.Clone(object)
		changed[file.Section(".rodata").Offset+at] = 0xff
		f.Add(changed)
	}
	f.Fuzz(func(t *testing.T, object []byte) { tryToRun(t, "gfx942", object, text) })
}

// FuzzInstruction replaces one line of the disassembly.
func FuzzInstruction(f *testing.F) {
	object, text := newRig(f, "gfx942", Options{}).objectAndText("s_nop 7" + storeV3)
	for _, line := range []string{
		"v_add_f32_dpp v3, -v2, |v0| row_shr:1 row_mask:0xf", "v_pk_fma_f32 v[2:3], v[0:1], s[4:5], 1.0 op_sel:[0,1,0]",
		"v_mfma_f32_16x16x16_f16 a[0:3], v[2:3], v[2:3], 0", "buffer_load_dwordx4 v[4:7], v1, s[4:7], 0 offen offset:16",
		"ds_read2_b64 v[4:7], v1 offset1:3", "global_atomic_add v3, v1, v0, s[4:5] sc0", "s_load_dwordx4 s[12:15], s[4:5], 0x10",
		"v_mov_b32_sdwa v3, sext(v2) dst_sel:BYTE_1 src0_sel:WORD_1", "s_and_saveexec_b64 s[10:11], vcc", "s_movreld_b32 s3, s4",
		"s_movrels_b32 v255, s12", "ds_add_f32 v4, v12", "v_mov_b32 v3, v2 dst_sel:",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		tryToRun(t, "gfx942", object, strings.Replace(text, "s_nop 7", line, 1))
	})
}

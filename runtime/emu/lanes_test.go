package emu

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// awkwardWords mixes random bits with ordinary floats and the edges of every type.
func awkwardWords(count int) []uint32 {
	edges := []uint32{
		0, 1, 2, 31, 32, 0x7f, 0x80, 0xff, 0x7fff, 0x8000, 0xffff, 0x7fffffff, 0x80000000, 0x80000001, 0xffffffff,
		0x3f800000, 0xbf000000, 0x3fc00000, 0x40200000, 0x7f800000, 0xff800000, 0x7f7fffff, 0x00800000, 0x007fffff,
		0x477ff000, 0x33000000, 0x3c007c00, 0x7bff0400, 0x80010001,
	}
	random := rand.New(rand.NewPCG(1, 2))
	return sequence(count, func(int) uint32 {
		switch random.IntN(5) {
		case 0:
			return edges[random.IntN(len(edges))]
		case 1, 2:
			return math.Float32bits(float32(random.NormFloat64() * 20))
		}
		return random.Uint32()
	})
}

func TestCompiledCAgreesWithTheHost(t *testing.T) {
	const threads, uniform = 2048, 256
	words := awkwardWords(6 * threads)
	program := filepath.Join(t.TempDir(), "lanes")
	command(t, nil, clang(t), append([]string{"-O1", "-fexcess-precision=16", "testdata/lanes.c", "-o", program, "-lm"}, exactC...)...)
	want := map[string][]uint64{}
	for line := range strings.Lines(string(command(t, encode(words), program))) {
		fields := strings.Fields(line)
		for _, field := range fields[1:] {
			value, err := strconv.ParseUint(field, 16, 64)
			require.NoError(t, err)
			want[fields[0]] = append(want[fields[0]], value)
		}
	}
	require.Greater(t, len(want), 40)

	onEachTarget(t, func(t *testing.T, target string) {
		r := newRig(t, target, Options{Check: true})
		module, in := r.compileC("lanes.c"), r.upload(words)
		compare := func(symbol string, workgroups, threads int, want []uint64) {
			out := r.alloc(8 * len(want))
			if !assert.NoError(t, r.launch(module, symbol, workgroups, threads, in, out)) {
				return
			}
			for i, got := range download[uint64](r, out, len(want)) {
				if got != want[i] {
					t.Errorf("%s of %08x is %#x, and %#x on the host", symbol, words[6*i:6*i+6], got, want[i])
					return
				}
			}
		}
		for name, values := range want {
			compare(name, threads/128, 128, values)
			compare(name+"_uniform", uniform, 1, values[:uniform])
		}
	})
}

func TestCompiledWorkgroupsCooperate(t *testing.T) {
	const groups = 4
	words := awkwardWords(512 * groups)
	half := func(tile, row, column int) uint32 {
		return words[512*tile+16*row+column/2] >> (column % 2 * 16) & 0xffff
	}
	sums, bins, handed, total := make([]uint32, groups), make([]uint32, 18), make([]uint32, 128), float32(0)
	for i, x := range words[:128*groups] {
		sums[i/128] += x
		handed[i%128] += 3 * x
		bins[x&15]++
		total += float32(x & 15)
		bins[16], bins[17] = math.Float32bits(total), max(bins[17], x)
	}
	want := map[string][]uint32{"sum": sums, "histogram": bins, "handover": handed, "transpose": sequence(len(words), func(i int) uint32 {
		return half(i/512, i%16*2, i%512/16) | half(i/512, i%16*2+1, i%512/16)<<16
	})}
	onEachTarget(t, func(t *testing.T, target string) {
		r := newRig(t, target, Options{Check: true, Seed: 1})
		module := r.compileC("groups.c")
		for name, values := range want {
			out := r.upload(make([]uint32, len(words)))
			if assert.NoError(t, r.launch(module, name, groups, 128, r.upload(words), out)) {
				assert.Equal(t, values, download[uint32](r, out, len(values)), name)
			}
		}
	})
}

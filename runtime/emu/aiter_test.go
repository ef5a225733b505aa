package emu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/prediction"
	"tilec/runtime"
	"tilec/runtime/emu/internal/machine"
)

// handWritten is a run of one of AMD's assembly GEMMs, which are known to work on hardware.
type handWritten struct {
	*rig
	*rand.Rand
	file         string
	tileM, tileN int
	m, n, k      int
	predicted    func(prediction.Launch) // if it is set, the run is only timed
}

func aiter(t *testing.T) string {
	root := os.Getenv("TILEC_AITER")
	if root == "" {
		t.Skip("this test needs TILEC_AITER to name a checkout of ROCm/aiter")
	}
	return root
}

// AMD's traces of its own loops over such tiles reach 96 to 99%, and it ships these as its fastest.
func TestAMDsLargestTilesArePredictedToBeBusy(t *testing.T) {
	root := aiter(t)
	for file, test := range map[string]func(*handWritten){
		"bf16gemm/bf16gemm_bf16_tn_256x256.co":                   (*handWritten).bf16,
		"bf16gemm/bf16gemm_bf16_tn_256x256_bpreshuffle.co":       (*handWritten).bf16,
		"f4gemm/f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256.co":   (*handWritten).fp4,
		"f4gemm/f4gemm_bf16_per1x32Fp4_noBpreShuffle_256x256.co": (*handWritten).fp4,
	} {
		var loop *prediction.Loop
		test(&handWritten{
			rig: newRig(t, "gfx950", Options{}), Rand: rand.New(rand.NewPCG(5, 6)), file: filepath.Join(root, "hsa", "gfx950", file),
			m: 512, n: 512, k: 8192, predicted: func(p prediction.Launch) { loop = p.Loop },
		})
		require.NotNil(t, loop, file)
		t.Logf("%.1f%% in %s", 100*loop.Busy, file)
		if !strings.Contains(file, "noBpreShuffle") { // which also has its weights to pass through LDS, and gets 92%
			assert.GreaterOrEqual(t, loop.Busy, 0.95, "%s loses %v", file, loop.Losses)
		}
	}
}

// TestAMDsHandWrittenGEMMs reads them from a checkout of ROCm/aiter.
func TestAMDsHandWrittenGEMMs(t *testing.T) {
	root := aiter(t)
	for folder, test := range map[string]func(*handWritten){
		"gfx942/i8gemm": (*handWritten).int8, "gfx942/fp8gemm_blockscale": (*handWritten).fp8, "gfx942/bf16gemm": (*handWritten).bf16,
		"gfx950/i8gemm": (*handWritten).int8, "gfx950/fp8gemm_blockscale": (*handWritten).fp8, "gfx950/bf16gemm": (*handWritten).bf16,
		"gfx950/f4gemm": (*handWritten).fp4,
	} {
		files, err := filepath.Glob(filepath.Join(root, "hsa", folder, "*.co"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			if strings.Contains(file, "_clean") {
				continue // these hand over between workgroups through scalar stores and atomics
			}
			target, name := path.Dir(folder), filepath.Base(file)
			t.Run(target+"/"+name, func(t *testing.T) {
				t.Parallel()
				h := &handWritten{rig: newRig(t, target, Options{Check: true}), Rand: rand.New(rand.NewPCG(5, 6)), file: file}
				_, err := fmt.Sscanf(regexp.MustCompile(`_\d+x\d+`).FindString(name), "_%dx%d", &h.tileM, &h.tileN)
				require.NoError(t, err)
				h.m, h.n, h.k = h.tileM+5, 2*h.tileN, 1024
				if strings.Contains(name, "noBpreShuffle") {
					h.m = 2 * h.tileM // its stores have no range check
				}
				test(h)
			})
		}
	}
}

// weights uploads W, in tiles of 16 rows by 16 bytes if the kernel wants that.
func weights[T any](h *handWritten, w []T, perRow int) runtime.Pointer {
	if name := strings.ToLower(filepath.Base(h.file)); !strings.Contains(name, "shuffle") || strings.Contains(name, "nobpre") {
		return h.upload(w)
	}
	shuffled, columns := make([]T, len(w)), len(w)/h.n
	for i, x := range w {
		n, k := i/columns, i%columns
		shuffled[(n/16*(columns/perRow)+k/perRow)*16*perRow+n%16*perRow+k%perRow] = x
	}
	return h.upload(shuffled)
}

// run passes C and then the other arguments, 16 bytes apart, and returns C unless the kernel is known to race.
func (h *handWritten) run(arguments ...any) []float64 {
	object, err := os.ReadFile(h.file)
	require.NoError(h, err)
	loaded, err := h.Load(object)
	require.NoError(h, err)
	f, err := loaded.Function(runtime.Entry{Symbol: loaded.(*module).object.Kernels()[0], Threads: 256})
	require.NoError(h, err)
	c := h.alloc(2 * h.m * h.n)
	params := make([]byte, max(256, 16*(1+len(arguments))))
	for i, argument := range append([]any{c}, arguments...) {
		if n, ok := argument.(int); ok {
			argument = uint32(n)
		}
		copy(params[16*i:], encode(argument))
	}
	if h.predicted != nil {
		require.NoError(h, f.(*function).launch(prediction.Ask(h.Context(), h.predicted), h.DefaultStream(), [3]int{2, 2, 1}, params))
		return nil
	}
	err = f.(*function).launch(h.Context(), h.DefaultStream(), [3]int{2, 2, 1}, params)
	if strings.HasSuffix(h.file, "I8_BpreShuffle_112x256.co") {
		// Its epilogue overwrites rows in LDS that other waves read, with no barrier between: only timing keeps it right.
		h.expectFinding(err, machine.LDSRace, "ds_", h.file)
		return nil
	}
	if strings.HasSuffix(h.file, "Fp4_noBpreShuffle_256x256.co") {
		// It overwrites the data of a 16-byte store with an SGPR offset at once, as the manual allows but the card does not.
		h.expectFinding(err, machine.Hazard, "v_cvt_pk_bf16_f32", h.file)
	} else {
		require.NoError(h, err)
	}
	bits := download[uint16](h.rig, c, h.m*h.n)
	return sequence(len(bits), func(i int) float64 { return fromBF16(bits[i]) })
}

func fromBF16(bits uint16) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }

func (h *handWritten) scales(count int) []float32 {
	return sequence(count, func(int) float32 { return 0.5 + h.Float32() })
}

// expect allows a part of each result, and a little for the f32 sums of terms that cancel.
func (h *handWritten) expect(got []float64, relative, absolute float64, want func(m, n int) float64) {
	for i, x := range got {
		if y := want(i/h.n, i%h.n); !(math.Abs(x-y) <= relative*math.Abs(y)+absolute) {
			h.Fatalf("C[%d, %d] is %v, not %v", i/h.n, i%h.n, x, y)
		}
	}
}

func (h *handWritten) int8() {
	element := func(int) int8 { return int8(h.Uint32()) }
	a, w, scaleA, scaleW, bias := sequence(h.m*h.k, element), sequence(h.n*h.k, element), h.scales(h.m), h.scales(h.n), h.scales(h.n)
	got := h.run(h.upload(a), weights(h, w, 16), h.upload(scaleA), h.upload(scaleW), h.upload(bias), h.m, h.n, h.k, h.k, h.k, 2*h.n, 1)
	h.expect(got, 0, 0, func(m, n int) float64 {
		sum := 0
		for k := range h.k {
			sum += int(a[m*h.k+k]) * int(w[n*h.k+k])
		}
		result := math.FMA(float64(float32(sum)*scaleW[n]), float64(scaleA[m]), float64(bias[n]))
		return fromBF16(uint16(math.Float32bits(float32(result)) >> 16))
	})
}

func (h *handWritten) fp8() {
	element := func(int) uint8 { return uint8(1+h.IntN(0x50)) | uint8(h.IntN(2)<<7) }
	values := sequence(256, func(bits int) float64 { return byteFloat(uint8(bits), 3, when(h.target == "gfx942", 8, 7)) })
	blocks := h.k / 128
	a, w, scaleA, scaleW := sequence(h.m*h.k, element), sequence(h.n*h.k, element), h.scales(blocks*h.m), h.scales(h.n/128*blocks)
	got := h.run(h.upload(a), weights(h, w, 16), h.upload(scaleA), h.upload(scaleW), h.upload(make([]float32, h.n)),
		h.m, h.n, h.k, h.k, h.k, 2*h.n, 1, h.m, h.n/128, blocks)
	h.expect(got, 1.0/128, 1e-4, func(m, n int) (sum float64) {
		for k := range h.k {
			sum += values[a[m*h.k+k]] * values[w[n*h.k+k]] * float64(scaleA[k/128*h.m+m]) * float64(scaleW[n/128*blocks+k/128])
		}
		return sum
	})
}

func (h *handWritten) bf16() {
	element := func(int) uint16 { return uint16(math.Float32bits(float32(h.NormFloat64())) >> 16) }
	a, w, null := sequence(h.m*h.k, element), sequence(h.n*h.k, element), runtime.Pointer(0)
	got := h.run(null, h.upload(a), weights(h, w, 8), float32(1), float32(0), 2*h.n, 0, 2*h.n, 0, 2*h.k, 0, 2*h.k, 0,
		h.m, h.n, h.k, 1, 1, null, 0, null)
	h.expect(got, 1.0/256, 1e-4, func(m, n int) (sum float64) {
		for k := range h.k {
			sum += fromBF16(a[m*h.k+k]) * fromBF16(w[n*h.k+k])
		}
		return sum
	})
}

// blockScales returns a power of two for each 32 of K in some rows, and uploads them in tiles of 32 rows by 8.
func (h *handWritten) blockScales(rows int) ([]float64, runtime.Pointer) {
	blocks := h.k / 32
	tiled := sequence((rows+255)/256*256*blocks, func(int) uint8 { return uint8(125 + h.IntN(5)) })
	return sequence(rows*blocks, func(i int) float64 {
		row, block := i/blocks, i%blocks
		return math.Ldexp(1, int(tiled[row/32*32*blocks+block/8*256+block%4*64+row%16*4+block/4%2*2+row/16%2])-127)
	}), h.upload(tiled)
}

func (h *handWritten) fp4() {
	pair := func(int) uint8 { return uint8(h.Uint32()) }
	values := []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	a, w := sequence(h.m*h.k/2, pair), sequence(h.n*h.k/2, pair)
	scaleA, tiledA := h.blockScales(h.m)
	scaleW, tiledW := h.blockScales(h.n)
	got := h.run(runtime.Pointer(0), h.upload(a), weights(h, w, 16), float32(1), float32(0), h.n, 0, h.n, 0, h.k, 0, h.k, 0,
		h.m, h.n, h.k, tiledA, tiledW, h.k/32, 0, h.k/32, 0, 0)
	h.expect(got, 1.0/256, 0, func(m, n int) (sum float64) {
		for k := range h.k / 2 {
			x, y := a[m*h.k/2+k], w[n*h.k/2+k]
			sum += (values[x&15]*values[y&15] + values[x>>4]*values[y>>4]) * scaleA[m*h.k/32+k/16] * scaleW[n*h.k/32+k/16]
		}
		return sum
	})
}

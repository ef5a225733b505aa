package bench

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

const tunedList = `cu_num,M,N,K,bias,dtype,outdtype,us
80,4,8,16,False,torch.bfloat16,torch.float32,1.5
304,4,8,16,False,torch.bfloat16,torch.float32,1.0
304,4,8,16,False,torch.float8_e4m3fnuz,torch.bfloat16,0.5
`

func TestAListOfSizesIsASuite(t *testing.T) {
	for _, c := range []struct{ file, args, want string }{
		{"M,N,K\n1,24,32\n5,8,64\n", "gemm", "1x24x32 5x8x64"},
		{"\uFEFFk; m; n\r\n32.0; 1; 24\r\n", "", "32x1x24"},
		{"M,N,K\n2,8,128\n", "gemm_bquant --set GK=64 --layout b=col", "2x8x128"},
		{"M\n3\n7\n", "softmax --size N=10", "3 7"},
		{tunedList, "gemm", "4x8x16_bf16_f32 4x8x16_f8e4m3fnuz_bf16"},
		{tunedList, "gemm --set TC=f16", "4x8x16_bf16_f16 4x8x16_f8e4m3fnuz_f16"},
	} {
		output, err := bench(t, append(strings.Fields(c.args), "--suite", save(t, "sizes.csv", c.file), "--json")...)
		require.NoError(t, err, c)
		var ids []string
		for _, r := range decode(t, output) {
			assert.True(t, r.Checked, r.ID)
			ids = append(ids, r.ID)
		}
		assert.Equal(t, c.want, strings.Join(ids, " "))
	}
}

func TestARowFixesSizesAndTypes(t *testing.T) {
	c, err := parse("--device", "interp", "--suite", save(t, "sizes.csv", tunedList))
	require.NoError(t, err)
	device, err := tilec.Open("interp")
	require.NoError(t, err)
	problems, err := (&worker{Command: c, device: device}).problems()
	require.NoError(t, err)
	assert.EqualValues(t, 2*4*8*16, problems[0].flops)
	assert.EqualValues(t, 2*4*16+2*8*16+4*4*8, problems[0].bytes)
	assert.EqualValues(t, 4*16+8*16+2*4*8, problems[1].bytes)

	var notes strings.Builder
	require.NoError(t, c.run(t.Context(), io.Discard, &notes))
	assert.Contains(t, notes.String(), "are ignored: cu_num, bias, us\n")
}

func TestMistakesInAListOfSizes(t *testing.T) {
	for _, c := range []struct{ file, args, want string }{
		{"M,N,K\n1,2,3\n1,two,3\n", "gemm", `sizes.csv:3: N is "two", which is not a size`},
		{"M,N,K\n", "gemm", "has no cases"},
		{"M,N\n1,2\n", "gemm", "the size K"},
		{"M,N,K,dtype\n1,2,3,torch.float64\n", "gemm", `sizes.csv:2: dtype is "torch.float64"`},
		{"M,N,K\n1,2,3\n", "gemm cgemm", "name one kernel"},
		{"M,N,K\n1,2,3\n", "rope", "no column of"},
	} {
		_, err := bench(t, append(strings.Fields(c.args), "--suite", save(t, "sizes.csv", c.file))...)
		assert.ErrorContains(t, err, c.want)
	}
}

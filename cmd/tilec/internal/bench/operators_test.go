package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
)

const everyOperator = `id,op,sizes
a,add_rmsnorm,rows=3 cols=70
l,layernorm,cols=70 rows=3
s,softmax,rows=3 cols=70
r,rope,tokens=5 heads=3 d=16
w,swiglu_fp8,rows=3 cols=300
t,topk_softmax,tokens=5 experts=20 top=3
c,cumsum,rows=3 cols=70
m,argmax,rows=3 cols=70
t1,attention,batch=3 seq=50 step=17 heads=4 kv_heads=2 d=16 dv=8 causal=1 window=9
t2,attention_backward,batch=2 seq=40 heads=2 d=16 causal=1
p1,paged_decode,batch=2 seq=40 step=7 heads=4 kv_heads=2 d=16 page=8
p2,paged_decode,batch=2 seq=40 heads=4 kv_heads=1 d=48 latent=32 page=8
e,moe,tokens=9 hidden=32 inner=16 experts=4 top=2
v,conv,batch=2 size=7 channels=8 filters=8 window=3 stride=2
`

func TestEveryOperatorAgreesWithItsKernel(t *testing.T) {
	output, err := bench(t, "--suite", save(t, "ops.csv", everyOperator), "--json")
	require.NoError(t, err, output)
	results := decode(t, output)
	require.Len(t, results, len(operators)+1)
	for _, r := range results {
		assert.True(t, r.Checked && r.Error != nil, r.ID)
	}
}

func TestAWrongOperatorFailsItsCase(t *testing.T) {
	output, err := bench(t, "--suite", save(t, "ops.csv", everyOperator), "rope", "--set", "PAIRS=1")
	require.Error(t, err)
	assert.Contains(t, output, "wrong result: in y, the relative error")
}

// The peers count the same bytes.
func TestTheOperatorsBytes(t *testing.T) {
	cases, err := readSuite(testenv.Path(t, "bench", "ops.csv"), nil)
	require.NoError(t, err)
	bytes := map[string]int64{}
	for _, c := range cases {
		bytes[c.id] = c.problem().bytes
	}
	assert.Equal(t, int64(4*2*8192*4096+2*4096), bytes["add_rmsnorm"])
	assert.Equal(t, int64(2*2*8192*40*128+2*4*8192*64), bytes["rope"])
	assert.Equal(t, int64(5*4096*14336+4*4096*112), bytes["swiglu_fp8"])
	assert.Equal(t, int64(2*2*32768*8*128+2*2*32*128), bytes["decode_b1_32k"])
}

func TestWrongOperatorCases(t *testing.T) {
	for row, message := range map[string]string{
		"a,gelu,rows=1":                           `unknown op "gelu"; the ops are add_rmsnorm,`,
		"a,softmax,rows=1":                        "needs rows, cols",
		"a,softmax,rows=1 cols=-2":                `"cols=-2" is not one of rows, cols`,
		"a,softmax,rows=1 heads=2":                `"heads=2" is not one of`,
		"a,topk_softmax,tokens=1 experts=2 top=3": "at most experts",
		"a,conv,batch=1":                          "needs batch, size, channels",
	} {
		_, err := readSuite(save(t, "ops.csv", "id,op,sizes\n"+row), nil)
		assert.ErrorContains(t, err, message)
	}
}

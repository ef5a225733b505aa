package diag

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFullMessage(t *testing.T) {
	at := Span{File: "gemm.tile", Line: 18, Column: 17, Width: 24, Text: "    block     = (m: 256, n: 256, k: 128)"}
	d := Errorf(at, "this schedule needs %d bytes of LDS", 131072).Notef("a takes %d", 65536).Notef("so does b").Helpf("buffers = %d fits", 1)
	assert.EqualError(t, d, `gemm.tile:18:17: this schedule needs 131072 bytes of LDS
   18 |     block     = (m: 256, n: 256, k: 128)
      |                 ^^^^^^^^^^^^^^^^^^^^^^^^
   note: a takes 65536
   note: so does b
   help: buffers = 1 fits`)

	text, err := json.Marshal(d)
	require.NoError(t, err)
	var back Diagnostic
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, *d, back)
}

func TestWithoutSource(t *testing.T) {
	assert.EqualError(t, Errorf(Span{}, "no kernel"), "no kernel")
	assert.EqualError(t, Warningf(Span{File: "a.tile", Line: 2, Column: 3}, "slow"), "a.tile:2:3: warning: slow")
}

func TestUnderline(t *testing.T) {
	for _, c := range []struct {
		text          string
		column, width int
		want          string
	}{
		{"\t\tlet x", 7, 1, "\t\t    ^"},
		{"größe + y", 9, 1, "        ^"},
		{"let x", 5, 0, "    ^"},
		{"let x", 5, 99, "    ^"},
		{"let x", 99, 3, "     ^"},
		{"let x", 0, 3, "^^^"},
	} {
		message := Errorf(Span{Line: 1, Column: c.column, Width: c.width, Text: c.text}, "").Error()
		assert.Equal(t, c.want, message[strings.LastIndex(message, "| ")+2:], "%+v", c)
	}
}

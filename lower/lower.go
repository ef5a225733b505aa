package lower

import (
	"tilec/ir/simt"
	"tilec/ir/target"
)

func Module(t *target.Target, funcs []*simt.Func) (string, error) { return "", nil }

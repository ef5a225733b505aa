package jit

import (
	"slices"

	"tilec/ir"
)

// addedParams are the last ones of some stdlib kernels, which the first release lacked, with the values that it had for them.
var addedParams = map[string][]ir.Param{
	"gemm_rowcol": {{Name: "TSA", Value: "f32"}, {Name: "TSB", Value: "f32"}},
	"gemm_tensor": {{Name: "TSA", Value: "f32"}, {Name: "TSB", Value: "f32"}},
}

// dropAddedParams makes such a kernel the released one, if it has all those values. Parameters enter the
// names of variants and the digests of tuned schedules, so without this what users have stored would match nothing.
func dropAddedParams(kernel *ir.Kernel) {
	added := addedParams[kernel.Name]
	if len(added) == 0 {
		return
	}
	if i := slices.Index(kernel.Params, added[0]); i >= 0 && i+len(added) <= len(kernel.Params) && slices.Equal(kernel.Params[i:i+len(added)], added) {
		kernel.Params = slices.Delete(kernel.Params, i, i+len(added))
	}
}

package protocol

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

func fieldAt(block abi.Block, offset int64) abi.Field {
	for _, field := range block.Fields {
		if int64(field.Offset) == offset {
			return field
		}
	}
	return abi.Field{}
}

// mapsOf lists the addresses of the maps that a copy may use. It accounts for the whole box of the first.
func mapsOf(op *simt.Value) []*simt.Value {
	if op.Args[0].Code == simt.ShortMap {
		return op.Args[0].Args[:2]
	}
	return op.Args[:1]
}

// tensorMap returns a copy's map, which is a parameter or lies in a group's record.
func (v *verifier) tensorMap(op *simt.Value) *abi.TensorMap {
	address := mapsOf(op)[0]
	if address.Code == simt.ParamAt {
		return fieldAt(v.Params, address.Imm).Map
	}
	_, offset := address.Offset()
	return fieldAt(v.Record, offset).Map
}

func (v *verifier) boxBytes(op *simt.Value) int64 {
	m := v.tensorMap(op)
	if m == nil {
		v.fail(op, "a copy's tensor map is not among the arguments")
		return 0
	}
	if (op.Flags&simt.Im2col != 0) != (m.Pixels != nil) {
		v.fail(op, "a copy and its tensor map are not both tiled, or both im2col")
	}
	bytes := m.ElementBytes
	for _, extent := range m.Box {
		bytes *= extent
	}
	if short := op.Args[0]; short.Code == simt.ShortMap && short.Imm != int64(bytes) {
		v.fail(op, "a shortened copy counts on another box than its map has")
	}
	return int64(bytes)
}

// checkMaps proves the rules for global memory. No fence is emitted for its proxies, so a tensor
// that TMA accesses must have no other writer, and one that TMA writes no other access.
func (v *verifier) checkMaps(g *graph) {
	copies := map[*simt.Value]*threadSet{}
	for _, e := range g.events() {
		if isOneOf(e.op, simt.TMALoad, simt.TMAStore, simt.MapAcquire) {
			copies[e.op] = e.threads
		}
	}
	if len(copies) == 0 {
		return
	}
	v.checkAcquired(v.Func.Body, copies, nil, nil)
	v.checkTensors()
	explore(g.entry(), warpSet(0), func(waited *warpSet, e *event) bool {
		if e.op.Code == simt.WaitForPrerequisites {
			*waited |= e.threads.whole
		}
		isCopy := copies[e.op] != nil || e.op.Code == simt.AsyncCopy
		return !isCopy || waited.covers(e.threads.warps) || v.fail(e.op, "a copy can start before the previous launch has finished")
	})
}

// acquisition is a MapAcquire, and the conditions on data under which it ran.
type acquisition struct {
	op         *simt.Value
	conditions []*simt.Value
}

// checkAcquired proves that each thread acquires a map in global memory before it copies with it.
// An acquisition under "if a < b" counts inside a loop from a to b. It returns those that a block adds.
func (v *verifier) checkAcquired(block *simt.Block, threads map[*simt.Value]*threadSet, before []acquisition,
	loops []*simt.Value) []acquisition {
	made := slices.Clip(before)
	failsHere := func(condition *simt.Value) bool {
		return !slices.ContainsFunc(loops, func(loop *simt.Value) bool {
			return condition.Code == ir.Lt && slices.Equal(condition.Args, loop.Args[:2])
		})
	}
	for _, op := range block.Ops {
		switch {
		case op.Code == simt.Loop:
			v.checkAcquired(op.Body, threads, made, append(slices.Clip(loops), op))
		case op.Code == simt.If:
			// A condition on the thread's index is already in the acquisition's set of threads.
			onData := !v.numbers.evaluate(op.Args[0], &bindings{of: &variables{}}).isExact()
			if op.Else != nil {
				v.checkAcquired(op.Else, threads, made, loops)
			}
			for _, inner := range v.checkAcquired(op.Body, threads, made, loops) {
				if onData {
					inner.conditions = append(inner.conditions, op.Args[0])
				}
				made = append(made, inner)
			}
		case threads[op] == nil:
		case op.Code == simt.MapAcquire:
			made = append(made, acquisition{op: op})
		case slices.ContainsFunc(mapsOf(op), func(address *simt.Value) bool {
			return address.Code != simt.ParamAt && !slices.ContainsFunc(made, func(a acquisition) bool {
				return a.op.Args[0] == address && threads[a.op].covers(threads[op], threads[op].warps) &&
					!slices.ContainsFunc(a.conditions, failsHere)
			})
		}):
			v.fail(op, "a tensor map in global memory is used by a thread that has not acquired it")
		}
	}
	return made[len(before):]
}

func (v *verifier) checkTensors() {
	var copies []*simt.Value
	v.Func.Body.Walk(func(op *simt.Value) {
		if isOneOf(op, simt.TMALoad, simt.TMAStore) && v.tensorMap(op) != nil &&
			!slices.ContainsFunc(copies, func(known *simt.Value) bool { return known.Code == op.Code && known.Args[0] == op.Args[0] }) {
			copies = append(copies, op)
		}
	})
	v.Func.Body.Walk(func(op *simt.Value) {
		writes := isOneOf(op, simt.GlobalStore, simt.GlobalAdd, simt.GlobalUpdate, simt.GlobalSetBits, simt.TMAStore)
		if !writes && !isOneOf(op, simt.GlobalLoad, simt.AsyncCopy) {
			return
		}
		for _, other := range copies {
			address := v.tensorMap(other).Address
			var conflicts bool
			if op.Code == simt.TMAStore {
				conflicts = other.Code == simt.TMALoad && v.tensorMap(op).Address.Equal(address)
			} else {
				conflicts = (writes || other.Code == simt.TMAStore) && v.isBasedOn(op.Args[0], address)
			}
			if conflicts {
				v.fail(op, "a tensor is both accessed by TMA and otherwise, and is written")
			}
		}
	})
}

// isBasedOn reports whether a pointer is an address that the host gives, plus something.
func (v *verifier) isBasedOn(pointer *simt.Value, address *formula.Expr) bool {
	switch {
	case pointer.Type.Elem != elem.I64:
		return false
	case pointer.Code == simt.Param:
		return address.Equal(fieldAt(v.Params, pointer.Imm).Value)
	case pointer.Code == simt.Field:
		return address.Equal(fieldAt(v.Record, pointer.Imm).Value)
	}
	return isOneOf(pointer, ir.Add, ir.Assume, simt.Uniform) && slices.ContainsFunc(pointer.Args, func(arg *simt.Value) bool {
		return v.isBasedOn(arg, address)
	})
}

// Package protocol proves that a kernel keeps the rules of Hopper's asynchronous instructions,
// as the PTX manual states them. It reads the per-thread IR and the tensor maps that the host
// will encode, and nothing else that the passes know: no buffers, rings or roles.
//
// The function is unfolded into a graph of the instructions that matter, in which every loop
// may run any number of times and every branch on data may go either way (graph.go). Each rule
// is a small automaton, and is run along all paths of that graph:
//
//	mailboxes.go  a value for another workgroup goes to a place that exists, and is awaited there
//	mbarriers.go  an mbarrier exists before its first use and until after its last
//	slots.go      memory that a copy fills changes hands through a pair of mbarriers
//	proxies.go    threads' stores and asynchronous reads are parted by a fence or a wait, and a barrier
//	registers.go  wgmma's registers are left alone from its fence until its wait
//	maps.go       a tensor map is acquired before use, and its tensor is left to TMA
//	shares.go     what a workgroup stores in another is read after the cluster has met
//	turns.go      a warpgroup gives back each turn that it takes, before it meets the others
//
// What cannot be proved is refused, so a new way to synchronise needs a new rule here.
package protocol

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/simt"
)

// Kernel is an entry point, with the memory that it finds its tensor maps in.
type Kernel struct {
	Func   *simt.Func
	Params abi.Block
	Record abi.Block // one group's arguments
}

type verifier struct {
	Kernel
	numbers *evaluator
	fills   map[*simt.Value]bool // the operations that fill a slot, which the slot's rules order
	fault   error                // the first
}

// Verify returns an internal error that names the first rule that a kernel breaks.
// A kernel without TMA, wgmma or mbarriers passes at once.
func Verify(k Kernel) error {
	asynchronous := false
	k.Func.Body.Walk(func(op *simt.Value) {
		asynchronous = asynchronous || isWgmma(op) || op.Code == simt.TMAStore || mbarrierOf(op) != nil
	})
	if !asynchronous {
		return nil
	}
	v := &verifier{Kernel: k, fills: map[*simt.Value]bool{}, numbers: newEvaluator(k.Func.Threads)}
	if usesMailboxes(k.Func) {
		v.checkMailboxes()
		return v.fault
	}
	roles := v.unfoldRoles()
	// This comes second, to bound its addresses by the slot numbers that the roles reached.
	whole := v.unfold(firstThreads(k.Func.Threads), &variables{})
	if v.fault != nil {
		return v.fault
	}
	v.checkMbarriers(whole)
	v.checkRegisters(whole)
	v.checkSlots(roles)
	v.checkProxies(whole)
	v.checkMaps(whole)
	v.checkShares(whole)
	v.checkTurns(whole)
	return v.fault
}

// fail records a fault. It returns false, which ends the path that an automaton is on.
func (v *verifier) fail(op *simt.Value, rule string) bool {
	if v.fault == nil {
		v.fault = diag.Errorf(op.Span, "internal error in %s, at %s: %s", v.Func.Symbol, op.Code, rule).
			Helpf("this is a fault in tilec; another schedule may avoid it")
	}
	return false
}

func isWgmma(op *simt.Value) bool { return op.Code == simt.Matrix && op.MMA.ReadsShared }

// mbarrierOf returns the address of the mbarrier that an operation uses, or nil.
func mbarrierOf(op *simt.Value) *simt.Value {
	switch op.Code {
	case simt.MbarrierInit, simt.MbarrierWait, simt.MbarrierExpect, simt.MbarrierArrive, simt.MbarrierArriveOnCopy:
		return op.Args[0]
	case simt.TMALoad:
		return op.Args[2]
	}
	return nil
}

func isOneOf(op *simt.Value, codes ...ir.Code) bool { return slices.Contains(codes, op.Code) }

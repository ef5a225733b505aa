package ir

import (
	"slices"

	"tilec/ir/elem"
)

// part is a field of an Op that only some codes use.
type part uint16

const partNames = "type body bits name argument var axis formula product buffer ring flags combiner"

const (
	aType part = 1 << iota
	aBody
	someBits
	aName
	anArg
	aVar
	anAxis
	aFormula
	aProduct
	aBuffer
	aRing
	someFlags
	aCombiner
)

// rule says what an operation looks like. A tensor's subscripts come on top of its operands.
type rule struct {
	forms      form
	operands   int
	needs, may part
	check      func(*verifier, *Op)
}

var (
	numbers  = []elem.Type{elem.F32, elem.I32, elem.I64}
	integers = []elem.Type{elem.I32, elem.I64}
	bitwise  = []elem.Type{elem.I32, elem.I64, elem.Bool}
	equated  = []elem.Type{elem.F32, elem.I32, elem.I64, elem.Bool}
)

var rules = map[Code]rule{
	Const:  {anyForm, 0, aType, someBits, (*verifier).constant},
	Size:   {untiled, 0, aType | aName, 0, (*verifier).size},
	Scalar: {untiled, 0, aType | anArg, 0, func(v *verifier, op *Op) { v.yields(op, op.Arg.Type, nil) }},
	Index:  {untiled, 0, aType | anAxis, 0, (*verifier).index},
	Load:   {untiled, 0, aType | anArg, aBuffer, (*verifier).load},
	Get:    {anyForm, 0, aType | aVar, 0, func(v *verifier, op *Op) { v.yields(op, op.Var.Type, op.Var.Axes) }},

	Widen:   {untiled, 1, aType, 0, (*verifier).widen},
	Convert: {anyForm, 1, aType, 0, (*verifier).convert},
	Bitcast: {anyForm, 1, aType, 0, (*verifier).bitcast},
	Select:  {anyForm, 3, aType, 0, (*verifier).choice},

	Neg: arithmetic(1, numbers), Abs: arithmetic(1, numbers), Not: arithmetic(1, bitwise),
	Round: function, Floor: function, Ceil: function, Sqrt: function, Rsqrt: function,
	Exp: function, Exp2: function, Log: function, Log2: function, Tanh: function, Erf: function,
	Sin: function, Cos: function, Pow: arithmetic(2, []elem.Type{elem.F32}),
	Add: arithmetic(2, numbers), Sub: arithmetic(2, numbers), Mul: arithmetic(2, numbers),
	Div: arithmetic(2, numbers), Min: arithmetic(2, numbers), Max: arithmetic(2, numbers),
	Rem: arithmetic(2, integers), CeilDiv: arithmetic(2, integers), Shl: arithmetic(2, integers), Shr: arithmetic(2, integers),
	And: arithmetic(2, bitwise), Or: arithmetic(2, bitwise), Xor: arithmetic(2, bitwise),
	Eq: comparison(equated), Ne: comparison(equated), Lt: comparison(numbers), Le: comparison(numbers),
	ReduceSum: reduction, ReduceMax: reduction, ReduceMin: reduction,

	Reduce:     {anyForm, 1, aType | anAxis | aCombiner, 0, (*verifier).reduce},
	Join:       {untiled, 2, aType | aCombiner, 0, (*verifier).join},
	Accumulate: {tiled, 2, aType | anAxis | aCombiner, 0, (*verifier).accumulate},
	Scan:       {anyForm, 2, aType | anAxis | aCombiner, 0, (*verifier).scan},
	Top:        {source, 1, aType | anAxis | aCombiner, 0, (*verifier).top},
	Result:     {anyForm, 1, aType, someBits, (*verifier).result},
	Parameter:  {needs: aType}, // these two stand only in a combiner
	Yield:      {},

	Declare: {anyForm, 1, aVar, 0, (*verifier).declare},
	Set:     {anyForm, 1, aVar, 0, (*verifier).set},
	Store:   {untiled, 1, anArg, aBuffer, (*verifier).store},
	Atomic:  {untiled, 1, anArg, aType | aName, (*verifier).atomic},
	Grid:    {untiled, 2, anAxis | aBody, 0, (*verifier).rangeOf},
	For:     {untiled, 2, anAxis | aBody, aVar, (*verifier).rangeOf},
	Whole:   {untiled, 2, anAxis, 0, (*verifier).rangeOf},

	Dot:              {planned | tiled, 3, aType | anAxis | aProduct, 0, (*verifier).dot},
	Combine:          {tiled, 1, aType | aProduct, 0, arithmetic(1, numbers).check},
	Slice:            {tiled, 1, aType | anAxis, someBits, (*verifier).slice},
	Regroup:          {tiled, 1, aType | anAxis, 0, func(v *verifier, op *Op) { v.yields(op, op.Args[0].Type, op.Args[0].Axes) }},
	Launch:           {planned | tiled, 0, aType | aFormula, someBits, func(v *verifier, op *Op) { v.yields(op, op.Type, nil) }},
	PeerSend:         {planned | tiled, 1, aType, 0, arithmetic(1, numbers).check},
	PeerReceive:      {planned | tiled, 1, aType, someBits, (*verifier).peerReceive},
	Workgroup:        {tiled, 0, aType, 0, (*verifier).counter},
	Workgroups:       {tiled, 0, aType, 0, (*verifier).counter},
	Group:            {tiled, 1, 0, 0, (*verifier).control},
	Iota:             {tiled, 0, aType | anAxis, 0, (*verifier).index},
	Assume:           {tiled, 1, aType, someBits, arithmetic(1, integers).check},
	Read:             {tiled, 1, aType | anArg, 0, (*verifier).load},
	Write:            {tiled, 2, anArg, someBits, (*verifier).store},
	WriteAdd:         {tiled, 2, anArg, someBits | aType | aName, (*verifier).atomic},
	Loop:             {tiled, 3, aType | aBody, someFlags | aVar, (*verifier).counter},
	If:               {tiled, 1, aBody, 0, func(v *verifier, op *Op) { v.scalars(op.Args, elem.Bool) }},
	SharedStore:      {tiled, 2, aBuffer, 0, (*verifier).sharedStore},
	SharedLoad:       {tiled, 1, aType | aBuffer, someFlags, (*verifier).sharedLoad},
	PartStore:        {tiled, 2, aBuffer, someBits, (*verifier).partStore},
	PartLoad:         {tiled, 2, aType | aBuffer, someBits, (*verifier).partLoad},
	Barrier:          {tiled, 0, 0, 0, (*verifier).barrier},
	Producer:         {tiled, 0, aBody, 0, (*verifier).role},
	Consumer:         {tiled, 0, aBody, 0, (*verifier).role},
	ProducerAcquire:  {tiled, 2, aRing, someBits, ringOperation(Producer)},
	ProducerTail:     {tiled, 2, aRing, 0, ringOperation(Producer)},
	ConsumerWait:     {tiled, 2, aRing, 0, ringOperation(Consumer)},
	ConsumerRelease:  {tiled, 1, aRing, 0, ringOperation(Consumer)},
	TMALoad:          {tiled, 1, anArg | aBuffer, someBits | someFlags, (*verifier).tmaLoad},
	TMAStore:         {tiled, 1, anArg | aBuffer, 0, (*verifier).tmaStore},
	AsyncCopy:        {tiled, 2, anArg | aBuffer, 0, (*verifier).asyncCopy},
	WaitGroup:        {tiled, 1, aBuffer, someBits, (*verifier).control},
	CommitGroup:      {tiled, 0, 0, 0, (*verifier).control},
	ProducerCommit:   {tiled, 1, aRing, 0, ringOperation(Producer)},
	Gather:           {tiled, 1, aType | aBuffer, 0, (*verifier).gather},
	Scatter:          {tiled, 3, aBuffer, someFlags, (*verifier).scatter},
	TensorMapAcquire: {tiled, 0, 0, 0, (*verifier).control},
	ShareStore:       {tiled, 3, 0, someBits | aBuffer, (*verifier).share},
	ShareLoad:        {tiled, 2, aType, someBits | aBuffer, (*verifier).share},
	ClusterMeet:      {tiled, 0, 0, 0, (*verifier).barrier},
	OpenTally:        {tiled, 3, 0, someBits, (*verifier).openTally},
	Tally:            {tiled, 4, aType | aBuffer, 0, (*verifier).tally},
	Claim:            {tiled, 3, aBuffer, 0, (*verifier).claim},
	Claimed:          {tiled, 1, aType | aBuffer, 0, func(v *verifier, op *Op) { v.buffer(op); v.yields(op, elem.I32, nil) }},
	CloseTally:       {tiled, 2, 0, 0, (*verifier).openTally},
	Prelude:          {tiled, 0, aBody, 0, (*verifier).role},
	TMAPrefetch:      {tiled, 1, anArg | aBuffer, someBits, (*verifier).tmaLoad},
	TMAStoreWait:     {tiled, 0, 0, 0, (*verifier).control},
}

var (
	function  = arithmetic(1, []elem.Type{elem.F32})
	reduction = rule{anyForm, 1, aType | anAxis, 0, (*verifier).reduce}
)

func arithmetic(operands int, types []elem.Type) rule {
	return rule{anyForm, operands, aType, 0, func(v *verifier, op *Op) {
		v.yields(op, v.alike(op.Args, types...), axesOf(op.Args))
	}}
}

func comparison(types []elem.Type) rule {
	return rule{anyForm, 2, aType, 0, func(v *verifier, op *Op) {
		v.alike(op.Args, types...)
		v.yields(op, elem.Bool, axesOf(op.Args))
	}}
}

func (v *verifier) yields(op *Op, t elem.Type, axes Axes) {
	if op.Type != t || !op.Axes.sameAs(axes) {
		v.fail("it is marked %s%v, but gives %s%v", op.Type, op.Axes, t, axes)
	}
}

// alike returns the one type of some operands, which must be among those given.
func (v *verifier) alike(operands []*Op, types ...elem.Type) elem.Type {
	for _, operand := range operands {
		if operand.Type != operands[0].Type {
			v.fail("it mixes %s and %s", operands[0].Type, operand.Type)
		}
		if !slices.Contains(types, operand.Type) {
			v.fail("an operand is %s, not one of %v", operand.Type, slices.Clone(types))
		}
	}
	return operands[0].Type
}

func (v *verifier) constant(op *Op) {
	v.holds(op.Bits>>op.Type.Bits() == 0 && (op.Type != elem.Bool || op.Bits <= 1), "%#x is not a value of %s", op.Bits, op.Type)
	v.yields(op, op.Type, nil)
}

func (v *verifier) size(op *Op) {
	v.holds(slices.Contains(v.Sizes, op.Name), "the kernel has no size %s", op.Name)
	v.yields(op, elem.I32, nil)
}

func (v *verifier) index(op *Op) { v.yields(op, elem.I32, Axes{op.Axis}) }

func (v *verifier) widen(op *Op) {
	from, to := op.Args[0].Type, op.Type
	v.holds(to == from.Arithmetic() || from.IsInt() && (to == elem.I64 || to == elem.F32), "%s does not widen to %s", from, to)
	v.yields(op, to, op.Args[0].Axes)
}

// convert may also broadcast, once there are layouts to say how.
func (v *verifier) convert(op *Op) {
	if !v.laidOut || !op.Axes.Covers(op.Args[0].Axes) {
		v.yields(op, op.Type, op.Args[0].Axes)
	}
}

func (v *verifier) bitcast(op *Op) {
	v.holds(op.Type.Bits() == op.Args[0].Type.Bits(), "%s and %s differ in width", op.Args[0].Type, op.Type)
	v.yields(op, op.Type, op.Args[0].Axes)
}

func (v *verifier) choice(op *Op) {
	v.alike(op.Args[:1], elem.Bool)
	v.yields(op, v.alike(op.Args[1:], op.Args[1].Type), axesOf(op.Args))
}

// access checks the subscripts, and the mask that a tiled access ends with.
func (v *verifier) access(op *Op) {
	types := integers
	if v.form == tiled {
		types = integers[:1]
		v.alike(op.Args[len(op.Args)-1:], elem.Bool)
	}
	for dim := range op.Arg.Shape {
		v.alike(op.Args[dim:dim+1], types...)
	}
	v.holds(v.form == source || op.Arg.Storage != nil, "%s has no storage", op.Arg.Name)
	if op.Buffer != nil && op.Buffer.Fill != ByCopies && v.form != tiled {
		v.copied(op)
	}
}

func (v *verifier) load(op *Op) {
	v.holds(op.Arg.Access != Out || len(v.Grids()) > 1, "%s is an output, so it cannot be read", op.Arg.Name)
	v.access(op)
	v.yields(op, op.Arg.Type, axesOf(op.Args))
}

func (v *verifier) write(op *Op) {
	v.holds(op.Arg.Access != In, "%s is an input, so it cannot be written", op.Arg.Name)
	v.access(op)
}

func (v *verifier) store(op *Op) {
	v.write(op)
	v.alike(op.Args[len(op.Arg.Shape):][:1], op.Arg.Type)
	v.yields(op, elem.None, axesOf(op.Args))
}

func (v *verifier) atomic(op *Op) {
	v.write(op)
	value := op.Args[len(op.Arg.Shape):][:1]
	v.holds(v.alike(value, elem.F32, elem.I32, elem.F16, elem.BF16) == op.Arg.Type, "%s holds %s", op.Arg.Name, op.Arg.Type)
	v.holds(op.Name == "" || op.Name == string(Max) || op.Name == string(Min), "it cannot take a %s", op.Name)
	if op.Type == elem.None {
		v.yields(op, elem.None, axesOf(op.Args))
	} else {
		v.yields(op, op.Arg.Type, axesOf(op.Args).Union(op.Axes))
	}
}

func (v *verifier) peerReceive(op *Op) {
	v.holds(op.Args[0].Code == PeerSend && op.Args[0].Axes.Covers(op.Axes), "its operand is no %s with its axes", PeerSend)
	v.yields(op, op.Args[0].Type, op.Axes)
}

func (v *verifier) assign(op *Op) {
	v.alike(op.Args, op.Var.Type)
	if !op.Var.Axes.Covers(op.Args[0].Axes) {
		v.fail("%s has the axes %v, and its value %v", op.Var.Name, op.Var.Axes, op.Args[0].Axes)
	}
	v.yields(op, elem.None, nil)
}

// declare lets a var begin again only once loops may have been unrolled.
func (v *verifier) declare(op *Op) {
	_, again := v.depths[op.Var]
	v.holds(!again || v.form == tiled, "%s is declared twice", op.Var.Name)
	v.depths[op.Var] = len(v.around)
	v.axes(op.Var.Axes)
	v.assign(op)
}

func (v *verifier) set(op *Op) {
	v.assign(op)
	for _, loop := range v.around[v.depths[op.Var]:] {
		if v.form == source && loop.Code == For && loop.Axis.Fixed == 0 {
			v.plainUpdate(op, loop)
		}
	}
}

func (v *verifier) rangeOf(op *Op) {
	axis := op.Axis
	v.holds(v.decls[axis] == nil, "the axis %s is declared twice", axis.Name)
	v.decls[axis] = op
	v.alike(op.Args, elem.I32)
	v.yields(op, elem.None, nil)
	v.holds(axis.Fixed > 0 || axis.Fixed == 0 && (op.Code != Whole || v.form == source), "%s cannot be fixed at %d", axis.Name, axis.Fixed)
	v.holds(v.form == source && axis.Tile == 0 ||
		v.form == planned && axis.Tile >= max(1, axis.Fixed), "%s cannot have a tile of %d", axis.Name, axis.Tile)
	for _, bounding := range axesOf(op.Args) {
		v.holds(op.Code != Grid || bounding.Fixed == 1, "%s bounds a grid axis, so it needs tiles of one", bounding.Name)
	}
}

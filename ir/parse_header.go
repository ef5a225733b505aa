package ir

func (p *parser) declaration() {
	k := p.kernel
	switch kind := p.next(); kind {
	case "param":
		param := Param{Name: p.word()}
		keyed(&p.line, &param.Value, p.word)()
		k.Params = append(k.Params, param)
	case "size":
		k.Sizes = append(k.Sizes, p.word())
	case string(In), string(Out), string(InOut):
		k.Args = append(k.Args, p.declareArg(Access(kind)))
	case "temporary":
		p.expect(string(InOut))
		k.Temporaries = append(k.Temporaries, p.declareArg(InOut))
	case "require":
		k.Requires = append(k.Requires, Require{Holds: p.formula(), Span: p.span})
	case "axis":
		axis := &Axis{Span: p.span}
		axis.Name = p.declare("", axis)
		p.attributes(map[string]func(){"fixed": p.count(&axis.Fixed), "tile": p.count(&axis.Tile)})
	case "var":
		v := &Var{}
		v.Name = p.declare("$", v)
		v.Type, v.Axes, v.Layout = p.tile()
	case "ring":
		r := &Ring{}
		r.Name = p.declare("&", r)
		p.attributes(map[string]func(){
			"slots": p.count(&r.Slots), "bytes": p.count(&r.Bytes), "offset": p.count(&r.Offset), "read_by_producer": flag(&r.ReadByProducer),
		})
	case "buffer":
		p.declareBuffer()
	case "mma":
		p.declareMMA()
	case "product":
		p.declareProduct()
	case "combiner":
		p.declareCombiner()
	default:
		p.expected(`a declaration or "body:"`, kind)
	}
}

func (p *parser) count(to *int) func() { return keyed(&p.line, to, p.integer) }

func (p *parser) declareArg(access Access) *Arg {
	l, arg := &p.line, &Arg{Name: p.word(), Span: p.span, Access: access}
	p.name("@"+arg.Name, arg)
	p.expect(":")
	arg.Type = p.elementType()
	arg.Shape = list(l, "[", "]", p.formula)
	if p.accept("at") {
		s := &Storage{}
		keyed(l, &s.Address, p.formula)()
		p.attributes(map[string]func(){
			"strides": keyedList(l, &s.Strides, p.formula), "inner": p.count(&s.Inner), "align": p.count(&s.Align),
			"tiled": keyedList(l, &s.Tiled, p.truth), "wide": flag(&s.Wide), "packed": flag(&s.Packed),
		})
		arg.Storage = s
	}
	return arg
}

func (p *parser) declareBuffer() {
	l, b := &p.line, &Buffer{}
	b.Name = p.declare("#", b)
	defer func() {
		if b.Host == b {
			p.fail("a buffer cannot be its own host")
		}
	}()
	var layout Layout
	b.Type, b.Axes, layout = p.tile()
	if layout != nil {
		p.fail("a buffer has no layout")
	}
	p.attributes(map[string]func(){
		"slots": p.count(&b.Slots), "offset": p.count(&b.Offset), "hardware": flag(&b.Hardware), "part": p.count(&b.PartBytes),
		"exchange": flag(&b.Exchange), "shares": p.count(&b.Shares), "box": p.count(&b.BoxRows), "width": p.count(&b.CopyWidth),
		"view": flag(&b.View), "host": keyed(l, &b.Host, p.buffer), "compacts": keyedList(l, &b.Compacts, p.compaction),
		"fill":    keyed(l, &b.Fill, func() Fill { return Fill(p.word()) }),
		"swizzle": tuple(l, p.integer, &b.Swizzle.From, &b.Swizzle.To),
		"dims":    keyedList(l, &b.Dims, optional(p, p.axis)), "ring": keyed(l, &b.Ring, p.ring),
	})
}

func (p *parser) compaction() (c Compaction) {
	c.Axis = optional(p, p.axis)()
	for _, count := range []*int{&c.Low, &c.Period} {
		p.expect(":")
		*count = p.integer()
	}
	return c
}

func (p *parser) declareMMA() {
	m := &MMA{}
	m.Name = p.declare("^", m)
	operand := func(to *Operand) func() {
		return keyed(&p.line, to, func() Operand { return Operand{Type: p.elementType(), Rows: p.digits(), Cols: p.digits()} })
	}
	p.attributes(map[string]func(){
		"m": p.count(&m.M), "n": p.count(&m.N), "k": p.count(&m.K), "threads": p.count(&m.Threads), "cycles": p.count(&m.Cycles),
		"a": operand(&m.A), "b": operand(&m.B), "d": operand(&m.D), "scale_run": p.count(&m.ScaleRun),
		"reads_shared": flag(&m.ReadsShared), "short_sum": flag(&m.ShortSum), "reduced": flag(&m.Reduced), "negates": flag(&m.NegatesOperand),
	})
}

func (p *parser) declareProduct() {
	l, d := &p.line, &Product{}
	p.declare("!", d)
	spread := func(s *Spread) func() {
		return tuple(l, p.integer, &s.Extent, &s.Low, &s.Near, &s.Units, &s.Place, &s.Far)
	}
	p.attributes(map[string]func(){
		"rows": keyed(l, &d.Rows, optional(p, p.axis)), "cols": keyed(l, &d.Cols, optional(p, p.axis)),
		"run": p.count(&d.Run), "negate": flag(&d.Negate), "promote": flag(&d.Promote),
		"mma": keyed(l, &d.MMA, func() *MMA { return lookup[MMA](p, "an instruction") }),
		"m":   spread(&d.M), "n": spread(&d.N), "k": spread(&d.K),
		"staged":   tuple(l, optional(p, p.buffer), &d.Staged[0], &d.Staged[1]),
		"in_place": tuple(l, p.truth, &d.InPlace[0], &d.InPlace[1]), "part": keyed(l, &d.Part, p.axis),
		"microscaled": flag(&d.Microscaled), "ahead": flag(&d.Ahead),
	})
}

package choose

import (
	"cmp"
	"slices"

	"tilec/internal/cost"
)

// Which of the candidates with one tile is best hardly depends on the sizes. So only the best few of each
// tile are estimated for real launches, and lend their warps and depth to the finer tiles beside theirs.

// shortlist returns the candidates that are worth those estimates.
func (s *search) shortlist(fitting []*candidate) []*candidate {
	best := s.bestOfEachTile(fitting)
	if s.planner.request.Fallback || !s.planner.sizes.hasWeights && !s.planner.exploring {
		return best
	}
	all := slices.Clone(best)
	for _, seed := range best {
		for which := range 2 {
			for _, tile := range s.finerTiles(seed, which) {
				c := seed.choices()
				if c.tiles[which] = tile; s.complete(c) == nil {
					all = append(all, c)
				}
			}
		}
		if c := s.withSevenWaves(seed); c != nil {
			all = append(all, c)
		}
	}
	best = s.bestOfEachTile(all)
	for _, seed := range best {
		if c := seed.choices(); seed.specialized && seed.tiles[0] >= 64 && s.wanted.Buffers == 0 {
			if c.deep = true; s.complete(c) == nil && c.buffers > seed.buffers {
				best = append(best, c)
			}
		}
	}
	return best
}

// withSevenWaves gives a short tile of 128 columns 112 instead, and a wave for each 16. Many layers are 7 times a power of two wide,
// and one wave cannot hold the sums and operands of them all. It returns nil for any other tile.
func (s *search) withSevenWaves(seed *candidate) *candidate {
	const mostRows, waves = 16, 7
	isOpen := s.wanted.Warps == nil && len(s.columns) > 0 && slices.Contains(s.finerTiles(seed, 1), 16*waves)
	if !isOpen || !seed.specialized || !seed.swapped || seed.tiles[0] > mostRows || seed.coresident > 1 {
		return nil
	}
	c := seed.choices()
	if c.tiles[1], c.warps = 16*waves, [3]int{1, waves, 1}; s.complete(c) != nil {
		return nil
	}
	return c
}

// choices returns a candidate from which nothing has followed yet.
func (c *candidate) choices() *candidate {
	return &candidate{
		tiles: c.tiles, warps: c.warps, otherColumns: c.otherColumns,
		meets: c.meets, swapped: c.swapped, specialized: c.specialized, coresident: c.coresident,
	}
}

// complete works out all that follows from a candidate's choices, or refuses it.
func (s *search) complete(c *candidate) *rejection {
	refused := s.arrange(c)
	if refused == nil {
		refused = s.measure(c)
	}
	if refused == nil && needsProducer(s.wanted) {
		c.workload = s.workloadOf(c)
		_, refused = s.variantsOf(c)
	} else if refused == nil {
		c.workload = s.workloadOf(c)
	}
	return refused
}

// bestOfEachTile keeps those that are best with many tiles, and with one for each unit: alone, beside a busy memory,
// and with a quarter of its loop.
func (s *search) bestOfEachTile(candidates []*candidate) []*candidate {
	type kind struct {
		rows, columns, others int
		swapped               bool
	}
	type timed struct {
		*candidate
		cycles [4]float64
	}
	kinds, most := map[kind][]timed{}, 1
	if s.planner.exploring {
		most = 4
	}
	for _, c := range candidates {
		k := kind{c.tiles[0], c.tiles[1], c.otherColumns, c.swapped}
		kinds[k] = append(kinds[k], timed{c, s.trialCycles(c)})
	}
	kept := map[*candidate]bool{}
	for _, alike := range kinds {
		for trial := range alike[0].cycles {
			ranked := slices.Clone(alike)
			slices.SortStableFunc(ranked, func(a, b timed) int { return cmp.Compare(a.cycles[trial], b.cycles[trial]) })
			for _, c := range ranked[:min(most, len(ranked))] {
				kept[c.candidate] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !kept[c] })
}

func (s *search) trialCycles(c *candidate) (cycles [4]float64) {
	const manyTiles = 12 // which any number of resident workgroups divides
	const rowTiles = 3   // that share the weights which a busy memory delivers
	model, lengths := c.workload.Model(s.constants), slices.Clone(s.usual.Mean())
	for _, axis := range c.workload.Grid {
		lengths[axis] = cost.Number(c.workload.Tiles[axis])
	}
	sizes := cost.Sizes{Lengths: [][]cost.Amount{lengths}, Groups: manyTiles, Units: cost.Number(1)}
	cycles[0] = model.Estimate(&sizes).Cycles.Value()
	sizes.Groups = 1
	alone := model.Estimate(&sizes)
	cycles[1] = alone.Cycles.Value()
	busy := sizes
	busy.Bytes = cost.Number(alone.Iterations.Value() * c.workload.Loops[c.workload.Main].Bytes[1] * float64(s.target.Rates.Units) / rowTiles)
	cycles[3] = model.Estimate(&busy).Cycles.Value()
	if k := c.workload.Loops[c.workload.Main].Nest; s.ways != 1 && len(k) > 0 {
		lengths[k[0]] = cost.Number(max(1, lengths[k[0]].Value()/4))
	}
	cycles[2] = model.Estimate(&sizes).Cycles.Value()
	return cycles
}

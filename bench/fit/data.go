package main

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"slices"

	"tilec/bench/internal/timings"
	"tilec/dsl"
	"tilec/internal/cost"
	"tilec/internal/planned"
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/stdlib"
)

// set is the measurements of one target.
type set struct {
	target          string
	fitted, leftOut []*gemm
	// kept names the constants that stay nominal, and foreign those that are fitted but say nothing of tilec's kernels.
	kept, foreign  []string
	start          cost.Constants
	pull, absolute float64 // the weights of the nominal values, and of the error that a case's timings share
	age            int     // of the file being read
}

// gemm is a case with its timings.
type gemm struct {
	timings.Case
	age     int // how many files follow its own
	rates   target.Rates
	sizes   cost.Sizes
	timings []timing
}

type timing struct {
	schedule string
	workload *cost.Workload
	micros   float64
}

func (c *gemm) estimates(k *cost.Constants) []float64 {
	micros := make([]float64, len(c.timings))
	for i, t := range c.timings {
		micros[i] = c.rates.LaunchMicros + t.workload.Model(k).Estimate(&c.sizes).Cycles.Value()/(1000*c.rates.GHz)
	}
	return micros
}

func (c *gemm) fastest() float64 {
	least := math.Inf(1)
	for _, t := range c.timings {
		least = min(least, t.micros)
	}
	return least
}

func readSets() (sets []*set, err error) {
	if flag.NArg() > 0 {
		s := &set{target: "sm_90a", start: cost.Nominal, pull: 5e-6, absolute: 0.1, kept: []string{"ThreeUnpack", "TwoSlots", "Box"}} // too few long launches have these
		// These are 0 for other targets, from where no factor could move them.
		k := &s.start
		k.WaveWait, k.WaveStart, k.ScaleStart, k.MeetElement, k.Crowding, k.SharedRows = 20, 20, 500, 0.3, 0.5, 300
		k.RereadPower, k.FillPower, k.TrafficPower, k.RoundTrip, k.SharedRoundTrip, k.ClusterSend = 0.05, 0.05, 0.1, 800, 200, 0.03
		k.Box, k.OpenRows, k.StoreRefill, k.BandRows, k.BandColumns, k.BandMatrix = 29, 0.01, 15, 0.9, 0.5, 0.25
		// Each weight that stays 0 makes the formulas shorter.
		k.UnitBound, k.PowerBound = cost.Mix{Unit: 1, Memory: 0.1, Cache: 0.02}, cost.Mix{Unit: 1, Matrix: 0.4}
		k.MemoryBound = cost.Mix{Unit: 0.05, Memory: 0.8, Cache: 0.3, Matrix: 0.1}
		k.LatencyBound = cost.Mix{Waits: 0.6, Memory: 0.5, Cache: 0.3, Matrix: 0.2}
		k.Contended = cost.Mix{Unit: 0.6, Waits: 0.3, Memory: 0.3, Cache: 0.2, Matrix: 0.3}
		for i, path := range append(flag.Args(), *judged) {
			s.age = max(0, flag.NArg()-1-i)
			if err := s.readOurs(path); err != nil {
				return nil, err
			}
		}
		sets = append(sets, s)
	}
	for _, name := range []string{"gfx942", "gfx950"} {
		// AMD's assembly has a loop and a way to split of its own, so it can tell only of the card.
		s := &set{
			target: name, start: cost.Nominal, pull: 1e-3, absolute: 1, foreign: []string{"SecondLaunch", "LaunchShare", "ShareTraffic"},
			kept: []string{"Matrix", "Arrival", "Vector", "Scaling", "Shared", "Exposed", "Barrier", "StoreIssue"},
		}
		if *amd != "" {
			if err := s.readAMDs(*amd); err != nil {
				return nil, err
			}
			sets = append(sets, s)
		}
	}
	return sets, nil
}

// isLeftOut picks one weight shape in four.
func isLeftOut(c timings.Case) bool { return crc32.ChecksumIEEE(fmt.Append(nil, c.N, c.K))%4 == 0 }

func (s *set) readOurs(path string) error {
	if path == "" {
		return nil
	}
	list, err := timings.Read(path)
	for _, t := range list {
		if err := s.add(t, 0, path == *judged || *judged == "" && isLeftOut(t.Case)); err != nil {
			return fmt.Errorf("%s: %v: %w", path, t, err)
		}
	}
	return err
}

// families gives the op, the type and the tile of k of AMD's kernels.
var families = map[string][3]string{
	"bf16": {"gemm", "bf16", "64"}, "a8w8_i8": {"scale_rowcol", "i8", "128"},
	"fp8_blockscale": {"scale_block", "f8", "128"}, "a4w4": {"mxfp4", "f4e2m1", "256"},
}

var tileInName = regexp.MustCompile(`_(\d+)x(\d+)(_[a-z0-9_]+)?\.co$`)

func (s *set) readAMDs(path string) error {
	rows, err := timings.Table(path)
	for i, row := range rows {
		family, tile := families[row["family"]], tileInName.FindStringSubmatch(row["binary"])
		if row["gpu"] != s.target || tile == nil {
			continue
		}
		t, units, ways := timings.Timing{Case: timings.Case{Op: family[0], Type: family[1]}}, 0, 0
		numbers := fmt.Sprintln(row["M"], row["N"], row["K"], row["us"], row["cu_num"], row["splitK"])
		if _, err := fmt.Sscan(numbers, &t.M, &t.N, &t.K, &t.Micros, &units, &ways); err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		t.Schedule = fmt.Sprintf("block=m:%s,n:%s,k:%s;split=k:%d;combine=launch", tile[1], tile[2], family[2], max(ways, 1))
		_ = s.add(t, units, isLeftOut(t.Case)) // tilec has no variant with some of AMD's largest tiles
	}
	return err
}

// add takes a timing, on a card with so many units or else the usual one.
func (s *set) add(t timings.Timing, units int, leftOut bool) error {
	card, err := target.Lookup(s.target)
	if err != nil {
		return err
	}
	v, err := variantOf(card, t)
	if err != nil || v.workload.Penalty != 1 { // it spills
		return err
	}
	cases := &s.fitted
	if leftOut {
		cases = &s.leftOut
	}
	if units == 0 {
		units = card.Rates.Units
	}
	at := slices.IndexFunc(*cases, func(c *gemm) bool { return c.Case == t.Case && c.age == s.age && c.sizes.Units == cost.Number(units) })
	if at < 0 {
		at, *cases = len(*cases), append(*cases, &gemm{Case: t.Case, age: s.age, rates: card.Rates, sizes: sizesOf(v.kernel, t.Case, units)})
	}
	(*cases)[at].timings = append((*cases)[at].timings, timing{t.Schedule, &v.workload, t.Micros})
	return nil
}

func sizesOf(kernel *ir.Kernel, c timings.Case, units int) cost.Sizes {
	var bytes float64
	for _, arg := range kernel.Args {
		size := float64(arg.Type.Bits()) / 8
		for _, extent := range arg.Shape {
			value, _ := extent.Eval(map[string]int64{"M": int64(c.M), "N": int64(c.N), "K": int64(c.K)})
			size *= float64(value)
		}
		bytes += size
	}
	lengths := []cost.Amount{cost.Number(c.M), cost.Number(c.N), cost.Number(c.K)}
	return cost.Sizes{Lengths: [][]cost.Amount{lengths}, Groups: 1, Bytes: cost.Number(bytes), Units: cost.Number(units)}
}

type variant struct {
	kernel   *ir.Kernel
	workload cost.Workload
	err      error
}

// variants holds what was planned, by target, op, type and schedule.
var variants = map[[4]string]*variant{}

func variantOf(card *target.Target, t timings.Timing) (*variant, error) {
	key := [4]string{card.Name, t.Op, t.Type, t.Schedule}
	if variants[key] == nil {
		v := &variant{}
		variants[key], v.err = v, v.plan(card, t)
	}
	return variants[key], variants[key].err
}

func (v *variant) plan(card *target.Target, t timings.Timing) error {
	call, err := t.Call()
	if err != nil {
		return err
	}
	source, _ := stdlib.Source(call.Kernel)
	file, err := dsl.Parse(call.Kernel, source)
	if err != nil {
		return err
	}
	declared, err := file.Kernel("")
	if err != nil {
		return err
	}
	if v.kernel, err = declared.Instantiate(call.Params, card); err != nil {
		return err
	}
	request := passes.Request{Target: card, Layouts: map[string]passes.Layout{}}
	request.Launches = []map[string]int64{{"M": int64(t.M), "N": int64(t.N), "K": int64(t.K)}}
	for _, name := range call.ColumnMajor {
		request.Layouts[name] = passes.ColumnMajor
	}
	for key, value := range t.Keys() {
		if err := declared.Override(&request.Schedule, key, value); err != nil {
			return err
		}
	}
	config, err := passes.Plan(v.kernel, request)
	if err == nil {
		v.workload = *planned.Of(config).Workload
	}
	return err
}

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"tilec/internal/cost"
)

// report prints how far the estimates are off, and how much slower than the best the least estimate is.
func report(label string, cases []*gemm, k *cost.Constants) {
	var errors, regrets []float64
	for _, c := range cases {
		estimates := c.estimates(k)
		for i, t := range c.timings {
			errors = append(errors, math.Abs(estimates[i]/t.micros-1))
		}
		if pick := slices.Index(estimates, slices.Min(estimates)); len(estimates) > 1 {
			regrets = append(regrets, c.timings[pick].micros/c.fastest()-1)
			if *verbose && k != &cost.Nominal {
				c.describe(estimates, pick)
			}
		}
	}
	fmt.Printf("  %s %4d cases, %5d timings: the estimate is off by %s", label, len(cases), len(errors), spread(errors))
	if len(regrets) > 0 {
		fmt.Printf("; its pick is slower than the best by %s", spread(regrets))
	}
	fmt.Println()
}

func spread(values []float64) string {
	slices.Sort(values)
	at := func(share float64) float64 { return 100 * values[int(share*float64(len(values)-1))] }
	if len(values) == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%.1f%% on average, %.1f%% at the median, %.1f%% at the 90th percentile, %.1f%% at worst",
		100*floats.Sum(values)/float64(len(values)), at(0.5), at(0.9), at(1))
}

func (c *gemm) describe(estimates []float64, pick int) {
	best := slices.MinFunc(c.timings, func(a, b timing) int { return cmp.Compare(a.micros, b.micros) })
	for i, t := range c.timings {
		const notable = 0.12
		label := "off "
		switch {
		case i == pick:
			label = "pick"
		case t.schedule == best.schedule:
			label = "best"
		case math.Abs(math.Log(estimates[i]/t.micros)) < notable:
			continue
		}
		fmt.Printf("    %v %s %.2f µs, estimated at %.2f: %s\n", c.Case, label, t.micros, estimates[i], t.schedule)
	}
}

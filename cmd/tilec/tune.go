package main

import (
	"context"

	"tilec/cmd/tilec/internal/bench"
)

type tuneCommand struct{ bench.Tune }

func (t *tuneCommand) Run(ctx context.Context, c console) error {
	progress := showProgress(&c)
	defer progress.stop()
	return t.Search(ctx, c.out, c.err, progress.say)
}

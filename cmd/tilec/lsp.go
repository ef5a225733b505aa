package main

import (
	"context"
	"os"

	"tilec"
	"tilec/internal/host/lsp"
)

type lspCommand struct {
	Target []string `placeholder:"TARGET" predictor:"target" help:"Check for these targets only."`
	Stdio  bool     `hidden:""` // some editors add it, and there is no other way to talk
	Worker bool     `hidden:""`
}

func (l *lspCommand) Run(ctx context.Context, c console) error {
	if l.Worker {
		return lsp.Review(ctx, c.in, c.out)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := lsp.Config{Targets: l.Target, Reviewer: []string{self, "lsp", "--worker"}, Version: tilec.Version(), Log: c.err}
	if len(l.Target) == 0 {
		config.Targets = tilec.Targets()
	}
	return lsp.Serve(ctx, c.in, c.out, config)
}

package emu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tilec/internal/prediction"
	"tilec/runtime/emu/internal/machine"
	"tilec/runtime/emu/internal/timing"
)

// predict times a launch by the model, in place of running all of it.
func (f *function) predict(ctx context.Context, launch machine.Launch, take func(prediction.Launch)) error {
	info := f.module.device.Info()
	if !slices.Contains(prediction.Targets, info.Target) {
		return fmt.Errorf("the timing model knows %s, not %s", strings.Join(prediction.Targets, " and "), info.Target)
	}
	if slices.Contains(launch.Grid[:], 0) {
		return nil
	}
	trace, err := f.kernel.Trace(ctx, launch, info.Units)
	if err == nil {
		take(timing.Predict(trace))
	}
	return err
}

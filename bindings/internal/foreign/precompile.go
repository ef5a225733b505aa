package foreign

import "context"

// StartPrecompile is Kernel.Precompile as a job, with the call as the example. A tensor without an address is aligned.
func (c Call) StartPrecompile(size string, values []int) (*Job, error) {
	example, err := c.formsAt(apartUnlessGiven())
	if err != nil {
		return nil, err
	}
	return startJob(func(ctx context.Context) func() (int64, error) {
		err := c.Kernel.Precompile(ctx, c.Device.Device, example, size, values)
		return func() (int64, error) { return 0, err }
	}), nil
}

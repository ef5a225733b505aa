package launch

import (
	"context"
	"errors"
)

// ErrNotReady says that a launch with a Loan would have had to compile or to allocate.
var ErrNotReady = errors.New("the launch is not ready")

// Loan is scratch memory from a caller that has its own allocator, and that does its own
// waiting for the compiler. A launch with a Loan does neither, but fails with ErrNotReady.
type Loan struct {
	Address, Bytes int64
	// Lacking is what the last launch needed for which the loan was too small.
	Lacking int64
}

type loanKey struct{}

// WithLoan returns a context for launches that take the loan, one at a time.
func WithLoan(ctx context.Context, loan *Loan) context.Context {
	return context.WithValue(ctx, loanKey{}, loan)
}

// LoanOf returns a context's loan, or nil.
func LoanOf(ctx context.Context) *Loan {
	loan, _ := ctx.Value(loanKey{}).(*Loan)
	return loan
}

func (l *Loan) take(bytes int64) (address int64, err error) {
	if bytes > l.Bytes {
		l.Lacking = bytes
		return 0, ErrNotReady
	}
	return l.Address, nil
}

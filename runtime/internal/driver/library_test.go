//go:build !windows

package driver

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMissingLibraryIsNamedFromAnyGoroutine(t *testing.T) {
	var all sync.WaitGroup
	for range 32 {
		all.Go(func() {
			for range 100 {
				if _, err := OpenLibrary("libtilec-absent.so"); !assert.ErrorContains(t, err, "libtilec-absent.so") {
					return
				}
			}
		})
	}
	all.Wait()
}

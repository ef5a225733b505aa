//go:build linux || darwin

package memory

import "syscall"

// reserve returns zeroed memory that costs only the pages that are touched.
func reserve(bytes int) ([]byte, error) {
	return syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_NORESERVE)
}

func release(pages []byte) error { return syscall.Munmap(pages) }

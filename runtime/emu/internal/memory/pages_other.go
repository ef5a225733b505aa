//go:build !linux && !darwin

package memory

func reserve(bytes int) ([]byte, error) { return make([]byte, bytes), nil }

func release([]byte) error { return nil }

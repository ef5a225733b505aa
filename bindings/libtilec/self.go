package main

/*
#cgo linux LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>

static const char *own_path(void) {
    Dl_info info;
    return dladdr((void *)own_path, &info) ? info.dli_fname : "";
}
*/
import "C"

import (
	"path/filepath"

	"tilec/internal/bundle"
)

// The cache tells compilers apart by their file, which here is not the program's.
func init() {
	path, err := filepath.Abs(C.GoString(C.own_path()))
	bundle.Binary = func() (string, error) { return path, err }
}

package main

/*
extern char **environ;

static char **present_environment(void) { return environ; }
*/
import "C"

import (
	"os"
	"strings"
)

// Go sees the environment that the process started with. A program that sets TILEC_CACHE or PATH
// before it loads the library, as with Python's os.environ, would be ignored.
func init() {
	for _, variable := range texts(C.present_environment()) {
		if name, value, _ := strings.Cut(variable, "="); os.Getenv(name) != value {
			_ = os.Setenv(name, value) // This fails only for a name that no one can ask for.
		}
	}
}

package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tilec/internal/bundle"
	"tilec/ir/target"
)

const installHelp = "on Debian or Ubuntu, install it with `sudo apt-get install llvm-22 lld-22`; " +
	"elsewhere, set TILEC_LLVM to the folder that holds llc and ld.lld"

var (
	llcName        = regexp.MustCompile(`^llc(-\d+)?(\.exe)?$`)
	versionInPath  = regexp.MustCompile(`(?:/llc-(\d+)|/llvm-(\d+)/bin/llc)$`)
	versionInReply = regexp.MustCompile(`LLVM version (\d+)`)

	replies sync.Map // what each llc, by stamp, answered to --version
)

// Find returns the newest LLVM that can build for the target. It looks in TILEC_LLVM
// alone if that is set, else in the LLVM that came with tilec alone if one did, else in
// ROCm's folder and on PATH. It starts an llc only if its path does not tell its version,
// and then once in a process.
func Find(ctx context.Context, t *target.Target) (*LLVM, error) {
	var best *LLVM
	var rejected []string
	for _, llc := range candidates() {
		version, err := fit(ctx, llc, t)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			rejected = append(rejected, err.Error())
		case best == nil || version > best.Version:
			best = &LLVM{Version: version, LLC: llc, target: t}
		}
	}
	if best != nil && best.Version < t.NamedSinceLLVM {
		parent, err := target.Lookup(t.Parent)
		best.target = parent
		return best, err
	}
	if best != nil {
		return best, nil
	}
	found := "there is no llc in ROCm's folder or on PATH"
	if len(rejected) > 0 {
		found = strings.Join(rejected, ", and ")
	} else if dir := os.Getenv("TILEC_LLVM"); dir != "" {
		found = fmt.Sprintf("there is no llc in TILEC_LLVM (%s)", dir)
	} else if dir := bundle.LLVM(); dir != "" {
		return nil, fmt.Errorf("the LLVM that came with tilec has no llc that may be run (in %s); "+
			"install tilec again, or set TILEC_LLVM to the folder of another LLVM", dir)
	}
	return nil, fmt.Errorf("%s needs LLVM %d or newer, but %s; %s", t.Name, t.MinLLVM, found, installHelp)
}

// Identity changes whenever Find might choose another LLVM, or that LLVM is replaced,
// or it is given other flags. It starts no program, so it suits a cache key.
func Identity() string {
	parts := []string{fmt.Sprint(backends)}
	for _, llc := range candidates() {
		parts = append(parts, stamp(llc), stamp(sibling(llc, "ld.lld")))
	}
	return strings.Join(parts, "\n")
}

func stamp(program string) string {
	info, err := os.Stat(program)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%q %d %d", program, info.Size(), info.ModTime().UnixNano())
}

func searchDirs() []string {
	if dir := os.Getenv("TILEC_LLVM"); dir != "" {
		dir, _ = filepath.Abs(dir)
		return []string{dir, filepath.Join(dir, "bin")}
	}
	if dir := bundle.LLVM(); dir != "" {
		return []string{dir}
	}
	rocm := filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "llvm", "bin")
	dirs := append([]string{rocm}, filepath.SplitList(os.Getenv("PATH"))...)
	// As in os/exec, a program is never taken from wherever the user happens to stand.
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

// candidates lists each llc in the search path once, whatever links lead to it.
func candidates() []string {
	var paths []string
	seen := map[string]bool{}
	isNew := func(path string) bool {
		resolved, err := filepath.EvalSymlinks(path)
		known := seen[resolved]
		seen[resolved] = true
		return err == nil && !known
	}
	for _, dir := range searchDirs() {
		if !isNew(dir) {
			continue
		}
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if !strings.HasPrefix(file.Name(), "llc") || !llcName.MatchString(file.Name()) {
				continue
			}
			if path, err := exec.LookPath(filepath.Join(dir, file.Name())); err == nil && isNew(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// sibling finds a program of llc's installation: beside the file that llc links to,
// else beside the link, with the same version suffix.
func sibling(llc, name string) string {
	resolved, _ := filepath.EvalSymlinks(llc)
	for _, place := range []string{resolved, llc} {
		dir, base := filepath.Split(place)
		if path, err := exec.LookPath(dir + name + strings.TrimPrefix(base, "llc")); err == nil && dir != "" {
			return path
		}
	}
	return ""
}

// fit returns llc's major version, or why it cannot build for the target.
func fit(ctx context.Context, llc string, t *target.Target) (int, error) {
	// Distributions, which put the version in the path, build every back end.
	resolved, _ := filepath.EvalSymlinks(llc)
	match, hasBackend := versionInPath.FindStringSubmatch(filepath.ToSlash(resolved)), true
	if match == nil {
		reply, err := askVersion(ctx, llc)
		if err != nil {
			return 0, err
		}
		if match = versionInReply.FindStringSubmatch(reply); match == nil {
			return 0, fmt.Errorf("%s does not tell its LLVM version", llc)
		}
		hasBackend = slices.Contains(strings.Fields(reply), backends[t.Vendor].name)
	}
	version, _ := strconv.Atoi(strings.Join(match[1:], ""))
	switch {
	case version < t.MinLLVM:
		return 0, fmt.Errorf("%s is LLVM %d", llc, version)
	case !hasBackend:
		return 0, fmt.Errorf("%s (LLVM %d) was built without %s", llc, version, backends[t.Vendor].name)
	case t.Vendor == target.AMD && sibling(llc, "ld.lld") == "":
		return 0, fmt.Errorf("%s (LLVM %d) has no ld.lld beside it", llc, version)
	}
	return version, nil
}

func askVersion(ctx context.Context, llc string) (string, error) {
	key := stamp(llc)
	if reply, ok := replies.Load(key); ok {
		return reply.(string), nil
	}
	reply, err := run(ctx, nil, llc, "--version")
	if err == nil {
		replies.Store(key, string(reply))
	}
	return string(reply), err
}

package randprog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tilec"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/ir"
)

// Verdict says how a run ended.
type Verdict string

// The verdicts. All but the first four are failures.
const (
	Passed   Verdict = "passed"
	Idle     Verdict = "idle"      // nothing was wrong, but it stored no element that could be judged
	TooLong  Verdict = "too long"  // the passes took it, but its code was not built: see Settings.Lines
	TooLarge Verdict = "too large" // it is beyond a limit that the manual states
	Invalid  Verdict = "invalid"   // the checker refuses it, which is the generator's mistake
	Refused  Verdict = "refused"   // the compiler fails on it with no schedule key set, or breaks on one
	Wrong    Verdict = "wrong"
	Faulted  Verdict = "faulted" // the launch failed, or one of the emulator's checks did
	TimedOut Verdict = "timed out"
	Crashed  Verdict = "crashed"
)

// Settings say how cases are run.
type Settings struct {
	Limit     time.Duration
	Lines     int    // the most lines of per-thread IR that go on to LLVM, or 0 for any number
	Assembler string // if set, the ptxas that checks the PTX which no device runs
}

// Outcome is the result of running a case.
type Outcome struct {
	Verdict             Verdict
	Message             string
	Keys                map[string]string // those that the compiler took
	Compared, Unbounded int               // elements
	Operations          []string          // the codes in the tile IR, after any pass
	Lines               int               // of per-thread IR
	Compiling           time.Duration     // with the checks of the IR after each pass
}

var particulars = regexp.MustCompile(`random\S*|[a-zA-Z%]*-?\d\w*`)

// Symptom is the same for failures that look alike.
func (o Outcome) Symptom() string {
	if o.Verdict == Wrong || o.Verdict == TimedOut {
		return string(o.Verdict)
	}
	first, _, _ := strings.Cut(o.Message, "\n")
	words := strings.FieldsFunc(particulars.ReplaceAllString(first, ""), func(r rune) bool { return strings.ContainsRune(" ,:[]()×", r) })
	return string(o.Verdict) + ": " + strings.Join(words[:min(len(words), 12)], " ")
}

// statedLimit matches the refusals that docs/language.md announces.
var statedLimit = regexp.MustCompile("the program fixes its size|must wait in the workspace .* but the host does not know")

// run holds the compiler to its promise: it refuses a schedule with a diagnostic, or its code
// does what the interpreter does. On the device "interp:TARGET" the code is only built.
func run(c Case, settings Settings) Outcome {
	ctx, cancel := context.WithTimeout(context.Background(), settings.Limit)
	defer cancel()
	t := &trial{Case: c, settings: settings, stop: cancel, operations: map[string]bool{}}
	t.outcome.Keys = maps.Clone(c.Launch.Keys)
	err := t.run(ctx)
	switch {
	case t.brokenIR != nil:
		t.outcome.Verdict, t.outcome.Message = Refused, t.brokenIR.Error()
	case t.isTooLong():
		t.outcome.Verdict = TooLong
	case ctx.Err() != nil:
		t.outcome.Message = map[bool]string{true: "in the compiler", false: "in the launch or the interpreter"}[t.outcome.Verdict == Refused]
		t.outcome.Verdict = TimedOut
	case IsRefusal(err) && statedLimit.MatchString(err.Error()):
		t.outcome.Verdict = TooLarge
	case err != nil:
		t.outcome.Message = err.Error()
	case t.outcome.Compared == 0 && !t.isOnlyBuilt():
		t.outcome.Verdict = Idle
	default:
		t.outcome.Verdict = Passed
	}
	t.outcome.Operations = slices.Sorted(maps.Keys(t.operations))
	return t.outcome
}

type trial struct {
	Case
	settings   Settings
	stop       context.CancelFunc
	outcome    Outcome // its verdict is the one that an error in the present step would get
	device     *tilec.Device
	operations map[string]bool
	brokenIR   error
}

func (t *trial) isOnlyBuilt() bool { return strings.HasPrefix(t.Launch.Device, "interp:") }

func (t *trial) isTooLong() bool { return t.settings.Lines > 0 && t.outcome.Lines > t.settings.Lines }

func (t *trial) run(ctx context.Context) (err error) {
	t.outcome.Verdict = Faulted
	if target, isEmulator := strings.CutPrefix(t.Launch.Device, "emu:"); isEmulator {
		t.device, err = tilec.OpenEmulator(target, tilec.EmulatorOptions{Check: true, Seed: t.Launch.Seed})
	} else {
		t.device, err = tilec.Open(t.Launch.Device)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.device.Close()) }()

	t.outcome.Verdict = Invalid
	groups := make([]tilec.Args, 1+when(t.Launch.Grouped, 1))
	for i := range groups {
		if groups[i], err = t.arguments(t.Launch.Seed + uint64(i)); err != nil {
			return err
		}
	}

	t.outcome.Verdict = Refused
	call, err := t.compile(ctx, groups)
	for IsRefusal(err) && len(t.outcome.Keys) > 0 {
		delete(t.outcome.Keys, blamedKey(t.outcome.Keys, err))
		call, err = t.compile(ctx, groups)
	}
	if err != nil || call == nil || ctx.Err() != nil {
		return err
	}

	t.outcome.Verdict = Faulted
	return t.verify(ctx, call)
}

// IsRefusal tells a diagnostic from a failure of the compiler itself.
func IsRefusal(err error) bool {
	return errors.As(err, new(*diag.Diagnostic)) && !strings.Contains(err.Error(), "internal error")
}

// blamedKey prefers a key that the refusal names.
func blamedKey(keys map[string]string, refusal error) string {
	names := slices.Sorted(maps.Keys(keys))
	return names[max(0, slices.IndexFunc(names, func(key string) bool {
		kind, _, _ := strings.Cut(key, ".")
		return strings.Contains(refusal.Error(), kind)
	}))]
}

func (t *trial) arguments(seed uint64) (tilec.Args, error) {
	args := tilec.Args{}
	for name, text := range t.Launch.Numbers {
		if n, err := strconv.Atoi(text); err == nil && text != "-0" {
			args[name] = n
			continue
		}
		x, err := strconv.ParseFloat(text, 32)
		if err != nil {
			return nil, err
		}
		args[name] = x
	}
	kernel, err := tilec.Parse("random.tile", []byte(t.Source), tilec.Options{Set: t.Launch.Forms})
	if err != nil {
		return nil, err
	}
	for name, form := range t.Launch.Forms {
		if form == abi.OnDevice {
			delete(args, name)
		}
	}
	declared, err := kernel.Arguments(t.device, args)
	for _, arg := range declared {
		switch {
		case arg.Shape == nil || err != nil:
		case t.Launch.Forms[arg.Name] == abi.OnDevice:
			x, _ := strconv.ParseFloat(t.Launch.Numbers[arg.Name], 32) // it was parsed above
			args[arg.Name], err = t.device.FromFloats(arg.Type, []float32{float32(x)}, 1)
		default:
			args[arg.Name], err = t.Launch.Tensors[arg.Name].create(t.device, arg, seed)
		}
	}
	return args, err
}

// compile gives no call where the device cannot run the code.
func (t *trial) compile(ctx context.Context, groups []tilec.Args) (*tilec.Call, error) {
	defer func(start time.Time) { t.outcome.Compiling = time.Since(start) }(time.Now())
	set := map[string]string{}
	maps.Copy(set, t.outcome.Keys)
	maps.Copy(set, t.Launch.Forms)
	kernel, err := tilec.Parse("random.tile", []byte(t.Source), tilec.Options{Set: set, Grouped: t.Launch.Grouped, Dump: t.inspect})
	if err != nil {
		return nil, err
	}
	if !t.isOnlyBuilt() {
		return kernel.Bind(ctx, t.device, groups...)
	}
	sizes := map[string]int{}
	for name, number := range groups[0] {
		if n, isInteger := number.(int); isInteger && !strings.Contains(t.Source, name+": ") {
			sizes[name] = n
		}
	}
	target := t.device.Info().Target
	object, err := kernel.Build(ctx, tilec.BuildOptions{Target: target, Sizes: sizes})
	if err != nil {
		return nil, err
	}
	return nil, Assemble(ctx, t.settings.Assembler, target, object.File, object.Code)
}

// Assemble has ptxas check an object's code, if there is a ptxas and the code is PTX.
func Assemble(ctx context.Context, ptxas, target, file string, code []byte) error {
	if ptxas == "" || !strings.HasSuffix(file, ".ptx") {
		return nil
	}
	dir, err := os.MkdirTemp("", "tilec-ptx-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, file)
	if err := os.WriteFile(path, code, 0o666); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, ptxas, "-O0", "-arch", target, "-o", path+".cubin", path).CombinedOutput(); err != nil {
		return fmt.Errorf("ptxas: %w: %s", err, output)
	}
	return nil
}

// inspect verifies the tile IR after a pass, notes its operations, and measures the per-thread IR.
func (t *trial) inspect(pass, text string) {
	if pass == "distribute" {
		t.outcome.Lines = max(t.outcome.Lines, strings.Count(text, "\n"))
	}
	if t.isTooLong() {
		t.stop()
	}
	if !strings.HasPrefix(text, "kernel ") || t.brokenIR != nil {
		return
	}
	kernels, err := ir.Parse(pass, text)
	if err == nil {
		kernels[0].Body.Walk(func(op *ir.Op) { t.operations[op.Code.String()] = true })
		err = ir.Verify(kernels[0])
	}
	if err != nil {
		t.brokenIR = fmt.Errorf("after the pass %s: %w", pass, err)
		t.stop()
	}
}

var (
	comparedCount  = regexp.MustCompile(`: (\d+) elements (?:equal|match)`)
	unboundedCount = regexp.MustCompile(`(\d+) (?:more were not|elements was) compared`)
)

func (t *trial) verify(ctx context.Context, call *tilec.Call) error {
	lines, err := call.Verify(ctx)
	if err != nil && strings.Contains(err.Error(), "differs from the interpreter") {
		t.outcome.Verdict = Wrong
	}
	report := strings.Join(lines, "\n")
	if errors.Is(err, tilec.ErrNotCompared) {
		report, err = err.Error(), nil // nothing was wrong, and other outputs may have been compared
	}
	t.outcome.Compared, t.outcome.Unbounded = total(comparedCount, report), total(unboundedCount, report)
	return err
}

func total(count *regexp.Regexp, report string) (sum int) {
	for _, match := range count.FindAllStringSubmatch(report, -1) {
		n, _ := strconv.Atoi(match[1]) // it is all digits
		sum += n
	}
	return sum
}

package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"tilec"
)

const resultVersion = 1

// result is one line of --json. The peers' lines have the same fields, as far as they go.
type result struct {
	Version  int    `json:"version,omitempty"`
	ID       string `json:"id"`
	Peer     string `json:"peer,omitempty"`
	Kind     string `json:"kind,omitempty"` // "approx" if a setting trades accuracy, else "exact"
	Try      string `json:"try,omitempty"`
	Variant  string `json:"variant,omitempty"`
	Device   string `json:"device,omitempty"`
	Emulated bool   `json:"emulated,omitempty"`
	Failure  string `json:"failure,omitempty"`

	Checked         bool     `json:"checked"`
	Sampled         bool     `json:"sampled,omitempty"` // the interpreter saw only some of the tiles
	Runs            int      `json:"runs,omitempty"`    // how many runs' bits were compared
	Error           *float64 `json:"error,omitempty"`   // ‖out − ref‖ / ‖ref‖
	Micros          float64  `json:"us,omitempty"`
	TFLOPS          float64  `json:"tflops,omitempty"`
	GBPS            float64  `json:"gbps,omitempty"`
	Spread          float64  `json:"spread,omitempty"` // interquartile range over median
	SustainedMicros float64  `json:"sustained_us,omitempty"`

	BestPeer       string  `json:"best_peer,omitempty"`
	BestPeerMicros float64 `json:"best_peer_us,omitempty"`
	Ratio          float64 `json:"ratio,omitempty"` // the best exact peer's time over ours
}

func (r result) counts() bool { return r.Kind == "exact" && r.Failure == "" && r.Micros > 0 }

// keepFastest keeps each case's fastest exact result.
func keepFastest(fastest map[string]result, r result) {
	if best, ok := fastest[r.ID]; r.counts() && (!ok || r.Micros < best.Micros) {
		fastest[r.ID] = r
	}
}

func readPeers(file string) (map[string]result, error) {
	if file == "" {
		return nil, nil
	}
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	peers := map[string]result{}
	for i, line := range bytes.Split(text, []byte("\n")) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil && len(bytes.TrimSpace(line)) > 0 {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
		keepFastest(peers, r)
	}
	if len(peers) == 0 {
		return nil, fmt.Errorf("%s has no time of an exact peer", file)
	}
	return peers, nil
}

// report prints results as they come.
type report struct {
	command        *Command
	ids            []string
	kinds          map[string]string // a case's op and type, by id
	peers          map[string]result
	stdout, stderr io.Writer

	device  *tilec.DeviceInfo
	idWidth int
	notes   map[string]bool
	results []result
}

func newReport(c *Command, ids []string, kinds map[string]string, peers map[string]result, stdout, stderr io.Writer) *report {
	r := &report{command: c, ids: ids, kinds: kinds, peers: peers, stdout: stdout, stderr: stderr, idWidth: len("case"), notes: map[string]bool{}}
	for _, id := range ids {
		r.idWidth = max(r.idWidth, len(id))
	}
	return r
}

// say prints a line for people, which stays out of the JSON.
func (r *report) say(format string, args ...any) {
	to := r.stdout
	if r.command.JSON {
		to = r.stderr
	}
	_, _ = fmt.Fprintln(to, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

func (r *report) note(text string) {
	if !r.notes[text] {
		r.notes[text] = true
		_, _ = fmt.Fprintln(r.stderr, text)
	}
}

func (r *report) begin(device tilec.DeviceInfo) {
	if r.device != nil {
		return
	}
	if r.device = &device; device.Emulated {
		r.say("%s is emulated: there is no hardware timing", device.Name)
		return
	}
	r.say("%s: %s (%s)", device.Name, device.Model, device.Target)
	if r.command.NoTime {
		return
	}
	r.row("case", "µs", "TFLOP/s", "GB/s", "sustained", "peer µs", "ratio", "error", "")
}

func (r *report) row(id, micros, tflops, gbps, sustained, peer, ratio, distance, rest string) {
	line := fmt.Sprintf("%-*s %9s %8s %6s", r.idWidth, id, micros, tflops, gbps)
	if r.command.Sustained {
		line += fmt.Sprintf(" %9s", sustained)
	}
	if r.peers != nil {
		line += fmt.Sprintf(" %9s %6s", peer, ratio)
	}
	r.say("%s %9s  %s", line, distance, rest)
}

func (r *report) count() int { return len(r.results) }

func (r *report) add(res result) {
	res.Version, res.Peer = resultVersion, "tilec"
	if r.device != nil {
		res.Device = cmp.Or(r.device.Model, r.device.Name)
	}
	if peer, ok := r.peers[res.ID]; ok && res.Micros > 0 {
		res.BestPeer, res.BestPeerMicros, res.Ratio = peer.Peer, peer.Micros, peer.Micros/res.Micros
	}
	r.results = append(r.results, res)
	if r.command.JSON {
		_ = json.NewEncoder(r.stdout).Encode(res)
	}
	label := cmp.Or(res.Try, res.Variant)
	switch {
	case res.Failure != "" && r.isAlone():
	case res.Failure != "":
		r.say("%-*s FAILED %s\n    %s", r.idWidth, res.ID, label, strings.ReplaceAll(res.Failure, "\n", "\n    "))
	case r.command.NoTime && res.Runs > 0:
		r.say("%-*s %9s  %d equal runs  %s", r.idWidth, res.ID, res.verdict(), res.Runs, label)
	case res.Emulated || r.command.NoTime:
		r.say("%-*s %9s  %s", r.idWidth, res.ID, res.verdict(), label)
	default:
		r.row(res.ID, figure(res.Micros, 2), figure(res.TFLOPS, 1), figure(res.GBPS, 0), figure(res.SustainedMicros, 2),
			figure(res.BestPeerMicros, 2), figure(res.Ratio, 3), res.verdict(), label)
	}
}

// isAlone reports whether there is one measurement, whose failure is then the command's error.
func (r *report) isAlone() bool { return r.command.Suite == "" && len(r.command.Try) <= 1 }

func (r result) verdict() string {
	switch {
	case r.Error != nil:
		return fmt.Sprintf("%.1e", *r.Error)
	case r.Checked && r.Sampled:
		return "sampled"
	case r.Checked:
		return "verified"
	}
	return "unchecked"
}

func figure(value float64, decimals int) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

// finish prints the summary, and returns an error if anything failed.
func (r *report) finish() error {
	fastest, failed := map[string]result{}, 0
	for _, res := range r.results {
		keepFastest(fastest, res)
		if res.Failure != "" {
			failed++
		}
	}
	var compared []result
	for _, id := range r.ids {
		best, ok := fastest[id]
		if ok && len(r.command.Try) > 1 {
			r.say("fastest for %s: %.2f µs with '%s'", id, best.Micros, best.Try)
		}
		if best.Ratio > 0 {
			compared = append(compared, best)
		}
	}
	r.sayRatios(compared)
	switch {
	case failed == 0:
		return nil
	case r.isAlone():
		return errors.New(r.results[0].Failure)
	}
	return fmt.Errorf("%d of %d measurements failed", failed, len(r.results))
}

package main

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"tilec"
	"tilec/internal/diag"
)

type checkCommand struct {
	Sources []string `arg:"" sep:"none" name:"KERNEL" predictor:"kernel" help:"The .tile files or stdlib names to check."`
	Target  []string `placeholder:"TARGET" predictor:"target" help:"Check for these targets only."`
	JSON    bool     `name:"json" help:"Print the mistakes and warnings as JSON, for editors."`
	kernelFlags
}

func (k *checkCommand) Run(c console) error {
	options, err := k.options(c)
	if err != nil {
		return err
	}
	report := checkReport{Version: 1, Diagnostics: []finding{}}
	if k.JSON {
		options.Warn = report.addWarning
	}
	var mistakes error
	for _, name := range k.Sources {
		filename, text, err := tilec.ReadSource(name)
		if err == nil {
			err = tilec.Check(filename, text, options, k.Target...)
		}
		if err == nil && !k.JSON {
			c.printf("%s: ok\n", name)
		}
		report.addMistakes(name, err)
		mistakes = errors.Join(mistakes, err)
	}
	if !k.JSON {
		return mistakes
	}
	encoder := json.NewEncoder(c.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil || mistakes == nil {
		return err
	}
	return errors.New("check found mistakes")
}

type checkReport struct {
	Version     int       `json:"version"`
	Diagnostics []finding `json:"diagnostics"`
}

type finding struct {
	Severity string   `json:"severity"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	Column   int      `json:"column,omitempty"`
	Width    int      `json:"width,omitempty"`
	Message  string   `json:"message"`
	Notes    []string `json:"notes,omitempty"`
	Help     string   `json:"help,omitempty"`
	Rendered string   `json:"rendered"`
}

// addMistakes takes joined errors apart. One without a place of its own belongs to the file.
func (r *checkReport) addMistakes(file string, err error) {
	switch e := err.(type) {
	case nil:
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			r.addMistakes(file, part)
		}
	case *diag.Diagnostic:
		if e.Span.File != "" {
			file = e.Span.File
		}
		r.Diagnostics = append(r.Diagnostics, finding{"error", file, e.Span.Line, e.Span.Column, e.Span.Width, e.Message, e.Notes, e.Help, e.Error()})
	default:
		r.Diagnostics = append(r.Diagnostics, finding{Severity: "error", File: file, Message: e.Error(), Rendered: e.Error()})
	}
}

var warningHead = regexp.MustCompile(`^(?:(.*):(\d+):(\d+): )?warning: (.*)`)

func (r *checkReport) addWarning(rendered string) {
	warning := finding{Severity: "warning", Message: rendered, Rendered: rendered}
	if head := warningHead.FindStringSubmatch(rendered); head != nil {
		warning.File, warning.Message = head[1], head[4]
		warning.Line, _ = strconv.Atoi(head[2]) // 0 if it has no place
		warning.Column, _ = strconv.Atoi(head[3])
	}
	r.Diagnostics = append(r.Diagnostics, warning)
}

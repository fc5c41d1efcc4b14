// Package optuna asks Optuna's tree-structured Parzen estimator for the next point of a search. Optuna runs in a
// child process and keeps nothing: each question holds all the results so far, so equal questions get equal answers.
package optuna

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
)

//go:embed sampler.py
var samplerSource string

// Question asks for a point at which the loss is likely to be low.
type Question struct {
	Seed uint32 `json:"seed"`
	// Choices has, for each dimension, the number of its unordered choices, or 0 for the range from 0 to 1.
	Choices []int    `json:"choices"`
	Results []Result `json:"results"`
}

// Result is what is known of one point. A point's coordinate is a choice's index, or a number in the range.
type Result struct {
	Point []float64 `json:"point"`
	State State     `json:"state"`
	Loss  float64   `json:"loss"`
	// Reports says when a Stopped point had its Loss. At 0 it has none, and is worse than any other.
	Reports int `json:"reports"`
}

// State says how far a point has been tried.
type State string

// The states of a Result, by Optuna's names.
const (
	Running  State = "RUNNING"
	Complete State = "COMPLETE"
	Stopped  State = "PRUNED"
)

// Sampler starts its process at the first question, and again after one that failed.
type Sampler struct {
	// Find returns a Python that has Optuna.
	Find func(context.Context) (string, error)

	process    *exec.Cmd
	questions  io.WriteCloser
	answers    *json.Decoder
	complaints bytes.Buffer
}

// Ask returns the point to try next.
func (s *Sampler) Ask(ctx context.Context, question Question) (point []float64, err error) {
	if s.process == nil {
		if err := s.start(ctx); err != nil {
			return nil, err
		}
	}
	if err = json.NewEncoder(s.questions).Encode(question); err == nil {
		err = s.answers.Decode(&point)
	}
	if err != nil {
		s.Close()
		text := strings.TrimSpace(s.complaints.String())
		return nil, fmt.Errorf("the sampler gave no answer (%w): %s", err, text[strings.LastIndexByte(text, '\n')+1:])
	}
	return point, nil
}

func (s *Sampler) start(ctx context.Context) error {
	python, err := s.Find(ctx)
	if err != nil {
		return err
	}
	process := exec.CommandContext(ctx, python, "-I", "-c", samplerSource)
	s.complaints.Reset()
	process.Stderr, process.Env = &s.complaints, append(process.Environ(), "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1")
	if s.questions, err = process.StdinPipe(); err != nil {
		return err
	}
	answers, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.answers = process, json.NewDecoder(answers)
	return nil
}

// Close ends the process. It also ends by itself when this one does, at the end of its input.
func (s *Sampler) Close() {
	if s.process != nil {
		_, _ = s.process.Process.Kill(), s.process.Wait() // how it ends does not matter
		s.process = nil
	}
}

package rpc

import (
	"context"
	"errors"
	"slices"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// kinds are the errors that callers tell apart.
var kinds = []error{store.ErrNotFound, runner.ErrLinksOutside, runner.ErrTrialTaken, runner.ErrSweepStopped, errors.ErrUnsupported, context.DeadlineExceeded}

// wireError is an error's text and its kinds.
type wireError struct {
	Message  string
	BadInput bool
	Kinds    []string
}

func encodeError(err error) *wireError {
	if err == nil {
		return nil
	}
	encoded := &wireError{Message: err.Error(), BadInput: errors.As(err, new(*spec.InputError))}
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			encoded.Kinds = append(encoded.Kinds, kind.Error())
		}
	}
	return encoded
}

func (e *wireError) decode() error {
	switch {
	case e == nil:
		return nil
	case e.BadInput:
		return &spec.InputError{Err: remoteError{e}}
	}
	return remoteError{e}
}

// remoteError is a type of its own, since MessagePack would send an error as its text alone.
type remoteError struct{ *wireError }

func (e remoteError) Error() string { return e.Message }

func (e remoteError) Is(kind error) bool { return slices.Contains(e.Kinds, kind.Error()) }

package runner

import "errors"

// ErrUnreachable means that a backend gave no answer. It says nothing of how its jobs stand.
var ErrUnreachable = errors.New("cannot be reached")

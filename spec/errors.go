package spec

import "fmt"

// InputError is a fault in what the user gave, as opposed to a failure while acting on it.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// Invalid returns an InputError. Its message should name the value, the place and the fix.
func Invalid(format string, args ...any) error {
	return &InputError{fmt.Errorf(format, args...)}
}

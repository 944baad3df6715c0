// Package fault classifies errors: what the user should do about one, and
// whether trying again can help. No error's text ever holds a row's values.
package fault

import (
	"errors"
	"fmt"
)

type remedied struct {
	error
	fix string
}

func (r remedied) Error() string { return r.error.Error() + "\n  fix: " + r.fix }
func (r remedied) Unwrap() error { return r.error }

// Fix adds the remedy to err, which says what went wrong and where.
func Fix(err error, format string, args ...any) error {
	return remedied{err, fmt.Sprintf(format, args...)}
}

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Transient marks an error that may pass by itself, such as a cut connection.
// Any other error stops the pipeline.
func Transient(err error) error { return transient{err} }

// IsTransient reports whether err was marked by Transient.
func IsTransient(err error) bool { return errors.As(err, new(transient)) }

type invalid struct{ error }

func (i invalid) Unwrap() error { return i.error }

// Invalid marks a mistake in the pipeline file or on the command line.
func Invalid(err error) error { return invalid{err} }

// IsInvalid reports whether err was marked by Invalid.
func IsInvalid(err error) bool { return errors.As(err, new(invalid)) }

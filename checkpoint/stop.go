package checkpoint

import (
	"errors"
	"time"
)

// The entries through which an operator gets a pipeline past a statement.
const (
	// StopKey holds the Stop that ended the last run.
	StopKey = "stop"
	// SkipKey holds the place of a statement that the operator chose to pass.
	SkipKey = "skip"
)

// Stop records why a pipeline stopped.
type Stop struct {
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// At is the place of the statement that caused it, if that may be skipped.
	At string `json:"at,omitempty"`
}

type skippable struct {
	error
	at string
}

func (s skippable) Unwrap() error { return s.error }

// Skippable marks an error that does not recur once SkipKey holds at.
func Skippable(err error, at string) error { return skippable{err, at} }

// StopFor describes the stop that err causes.
func StopFor(err error) Stop {
	cause, _ := errors.AsType[skippable](err)
	return Stop{time.Now().UTC(), err.Error(), cause.at}
}

// Skips reports whether the operator chose to pass the statement at that place.
func (e Entries) Skips(at string) bool { return at != "" && e[SkipKey] == at }

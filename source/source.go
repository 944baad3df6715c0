// Package source holds the contract between the run loop and whatever it reads.
package source

import (
	"context"
	"errors"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
)

// Source reads changes. It keeps nothing between calls: all that it needs to
// resume is in the marks of its batches. Errors that may pass are marked with
// fault.Transient, and the run loop does the retrying.
type Source interface {
	// Check tests connections, rights and settings, and changes nothing. It
	// reports every problem that it finds, each with its fix.
	Check(ctx context.Context) Report

	// Read emits batches in order, one call at a time, until it fails, ctx ends or
	// the request is met. The first batch declares the tables. emit takes the
	// batch over and blocks while the pipeline is full; its error ends the read.
	// An idle source emits empty batches, to advance its marks and its Progress.
	Read(ctx context.Context, request Request, emit func(*change.Batch) error) error
}

// Request says where a read starts and ends.
type Request struct {
	// From holds the committed marks of earlier reads. It is the source's own copy.
	From checkpoint.Entries
	// UntilCaughtUp ends the read at the head that the source has once no table
	// is left to copy.
	UntilCaughtUp bool
	// Conceals reports whether processors hide a table's key, whose values must
	// then stay out of the marks.
	Conceals func(*change.Schema) bool
	// AcceptLoss goes on past records that the source no longer has, and logs them.
	AcceptLoss bool
	// WasEmpty says that the source held nothing when the run began, so that a start
	// at its head is one at its oldest record.
	WasEmpty bool
}

// ErrRestart ends a read whose share of the source has changed. All that it
// emitted is committed, and the next read starts from the state as it is then.
var ErrRestart = errors.New("the source must be read from the checkpoint again")

// Member is a Source that several processes may share. Its place among them lasts
// from read to read, until Leave.
type Member interface {
	// Shared reports whether it is set up to be shared.
	Shared() bool
	// Committed tells it, from any goroutine, of marks that the sink has stored.
	Committed(marks checkpoint.Entries)
	Leave()
}

// Previewer is a Source that can be looked at.
type Previewer interface {
	// Preview returns a source whose reads leave no trace on the server. With no
	// marks it starts at a time, or for the zero time with what it holds now. If there
	// are patterns, it reads only those of its tables.
	Preview(from time.Time, only change.Patterns) Source
}

// Log is a Source whose records are the only truth, so that one which was set
// aside is tried again as it is. Its marks are offsets, under
// checkpoint.OffsetPrefix and each batch's Stream. Other sources mend a table by copying it.
type Log interface {
	Previewer
	// Revive adds to the batch what a record that was set aside is by today's settings.
	Revive(ctx context.Context, record change.Change, into *change.Batch) error
}

// Report is the result of a check.
type Report struct {
	Tables []*change.Schema
	Notes  []string // what the user should know, though it stops nothing
	// Doubts fail a check but not a run, since time may settle them: a pattern that
	// matches no table yet.
	Doubts   []error
	Problems []error
}

// RecopyKey is the entry that asks for a table to be read again from nothing. A
// source that finds it emits change.BeginCopy, and removes the entry in that batch.
func RecopyKey(table change.TableName) string { return "recopy/" + table.Key() }

// Requested is the value of a RecopyKey entry.
const Requested = "requested"

// Positioner is a Source whose place an operator can see and move.
type Positioner interface {
	// Position describes the place that the stored marks name.
	Position(stored checkpoint.Entries) (string, error)
	// Move returns the update after which the next read begins at start.
	Move(start Start) (checkpoint.Entries, error)
}

// Start is a place to begin reading. At most one field is set; none means the head.
type Start struct {
	Position string    `yaml:"position" json:"position,omitempty"`
	GTID     string    `yaml:"gtid" json:"gtid,omitempty"`
	Time     time.Time `yaml:"time" json:"time,omitzero"`
}

// Package sink holds the contract between the run loop and whatever it writes.
package sink

import (
	"context"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
)

// Sink stores one pipeline's tables and, atomically with them, its checkpoint.
// Errors that may pass are marked with fault.Transient.
type Sink interface {
	// Check tests connections, rights and that the given tables can be written.
	// It changes no table, and returns every problem, each with its fix.
	Check(ctx context.Context, tables []*change.Schema) []error

	// Open makes the caller the only writer, by checkpoint.Version.Claim, and
	// returns the committed state. It is also the one way to recover: after any
	// error the caller closes the session and opens another.
	Open(ctx context.Context, claim Claim) (Session, checkpoint.State, error)

	// View reads what is committed, without disturbing the writer.
	View(ctx context.Context) (View, error)

	// Amend changes entries from outside the writer, whose next commit then fails
	// with checkpoint.ErrStale. It may itself fail with that error if the state is
	// no longer at the given version, and must after a takeover.
	Amend(ctx context.Context, at checkpoint.Version, update checkpoint.Entries) error
}

// Claim says who opens a sink.
type Claim struct {
	// Epoch is the one that the caller held before, or 0 to take over.
	Epoch int64
	// AcceptChange lets the pipeline inherit the state that it stored under
	// another name.
	AcceptChange bool
	// Shared opens one of several sessions that write at once, as the members of a
	// consumer group do. It takes over from no other shared session; it fences an
	// exclusive owner, and is fenced by one. Its Commit is a compare-and-swap for
	// each entry that it updates: if the stored value is not the one that this
	// session last read or wrote, nothing is stored and the error is
	// checkpoint.ErrStale. Its Alter tolerates another member having made the same
	// change.
	Shared bool
}

// Session is one owner's use of a sink, from one goroutine. After an error only
// Close may be called.
type Session interface {
	// Write adds a batch's changes, unseen by readers until Commit. It keeps no
	// reference to the batch, and holds a bounded number of bytes. Every table was
	// announced through Alter first. It may move changes that it cannot store to
	// batch.Rejected, with their Offset and Time, and then stores the others.
	Write(ctx context.Context, batch *change.Batch) error

	// Pace says when the run loop should commit what has been written.
	Pace() Pace

	// Commit makes all writes durable and visible together with the update to the
	// checkpoint, or does neither. With nothing to store it still checks that the
	// session is the owner. After an error the outcome is unknown until Open.
	Commit(ctx context.Context, update checkpoint.Entries) error

	// Alter carries out a DDL and commits the update, so that after a crash the
	// next Open finds both or neither. All earlier writes are committed.
	Alter(ctx context.Context, ddl *change.DDL, update checkpoint.Entries) error

	// Close drops what is not committed.
	Close()
}

// Finder is a Session that can look up its own rows, written or committed. Without
// it, a cascade cannot be followed from one table into the next.
type Finder interface {
	// Find adds to the batch, as change.Copy, rows that the cascade would change:
	// none only if there are none, and no more than fit a batch or so.
	Find(ctx context.Context, cascade *change.Change, into *change.Batch) error
}

// Previewer is a Sink that can show what it would do.
type Previewer interface {
	// Definition returns the statement that would create a table.
	Definition(ctx context.Context, table *change.Schema) (string, error)
}

// Pace is a sink's wish for its next commit. The run loop grants it at the next
// transaction boundary.
type Pace struct {
	// Full asks for a commit now, however much is waiting.
	Full bool
	// Every is the time that writes may stay uncommitted. Zero asks for a commit
	// whenever nothing more is waiting.
	Every time.Duration
}

// View is one moment of a sink: its tables agree with its state.
type View interface {
	State() checkpoint.State

	// Scan emits a table's rows as change.Copy. The batch is valid during the call
	// only. An error from emit ends the scan and is returned.
	Scan(ctx context.Context, table change.TableName, emit func(*change.Batch) error) error

	Close()
}

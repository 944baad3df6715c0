package pipeline

import (
	"context"
	"fmt"
	"maps"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
)

// idleCommit is how often a pipeline without rows stores its position, which also
// tells it whether it is still the owner.
const idleCommit = time.Second

// writer feeds a session and decides when it commits.
type writer struct {
	session sink.Session
	dirty   Dirty
	meter   *Meter

	marks   checkpoint.Entries // not yet committed
	rows    int                // written since the last commit
	since   time.Time          // the first of those rows, or else the last commit
	partial bool               // inside a source transaction
}

// drain writes the queue until it closes. It commits all that is whole by then,
// so that a source's error leaves the checkpoint just before its cause.
func (w *writer) drain(ctx context.Context, q *queue) error {
	w.since = time.Now()
	due := time.NewTimer(idleCommit)
	defer due.Stop()
	for {
		select {
		case j, open := <-q.ordered:
			if !open {
				return w.commit(ctx)
			}
			if <-j.ready; j.err != nil {
				return j.err
			}
			if err := w.write(ctx, j.batch); err != nil {
				return err
			}
			q.done(j)
		case <-due.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if w.wait(len(q.ordered) > 0) <= 0 {
			if err := w.commit(ctx); err != nil {
				return err
			}
		}
		due.Reset(w.wait(false))
	}
}

// wait returns the time until the next commit is due.
func (w *writer) wait(moreWaiting bool) time.Duration {
	pace := w.session.Pace()
	switch {
	case w.partial:
		return idleCommit
	case pace.Full:
		return 0
	case pace.Every > 0:
		return pace.Every - time.Since(w.since)
	case w.rows > 0 && !moreWaiting:
		return 0
	}
	return idleCommit - time.Since(w.since)
}

func (w *writer) write(ctx context.Context, batch *change.Batch) error {
	if batch.DDL != nil {
		if w.rows > 0 || len(w.marks) > 0 {
			if err := w.commit(ctx); err != nil {
				return err
			}
		}
		w.meter.written(batch)
		return w.session.Alter(ctx, batch.DDL, batch.Marks)
	}
	if len(batch.Rejected) > 0 {
		if err := w.reject(ctx, batch); err != nil {
			return err
		}
	}
	if w.rows == 0 && len(batch.Changes) > 0 {
		w.since = time.Now()
	}
	w.rows += len(batch.Changes)
	w.partial = batch.Partial
	maps.Copy(w.marks, batch.Marks)
	w.meter.written(batch)
	return w.session.Write(ctx, batch)
}

// reject sets a batch's bad records aside, or else commits what came before them.
func (w *writer) reject(ctx context.Context, batch *change.Batch) error {
	var refusal error
	if w.dirty != nil {
		refusal = w.dirty.Keep(batch)
	} else {
		first := batch.Rejected[0]
		refusal = fault.Fix(fmt.Errorf("the record of %s at %s, offset %d, cannot be processed: %w",
			first.Change.Schema.Table, batch.Stream, first.Change.Offset, first.Reason),
			"correct the processor, or add a `dirty` section to set such records aside; the next run resumes before this record")
	}
	if refusal == nil {
		return nil
	}
	if err := w.commit(ctx); err != nil {
		return err
	}
	return refusal
}

// commit does nothing inside a source transaction.
func (w *writer) commit(ctx context.Context) error {
	if w.partial {
		return nil
	}
	if w.dirty != nil {
		if err := w.dirty.Sync(); err != nil {
			return err
		}
	}
	if err := w.session.Commit(ctx, w.marks); err != nil {
		return err
	}
	w.meter.committed(w.rows)
	w.marks, w.rows, w.since = checkpoint.Entries{}, 0, time.Now()
	return nil
}

package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/route"
	"millrace/source"
)

// idleCommit is how often a pipeline without rows stores its position, which also
// tells it whether it is still the owner.
const idleCommit = time.Second

// writer feeds a session and decides when it commits.
type writer struct {
	session *route.Router
	meter   *Meter
	// These may be nil.
	dirty   Dirty
	settler Settler
	member  source.Member
	// learned is the update that stores new fields, if the processors learn any.
	learned checkpoint.Entries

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
				return cmp.Or(w.commit(ctx), j.err)
			}
			if err := w.write(ctx, j); err != nil {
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

func (w *writer) write(ctx context.Context, j *job) error {
	batch := j.batch
	if batch.DDL != nil {
		return w.alter(ctx, batch)
	}
	if refusal := w.setAside(batch); refusal != nil {
		return cmp.Or(w.commit(ctx), refusal) // what came before the batch
	}
	if w.settler != nil {
		if err := w.settler.Pass(batch); err != nil {
			return err
		}
	}
	rows := len(batch.Changes)
	if w.rows == 0 && rows > 0 {
		w.since = time.Now()
	}
	if err := w.session.Write(ctx, batch); err != nil {
		return err
	}
	for i := range batch.Rejected { // by the sink, in the target's terms
		if c := &batch.Rejected[i].Change; j.read != nil {
			part := c.Part
			*c = j.read[c.Origin]
			c.Part = part
		}
	}
	rows = max(rows-len(batch.Rejected), 0)
	if refusal := w.setAside(batch); refusal != nil {
		return refusal // no commit: the sink holds a part of the batch
	}
	w.rows += rows
	w.partial = batch.Partial
	w.marks.Merge(batch.Marks)
	w.meter.written(rows, batch.Progress)
	return nil
}

func (w *writer) alter(ctx context.Context, batch *change.Batch) error {
	if w.rows > 0 || len(w.marks) > 0 {
		if err := w.commit(ctx); err != nil {
			return err
		}
	}
	// The fields are stored first, so that no target has a column which they lack.
	for key, entry := range w.learned {
		batch.Mark(key, entry)
	}
	clear(w.learned)
	w.meter.written(0, batch.Progress)
	if err := w.session.Alter(ctx, batch.DDL, batch.Marks); err != nil {
		return err
	}
	if w.member != nil {
		w.member.Committed(batch.Marks)
	}
	if w.learned == nil {
		return nil
	}
	return w.session.Grow(ctx, batch.DDL)
}

// setAside takes the bad records out of a batch, or says why the pipeline stops.
func (w *writer) setAside(batch *change.Batch) error {
	if len(batch.Rejected) == 0 {
		return nil
	}
	if first := batch.Rejected[0]; w.dirty == nil {
		return fault.Fix(fmt.Errorf("the record of %s at %s, offset %d, cannot be processed: %w",
			first.Change.Schema.Table, batch.Stream, first.Change.Offset, first.Reason),
			"remove the cause, or add a `dirty` section to set such records aside; the next run resumes before this record")
	}
	if err := w.dirty.Keep(batch); err != nil {
		return err
	}
	w.meter.rejected(len(batch.Rejected))
	batch.Rejected = nil
	return nil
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
	if w.meter.committed(w.rows); w.member != nil {
		w.member.Committed(w.marks)
	}
	w.marks, w.rows, w.since = checkpoint.Entries{}, 0, time.Now()
	if w.settler != nil {
		return w.settler.Settle()
	}
	return nil
}

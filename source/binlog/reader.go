package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/source"
)

// reader is one read. Only the goroutine that calls run touches it.
type reader struct {
	*Source
	request source.Request
	emit    func(*change.Batch) error
	audits  bool
	from    *server
	running sync.WaitGroup

	*tracker
	start  position
	blocks chan *block // filled by the dump's goroutine; nil if nothing is streamed
	spare  chan *block

	history *ddl.History
	catalog
	transaction
	prepared preparedSet
	copier

	batch *change.Batch
	// marks wait for the next batch that ends at a boundary.
	marks checkpoint.Entries
	// moved says that the position is worth storing. Our own commits, read back
	// from a server that is also the sink, are not: each would cause another.
	moved      bool
	storedFile string
	eventTime  uint32
	// goal ends a read that runs until it has caught up.
	goal *coordinates
}

func (r *reader) readAll(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.close()
	defer cancel()
	r.batch = change.NewBatch()
	if err := r.open(ctx); err != nil {
		return err
	}
	return r.run(ctx)
}

func (r *reader) open(ctx context.Context) (err error) {
	stored := r.request.From
	r.marks = checkpoint.Entries{}
	start, fresh := source.Start{}, stored[positionKey] == "" || stored[moveKey] != ""
	switch {
	case stored[moveKey] != "":
		start, err = checkpoint.Decode[source.Start](moveKey, stored[moveKey])
		r.marks[moveKey] = ""
	case !fresh:
		r.start, err = checkpoint.Decode[position](positionKey, stored[positionKey])
	case r.config.Start != nil:
		start = *r.config.Start
	}
	if err != nil {
		return err
	}
	streams := r.config.Mode != CopyOnly
	r.from, err = r.connect(ctx, func(s *server) error {
		at, err := r.start, errors.Join(s.checkSettings()...)
		switch {
		case err != nil || !streams:
		case fresh:
			at, err = s.locate(ctx, start)
		default:
			at, err = s.adopt(ctx, at)
		}
		if err == nil {
			r.start = at
		}
		return err
	})
	if err != nil {
		return err
	}
	if !streams {
		// A position that stayed would one day be streamed from, over newer rows.
		r.start, fresh = position{}, len(stored) == 0 || stored[moveKey] != ""
		r.marks[positionKey] = ""
	}
	if r.tracker, err = newTracker(r.from, r.start); err != nil {
		return err
	}
	r.openCopier()
	if err := r.openCatalog(ctx, fresh); err != nil || !streams {
		return err
	}
	return r.follow(ctx)
}

// follow starts the goroutine that reads the binlog, a few blocks ahead.
func (r *reader) follow(ctx context.Context) error {
	d, err := r.from.resume(ctx, r.start, true)
	if err != nil {
		return err
	}
	r.log.Info("streaming", "from", r.from.Name, "position", r.start.String())
	const ahead = 3
	r.blocks, r.spare = make(chan *block, ahead), make(chan *block, ahead)
	for range ahead {
		r.spare <- &block{}
	}
	context.AfterFunc(ctx, d.interrupt)
	r.running.Go(func() {
		defer d.close()
		for {
			select {
			case b := <-r.spare:
				d.fill(ctx, b)
				failed := b.err != nil
				if r.blocks <- b; failed {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}

func (r *reader) close() {
	r.running.Wait()
	r.closeCopier()
	if r.from != nil {
		r.from.Close()
	}
}

var errCaughtUp = errors.New("caught up")

func (r *reader) run(ctx context.Context) error {
	err := r.atBoundary(ctx)
	for err == nil {
		select {
		case b := <-r.blocks:
			err = r.consume(ctx, b)
			r.spare <- b
		case c := <-r.arrivals():
			if r.chunks = append(r.chunks, c); !r.tracker.open {
				err = r.atBoundary(ctx)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if errors.Is(err, errCaughtUp) {
		return r.flush()
	}
	// What is whole goes out, so that the checkpoint ends just before the cause.
	if !r.emitted && !r.broken && ctx.Err() == nil {
		r.batch.Changes = r.batch.Changes[:r.firstChange]
		r.tracker.open = false
		if flushErr := r.flush(); flushErr != nil {
			return flushErr
		}
	}
	return err
}

func (r *reader) consume(ctx context.Context, b *block) error {
	for i := range b.events {
		e := &b.events[i]
		if precedes(e, r.start.coordinates) {
			continue
		}
		wasOpen := r.tracker.open
		ends, err := r.observe(e)
		if err != nil {
			return fmt.Errorf("%s: the event that ends at %s: %w", r.from.Name, e.end, err)
		}
		if (r.tracker.open || ends) && !wasOpen {
			r.eventTime = e.time
		}
		if err := r.handle(ctx, e); err != nil {
			return err
		}
		if ends {
			r.finish(e)
			r.moved = r.moved || !r.onlyOwn()
			err = r.endTransaction()
		} else if e.kind == replication.HEARTBEAT_EVENT && !r.tracker.open {
			r.eventTime = 0
		}
		if err == nil && !r.tracker.open {
			err = r.atBoundary(ctx)
		}
		if err != nil {
			return err
		}
	}
	if b.err != nil {
		return r.from.explainGap(b.err, r.position())
	}
	if len(r.blocks) == 0 && !r.tracker.open {
		return r.flush()
	}
	return nil
}

// atBoundary does all that may only happen between transactions.
func (r *reader) atBoundary(ctx context.Context) error {
	if r.unfinished > 0 || r.catchUp != nil || r.surveyWanted {
		r.goal = nil
		r.broken = true // until the marks agree with what was emitted again
		if err := r.advanceCopies(ctx); err != nil {
			return err
		}
		if r.broken = false; r.unfinished > 0 {
			return nil
		}
	}
	if !r.request.UntilCaughtUp && r.blocks != nil {
		return nil
	}
	if r.goal == nil {
		head, err := r.from.head(ctx, r.from.Conn)
		if r.goal = &head; err != nil {
			return err
		}
	}
	if r.reached(*r.goal) {
		return errCaughtUp
	}
	return nil
}

// flush emits the batch that is being filled.
func (r *reader) flush() error {
	batch := r.batch
	r.batch, r.firstChange = change.NewBatch(), 0
	r.record(batch)
	if batch.Partial = r.tracker.open; batch.Partial {
		r.emitted = true
	} else {
		r.mark(batch, r.moved || r.at.File != r.storedFile && !r.seeking || len(r.marks) > 0)
	}
	return r.send(batch)
}

// mark gives a batch the marks that are waiting.
func (r *reader) mark(batch *change.Batch, withPosition bool) {
	if withPosition && r.config.Mode != CopyOnly {
		at := r.position()
		r.marks[positionKey], r.moved, r.storedFile = checkpoint.Encode(at), false, at.File
		if !r.tracker.open {
			r.watermark.publish(at)
		}
	}
	if len(r.marks) > 0 {
		batch.Marks, r.marks = r.marks, checkpoint.Entries{}
	}
}

func (r *reader) send(batch *change.Batch) error {
	batch.Stream = r.at.File
	// Events tell their time in whole seconds.
	if when := time.Unix(int64(r.eventTime), 0); r.eventTime != 0 && time.Since(when) > 2*time.Second {
		batch.Progress.Lag = when
	}
	return r.emit(batch)
}

// sendDDL emits table changes, with the state that results from them.
func (r *reader) sendDDL(statement *change.DDL) error {
	if r.audits {
		statement.Tables = slices.DeleteFunc(statement.Tables, func(c change.TableChange) bool { return c.Action == change.BeginCopy || c.Action == change.EndCopy })
	}
	batch := change.NewBatch()
	batch.DDL = statement
	r.marks.Merge(r.history.Marks())
	r.mark(batch, true)
	return r.send(batch)
}

package pipeline

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/route"
	"millrace/sink"
	"millrace/source"
	"millrace/transform"
)

const (
	// queueBytes bounds the batches between the source and the sink. It is also
	// what one commit can take when the sink is the slower side.
	queueBytes = 64 << 20
	// timedQueueBytes is for a sink that commits by the clock, whose queue only has
	// to keep the workers busy.
	timedQueueBytes = 12 << 20
	// queueLength is more batches than fit into queueBytes.
	queueLength = 1024
)

// job is a batch on its way. It enters the queue in source order, and is ready
// once a worker has processed it.
type job struct {
	batch *change.Batch
	bytes int64
	ready chan struct{}
	err   error
	// read holds the changes as the source gave them, if they may be set aside.
	read []change.Change
}

func (j *job) remember() {
	for i := range j.batch.Changes {
		j.batch.Changes[i].Origin = int32(i)
	}
	j.read = slices.Clone(j.batch.Changes)
}

// queue carries jobs from the source to the workers and, in order, to the writer.
type queue struct {
	limit   int
	space   *semaphore.Weighted
	ordered chan *job
	raw     chan *job
}

func newQueue(pace sink.Pace) *queue {
	limit := queueBytes
	if pace.Every > 0 {
		limit = timedQueueBytes
	}
	return &queue{limit, semaphore.NewWeighted(int64(limit)), make(chan *job, queueLength), make(chan *job, queueLength)}
}

func (q *queue) push(ctx context.Context, batch *change.Batch) error {
	j := &job{batch: batch, bytes: int64(min(batch.Footprint(), q.limit)), ready: make(chan struct{})}
	if err := q.space.Acquire(ctx, j.bytes); err != nil {
		return err
	}
	q.raw <- j
	q.ordered <- j
	return nil
}

func (q *queue) done(j *job) {
	j.batch.Release()
	q.space.Release(j.bytes)
}

// attempt runs from the sink's committed state to the first error. reading ends
// the source; the writer then goes on until the queue is empty.
func (p *Pipeline) attempt(reading, writing context.Context, claim *sink.Claim, options Options) error {
	session, state, err := p.Sink.Open(writing, *claim)
	if err != nil {
		return err
	}
	defer session.Close()
	claim.Epoch = state.Epoch
	chain, learned, err := p.chainAt(state.Entries)
	if err != nil {
		return err
	}
	router, err := route.New(p.Rules, options.OnEdit, chain, state.Entries, session, p.Log)
	if err != nil {
		return err
	}
	w := &writer{session: router, dirty: p.Dirty, meter: &p.Meter, marks: checkpoint.Entries{}}
	if chain.Learns() {
		w.learned = learned.Update(state.Entries)
	}
	w.member, _ = p.Source.(source.Member)
	if _, isLog := p.Source.(source.Log); isLog {
		w.settler, _ = p.Dirty.(Settler)
	}
	if state.Entries[checkpoint.StopKey] != "" {
		w.marks[checkpoint.StopKey] = ""
	}

	q := newQueue(session.Pace())
	reading, stopReading := context.WithCancel(reading)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopReading()

	var readErr error
	running.Go(func() {
		defer close(q.ordered)
		defer close(q.raw)
		request := source.Request{
			From: maps.Clone(state.Entries), UntilCaughtUp: options.UntilCaughtUp, Conceals: concealedKeys(chain),
			AcceptLoss: options.AcceptLoss, WasEmpty: options.wasEmpty,
		}
		err := p.Source.Read(reading, request, func(batch *change.Batch) error { return q.push(reading, batch) })
		if reading.Err() == nil {
			readErr = err
		}
	})
	for range runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for j := range q.raw {
				if p.Dirty != nil {
					j.remember()
				}
				if j.batch.DDL == nil {
					j.err = chain.Apply(j.batch)
				}
				close(j.ready)
			}
		})
	}
	if err := w.drain(writing, q); err != nil {
		return err
	}
	return readErr
}

func concealedKeys(chain *transform.Chain) func(*change.Schema) bool {
	return func(table *change.Schema) bool {
		bound, err := chain.Bind(table)
		if err != nil {
			return true
		}
		for _, column := range table.Key {
			if at := bound.Output.FindID(table.Columns[column].ID); at < 0 || bound.Output.Columns[at].Computed {
				return true
			}
		}
		return false
	}
}

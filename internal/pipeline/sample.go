package pipeline

import (
	"context"
	"errors"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// sampleBytes bounds a sample, whatever its limit.
const sampleBytes = 256 << 20

// Record is a change as the source gave it, in memory of its own.
type Record struct {
	Stream string
	change.Change
	// Reason is set if the source could not read it.
	Reason error
}

// Sample reads up to limit changes from a time on, or for the zero time from what the
// source holds. It moves no checkpoint and joins no group.
func (p *Pipeline) Sample(ctx context.Context, from time.Time, only change.Patterns, limit int) ([]Record, error) {
	previewer, ok := p.Source.(source.Previewer)
	if !ok {
		return nil, fault.Invalid(errors.New("this type of source cannot be sampled"))
	}
	var sample []Record
	memory, enough := new(change.Batch), errors.New("the sample is complete")
	request := source.Request{UntilCaughtUp: true, Conceals: func(*change.Schema) bool { return true }}
	err := previewer.Preview(from, only).Read(ctx, request, func(batch *change.Batch) error {
		defer batch.Release()
		changes, rejected := batch.Changes, batch.Rejected
		for len(changes)+len(rejected) > 0 {
			r := Record{Stream: batch.Stream}
			if len(rejected) > 0 && (len(changes) == 0 || rejected[0].Change.Offset < changes[0].Offset) {
				r.Change, r.Reason, rejected = rejected[0].Change, rejected[0].Reason, rejected[1:]
			} else if r.Change, changes = changes[0], changes[1:]; r.Op == change.Cascade {
				continue
			}
			r.Before, r.After = memory.CopyRow(r.Before), memory.CopyRow(r.After)
			if sample = append(sample, r); len(sample) >= limit || memory.Size() > sampleBytes {
				return enough
			}
		}
		return nil
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return sample, err
}

// script is a source that a function plays.
type script struct {
	tables []*change.Schema
	read   func(context.Context, source.Request, func(*change.Batch) error) error
}

func (s script) Check(context.Context) source.Report { return source.Report{Tables: s.tables} }

func (s script) Read(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	return s.read(ctx, request, emit)
}

// with returns the pipeline with another source and another place for dirty records.
func (p *Pipeline) with(from script, dirty Dirty) *Pipeline {
	return &Pipeline{
		Name: p.Name, Source: from, Transforms: p.Transforms, Rules: p.Rules, Sink: p.Sink, Key: p.Key, Table: p.Table,
		Dirty: dirty, Log: p.Log, processors: p.processors, found: p.found,
	}
}

func announce(action change.Action, before, after *change.Schema) *change.Batch {
	batch := change.NewBatch()
	batch.DDL = &change.DDL{Tables: []change.TableChange{{Action: action, Before: before, After: after}}}
	return batch
}

// Load makes the sink's tables hold a sample and nothing else, so the sink must be a
// sandbox. It returns the count of rows, and the records that were rejected.
func (p *Pipeline) Load(ctx context.Context, sample []Record) (int64, []Record, error) {
	var rejected noted
	// With no tables to check, processors for tables that the sample lacks are no mistake.
	loader := p.with(script{read: func(_ context.Context, _ source.Request, emit func(*change.Batch) error) error {
		var batches []*change.Batch
		latest := map[change.TableName]*change.Schema{}
		for _, r := range sample {
			switch was := latest[r.Schema.Table]; {
			case r.Reason != nil:
				continue
			case was == nil:
				batches = append(batches, announce(change.BeginCopy, nil, r.Schema), announce(change.EndCopy, nil, r.Schema))
			case was != r.Schema:
				batches = append(batches, announce(change.Alter, was, r.Schema))
			}
			if last := batches[len(batches)-1]; last.DDL != nil || last.Stream != r.Stream {
				batches = append(batches, &change.Batch{Stream: r.Stream})
			}
			last := batches[len(batches)-1]
			last.Changes, latest[r.Schema.Table] = append(last.Changes, r.Change), r.Schema
		}
		for _, batch := range batches {
			if err := emit(batch); err != nil {
				return err
			}
		}
		return nil
	}}, &rejected)
	err := loader.Run(ctx, Options{UntilCaughtUp: true})
	return loader.Meter.Stats().Committed, rejected, err
}

// noted is a Dirty that keeps positions and reasons.
type noted []Record

func (n *noted) Keep(batch *change.Batch) error {
	for _, r := range batch.Rejected {
		*n = append(*n, Record{batch.Stream, change.Change{Schema: r.Change.Schema, Offset: r.Change.Offset}, r.Reason})
	}
	return nil
}

func (*noted) Sync() error { return nil }

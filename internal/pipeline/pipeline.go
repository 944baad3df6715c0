// Package pipeline is the one run loop. It owns the goroutines, the
// back-pressure, the retries and the shutdown:
//
//	source -> queue -> processors, on every core -> router -> sink
//
// There is one way to recover. After any error the attempt is dropped whole, the
// sink is opened again, and the source resumes from the state that it holds.
package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/route"
	"millrace/sink"
	"millrace/source"
	"millrace/transform"
)

// Pipeline is a source, processors, rules and a sink, ready to run.
type Pipeline struct {
	Name       string
	Source     source.Source
	Transforms []transform.Spec
	Rules      route.Config
	Sink       sink.Sink
	// Dirty, if set, takes the records that processors reject. Without it the
	// first such record stops the pipeline.
	Dirty Dirty
	Log   *slog.Logger
	Meter Meter
}

// Dirty sets rejected records aside.
type Dirty interface {
	// Keep stores the batch's Rejected. It may be given the same record again.
	Keep(batch *change.Batch) error
	// Sync makes all that was kept durable.
	Sync() error
}

// Options are the choices for one run.
type Options struct {
	// UntilCaughtUp ends the run once the source's head is committed.
	UntilCaughtUp bool
	// OnEdit says what to do with tables whose output the file has changed.
	OnEdit route.EditChoice
}

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 15 * time.Second
	// shutdownGrace is the time that the sink has for its last commit.
	shutdownGrace = 30 * time.Second
)

// Run checks the pipeline and runs it until it fails for good, its source ends or
// ctx does. The end of ctx is no error: what was read is committed first.
func (p *Pipeline) Run(ctx context.Context, options Options) error {
	report := p.Check(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if len(report.Problems) > 0 {
		return errors.Join(report.Problems...)
	}
	for _, note := range report.Notes {
		p.Log.Info(note)
	}
	for _, doubt := range report.Doubts {
		p.Log.Warn(doubt.Error())
	}

	writing, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(shutdownGrace, func() {
			abandon(errors.New("the sink did not finish in time; the next run resumes from its last commit"))
		})
	})()

	claim := sink.Claim{AcceptChange: options.OnEdit != route.StopOnEdit}
	for delay := firstRetry; ; {
		started := time.Now()
		err := p.attempt(ctx, writing, &claim, options)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, route.ErrRecopy) || errors.Is(err, checkpoint.ErrStale):
			delay = 0
		case !fault.IsTransient(err):
			p.recordStop(writing, claim.Epoch, err)
			return err
		case ctx.Err() != nil:
			return err
		default:
			if delay = min(2*delay, lastRetry); delay == 0 || time.Since(started) > lastRetry {
				delay = firstRetry
			}
			p.Log.Warn("trying again", "after", delay, "error", err)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
	}
}

// recordStop leaves the reason for `status` and `skip-ddl`, if the sink can take it.
func (p *Pipeline) recordStop(ctx context.Context, epoch int64, cause error) {
	view, err := p.Sink.View(ctx)
	if err == nil {
		version := view.State().Version
		view.Close()
		if epoch == 0 || version.Epoch != epoch {
			return
		}
		err = p.Sink.Amend(ctx, version, checkpoint.Entries{checkpoint.StopKey: checkpoint.Encode(checkpoint.StopFor(cause))})
	}
	if err != nil {
		p.Log.Debug("the reason for the stop was not stored", "error", err)
	}
}

// Check tests everything that can be tested without writing. The report's tables
// are those of the target.
func (p *Pipeline) Check(ctx context.Context) source.Report {
	report := p.Source.Check(ctx)
	tables := report.Tables
	report.Tables = nil
	chain, err := transform.New(p.Transforms)
	var problems []error
	switch {
	case err != nil:
		problems = []error{err}
	case len(tables) > 0:
		if problems = chain.Check(tables); len(problems) == 0 {
			report.Tables, problems = route.Check(p.Rules, chain, tables)
		}
	}
	report.Problems = append(append(report.Problems, problems...), p.Sink.Check(ctx, report.Tables)...)
	return report
}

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
	"fmt"
	"log/slog"
	"slices"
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
	// Key names the output fields that identify a row of a topic. Versioned says
	// that the sink chooses among a key's rows by a version.
	Key       []string
	Versioned bool
	// Table, if set, is the sink's name for the one target.
	Table change.TableName
	// Dirty, if set, takes the records that processors or the sink reject.
	// Without it the first such record stops the pipeline.
	Dirty Dirty
	Log   *slog.Logger
	Meter Meter

	processors *transform.Chain
	// found holds fields that records have shown, and that may not be stored yet.
	found transform.Learned
}

// Dirty sets rejected records aside.
type Dirty interface {
	// Keep stores the batch's Rejected. It may be given the same record again.
	Keep(batch *change.Batch) error
	// Sync makes all that was kept durable.
	Sync() error
}

// Settler is a Dirty that drops a record once it has been read again and written,
// as after a correction of the file, so that a replay does not write it twice.
type Settler interface {
	// Pass notes the changes that came through the processors.
	Pass(batch *change.Batch) error
	// Settle follows each commit. It drops the records that were passed and not kept.
	Settle() error
}

// Options are the choices for one run.
type Options struct {
	// UntilCaughtUp ends the run once the source's head is committed.
	UntilCaughtUp bool
	// OnEdit says what to do with tables whose output the file has changed.
	OnEdit route.EditChoice
	// AcceptLoss goes on past records that the source no longer has.
	AcceptLoss bool

	wasEmpty bool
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
	for ; ctx.Err() == nil && len(report.Problems) == 0 && slices.Contains(report.Doubts, errNoRecords); report = p.Check(ctx) {
		if options.UntilCaughtUp {
			return nil
		}
		if !options.wasEmpty {
			p.Log.Info("waiting for a first record to infer the fields from")
		}
		options.wasEmpty = true
		sleep(ctx, time.Second)
	}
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
	if member, ok := p.Source.(source.Member); ok {
		claim.Shared = member.Shared()
		defer member.Leave()
	}
	for delay := firstRetry; ; {
		started := time.Now()
		err := p.attempt(ctx, writing, &claim, options)
		switch {
		case err == nil:
			return nil
		case p.learn(err) || errors.Is(err, source.ErrRestart) || errors.Is(err, route.ErrRecopy) || errors.Is(err, checkpoint.ErrStale):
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
		if sleep(ctx, delay); ctx.Err() != nil {
			return nil
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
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
	var problems []error
	chain, err := p.Chain(ctx)
	var unsure error
	if errors.Is(err, errNoRecords) || errors.Is(err, errNoState) {
		unsure, err = err, nil
	}
	switch {
	case err != nil && len(report.Problems) == 0:
		problems = []error{err}
	case err == nil && len(tables) > 0:
		if problems = chain.Check(tables); len(problems) == 0 {
			report.Tables, problems = route.Check(p.Rules, chain, tables)
		} else if unsure != nil {
			report.Doubts, problems = append(report.Doubts, unsure), nil
		}
	}
	if place, ok := p.Dirty.(interface{ Load(context.Context) error }); ok && len(report.Problems) == 0 {
		if err := place.Load(ctx); err != nil {
			problems = append(problems, fmt.Errorf("dirty: %w", err))
		}
	}
	report.Problems = append(append(report.Problems, problems...), p.Sink.Check(ctx, report.Tables)...)
	return report
}

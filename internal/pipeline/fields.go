package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
	"millrace/transform"
)

// inferFrom is how many records decide the first types of inferred fields.
const inferFrom = 1000

// These leave the inferred fields unknown, so a processor may yet turn out right.
var (
	errNoRecords = fault.Fix(errors.New("the source has no record to infer the fields from"), "produce one, or list `fields` in parse_json; a run waits for the first")
	errNoState   = errors.New("the inferred fields cannot be read from the sink")
)

// chainAt returns the processors with the fields of a checkpoint and those found since.
func (p *Pipeline) chainAt(stored checkpoint.Entries) (_ *transform.Chain, _ transform.Learned, err error) {
	if p.processors == nil {
		if p.processors, err = transform.New(p.Transforms); err != nil {
			return nil, nil, err
		}
	}
	learned, err := transform.LearnedIn(stored)
	setting := transform.Setting{Target: p.Target, Key: p.Key, Learned: learned.Plus(p.found), Log: p.Log}
	return p.processors.In(setting), setting.Learned, err
}

// Target returns the sink's name for a table of the source.
func (p *Pipeline) Target(table change.TableName) change.TableName {
	if p.Table.Name != "" {
		return p.Table
	}
	return p.Rules.Target(table)
}

// Chain returns the processors as a run would start with them. Fields that are
// inferred come from the sink's state, or before the first run from a sample. If they
// stay unknown, there is both a chain and an error.
func (p *Pipeline) Chain(ctx context.Context) (*transform.Chain, error) {
	chain, _, err := p.chainAt(nil)
	if err != nil || !chain.Learns() {
		return chain, err
	}
	view, err := p.Sink.View(ctx)
	if err != nil { // the sink's check tells why
		return chain, errNoState
	}
	stored := view.State().Entries
	view.Close()
	chain, learned, err := p.chainAt(stored)
	if p.found = learned; err != nil || len(learned) > 0 {
		return chain, err
	}
	if _, can := p.Source.(source.Previewer); !can {
		return chain, nil
	}
	sample, err := p.Sample(ctx, time.Time{}, nil, inferFrom)
	switch {
	case err != nil:
		return chain, err
	case len(sample) == 0:
		return chain, errNoRecords
	}
	return p.infer(sample)
}

// ChainFor is Chain with the fields of a sample as well. It does without a sink that
// cannot be reached.
func (p *Pipeline) ChainFor(ctx context.Context, sample []Record) (*transform.Chain, error) {
	if chain, err := p.Chain(ctx); chain == nil {
		return nil, err
	}
	return p.infer(sample)
}

func (p *Pipeline) infer(sample []Record) (*transform.Chain, error) {
	chain, _, err := p.chainAt(nil)
	if err != nil {
		return nil, err
	}
	var changes []change.Change
	for _, r := range sample {
		if r.Reason == nil {
			changes = append(changes, r.Change)
		}
	}
	p.found = chain.Learn(changes)
	chain, _, err = p.chainAt(nil)
	return chain, err
}

// learn takes in the fields of an error that is a discovery, and reports whether it is.
func (p *Pipeline) learn(err error) bool {
	discovery, is := errors.AsType[*transform.Discovery](err)
	if is {
		p.found = p.found.Plus(discovery.Fields)
	}
	return is
}

// process returns what the processors make of changes, whatever fields they hold.
func (p *Pipeline) process(stored checkpoint.Entries, changes []change.Change) (*change.Batch, error) {
	for {
		chain, _, err := p.chainAt(stored)
		if err != nil {
			return nil, err
		}
		batch := change.NewBatch()
		batch.Changes = slices.Clone(changes)
		if err := chain.Apply(batch); !p.learn(err) {
			return batch, err
		}
	}
}

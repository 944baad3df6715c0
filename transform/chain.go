// Package transform runs a pipeline's processors over its changes.
//
// A chain is bound once to each version of a table. Binding gives every value a
// slot, and turns the processors into steps that fill slots. A row is loaded into
// the first slots, the steps run, and the output is picked from the slots, so
// renaming or dropping a field costs nothing per row.
package transform

import (
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"slices"
	"sync"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Chain is a pipeline's processors, in order. It is safe for concurrent use.
type Chain struct {
	stages  []stage
	setting Setting
	// draft marks the first stages of a chain, whose output reaches no sink.
	draft bool
	bound sync.Map // *change.Schema to *Bound
}

// Setting is what a chain knows of the pipeline around it.
type Setting struct {
	// Target names a table's target. Without it, tables keep their names.
	Target func(change.TableName) change.TableName
	// Key names the output fields that identify a row, for tables that have no key.
	Key []string
	// Learned holds the fields that were found in the records so far.
	Learned Learned
	// Log takes the alerts about new keys.
	Log *slog.Logger
}

// Bound is a chain as it applies to one version of a table.
type Bound struct {
	// Output is the input schema itself if no processor applies.
	Output *change.Schema
	// Fingerprint stands for the settings of the processors that apply. It is
	// empty if none does.
	Fingerprint string
	// FilterInputs lists the IDs of the source's columns that filters depend on.
	FilterInputs []int

	steps   []step
	fanOuts map[int]fanOut // each in the place of a nil step
	slots   int
	outputs []int   // the slot of each output column
	fields  []field // one for each output column
	masked  []field // as they were before their masks
}

// step works on the frame's slots. It returns errFiltered to drop the row.
type step func(*frame) error

// fanOut calls rest once for each row that it makes of the frame's.
type fanOut func(f *frame, rest func() error) error

var errFiltered = errors.New("filtered")

// New checks what can be checked without a schema.
func New(specs []Spec) (*Chain, error) {
	chain, learners := &Chain{}, 0
	for i := range specs {
		s, err := newStage(&specs[i])
		if err != nil {
			return nil, err
		}
		if p := specs[i].ParseJSON; p != nil && p.onNewKey() == addKeys {
			learners++
			s.learns = learners
		}
		chain.stages = append(chain.stages, s)
	}
	return chain, nil
}

// In returns the chain as it is in a pipeline.
func (c *Chain) In(setting Setting) *Chain { return &Chain{stages: c.stages, setting: setting} }

// Bind resolves names and checks types. It returns the same Bound for the same schema.
func (c *Chain) Bind(in *change.Schema) (*Bound, error) {
	cached, ok := c.bound.Load(in)
	if !ok {
		bound, err := c.bind(in)
		if err != nil {
			return nil, err
		}
		cached, _ = c.bound.LoadOrStore(in, bound)
	}
	bound, _ := cached.(*Bound)
	return bound, nil
}

func (c *Chain) bind(in *change.Schema) (*Bound, error) {
	stages := slices.DeleteFunc(slices.Clone(c.stages), func(s stage) bool { return !s.tables.Selects(in.Table) })
	keys := len(c.setting.Key) > 0 && len(in.Key) == 0 && !c.draft
	if len(stages) == 0 && !keys {
		return &Bound{Output: in}, nil
	}
	b := newBinder(in, c.setting)
	for _, s := range stages {
		b.stage, b.learns, b.reads = s.name, s.learns, nil
		if err := s.processor.bind(b); err != nil {
			return nil, fault.Invalid(fmt.Errorf("%s, on %s: %w", s.name, in.Table, err))
		}
	}
	if c.draft {
		return b.output(), nil
	}
	if keys {
		if err := b.setKey(); err != nil {
			return nil, fault.Invalid(fmt.Errorf("sink.primary_key, on %s: %w", in.Table, err))
		}
		stages = append(stages, stage{digest: fmt.Appendf(nil, "key %q", c.setting.Key)})
	}
	bound, err := b.finish()
	if err != nil {
		return nil, fault.Invalid(fmt.Errorf("transforms, on %s: %w", in.Table, err))
	}
	bound.Fingerprint = fingerprint(stages)
	return bound, nil
}

// Check binds every table, and reports each processor whose `tables` match none.
func (c *Chain) Check(tables []*change.Schema) []error {
	var problems []error
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Table.String()
		if _, err := c.Bind(table); err != nil {
			problems = append(problems, err)
		}
	}
	for _, s := range c.stages {
		for _, pattern := range s.tables {
			if !pattern.Excludes() && !slices.ContainsFunc(tables, func(t *change.Schema) bool { return pattern.Matches(t.Table) }) {
				problems = append(problems, fault.Invalid(fault.Fix(fmt.Errorf("%s: %q matches no table of the source", s.name, pattern),
					"correct `tables`; the nearest name is %q", fault.Nearest(pattern.String(), names))))
			}
		}
		if len(tables) > 0 && slices.ContainsFunc(s.tables, change.Pattern.Excludes) &&
			!slices.ContainsFunc(tables, func(t *change.Schema) bool { return s.tables.Selects(t.Table) }) {
			problems = append(problems, fault.Invalid(fault.Fix(fmt.Errorf("%s: `tables` excludes every table", s.name), "correct it, or remove the processor")))
		}
	}
	return problems
}

// Apply rewrites the batch's changes in order, and moves those that cannot be
// processed to its Rejected. An update that leaves a filter becomes a delete, and
// one that enters it an insert. A cascade skips the filters.
//
// If the records hold fields that the chain has yet to learn, the error is a
// *Discovery and the batch is of no further use.
func (c *Chain) Apply(batch *change.Batch) error {
	if len(c.stages) == 0 && len(c.setting.Key) == 0 {
		return nil
	}
	var (
		schema *change.Schema
		bound  *Bound
		f      = frame{batch: batch, learned: c.setting.Learned}
		all    = batch.Changes
		kept   = all[:0]
	)
	for i, in := range all {
		if in.Schema != schema {
			var err error
			if bound, err = c.Bind(in.Schema); err != nil {
				return err
			}
			schema, f.slots = in.Schema, slices.Grow(f.slots[:0], bound.slots)[:bound.slots]
			if len(bound.fanOuts) > 0 { // the output may overtake the input
				kept = append(make([]change.Change, 0, len(all)), kept...)
			}
		}
		if bound.Output == schema {
			kept = append(kept, in)
			continue
		}
		var err error
		if kept, err = bound.apply(&f, kept, &all[i]); err != nil {
			batch.Rejected = append(batch.Rejected, change.Rejected{Change: in, Reason: err})
		}
	}
	clear(all[min(len(kept), len(all)):])
	if batch.Changes = kept; f.discovery != nil {
		return f.discovery
	}
	return nil
}

// apply appends what becomes of a change: all of it, or with an error nothing.
func (b *Bound) apply(f *frame, kept []change.Change, in *change.Change) ([]change.Change, error) {
	c := *in
	f.op, f.sparse, f.time, f.rows, c.Schema = c.Op, c.Sparse, c.Time, f.rows[:0], b.Output
	if err := b.run(f, c.Before); err != nil {
		return kept, err
	}
	old := len(f.rows)
	f.sparse = false
	if err := b.run(f, c.After); err != nil {
		return kept, err
	}
	if c.Op == change.Cascade && len(f.rows) > 0 || c.Op == change.Update && old == 1 && len(f.rows) == 2 {
		if c.Before = f.rows[0]; c.After != nil {
			c.After = f.rows[old]
		}
		return append(kept, c), nil
	}
	for i, row := range f.rows {
		if c.Op, c.Before, c.After = f.op, nil, row; i < old {
			c.Op, c.Before, c.After = change.Delete, row, nil
		} else if c.Op == change.Update {
			c.Op = change.Insert
		}
		if len(f.rows) > 1 {
			c.Part = uint16(i + 1)
		}
		if in.Part == 0 || int(in.Part) == i+1 {
			kept = append(kept, c)
		}
	}
	return kept, nil
}

// run adds to f.rows what the steps make of a row, which may be nil.
func (b *Bound) run(f *frame, row change.Row) error {
	if row == nil {
		return nil
	}
	copy(f.slots, row)
	return b.runFrom(f, 0)
}

func (b *Bound) runFrom(f *frame, first int) error {
	for i := first; i < len(b.steps); i++ {
		step := b.steps[i]
		if step == nil {
			return b.fanOuts[i](f, func() error { return b.runFrom(f, i+1) })
		}
		if err := step(f); err != nil {
			if errors.Is(err, errFiltered) {
				return nil
			}
			return err
		}
	}
	out := f.batch.NewRow(len(b.outputs))
	for i, slot := range b.outputs {
		out[i] = f.slots[slot]
	}
	f.rows = append(f.rows, out)
	return nil
}

// frame is one goroutine's working memory.
type frame struct {
	batch *change.Batch
	// These describe the change at hand.
	op     change.Op
	sparse bool
	time   int64
	rows   []change.Row // its output so far

	slots   []change.Value
	scratch []byte
	json    jx.Decoder
	mask    *Mask // whose key mac has
	mac     hash.Hash
	// failure is the first error of the expression that is being evaluated.
	failure error

	learned   Learned
	discovery *Discovery
}

// keep returns the batch's own copy of text that was appended to f.scratch[:0].
func (f *frame) keep(text []byte) change.Value {
	f.scratch = text
	return f.batch.CopyBytes(text)
}

// fail records why a value cannot be computed, and returns NULL in its place.
func (f *frame) fail(err error) change.Value {
	if f.failure == nil {
		f.failure = err
	}
	return change.Null
}

// failed returns and clears the recorded error.
func (f *frame) failed() error {
	err := f.failure
	f.failure = nil
	return err
}

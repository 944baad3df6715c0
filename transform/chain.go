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
	"slices"
	"sync"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Chain is a pipeline's processors, in order. It is safe for concurrent use.
type Chain struct {
	stages []stage
	bound  sync.Map // *change.Schema to *Bound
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
	slots   int
	outputs []int // the slot of each output column
}

// step works on the frame's slots. It returns errFiltered to drop the row.
type step func(*frame) error

var errFiltered = errors.New("filtered")

// New checks what can be checked without a schema.
func New(specs []Spec) (*Chain, error) {
	chain := &Chain{}
	for i := range specs {
		s, err := newStage(&specs[i])
		if err != nil {
			return nil, err
		}
		chain.stages = append(chain.stages, s)
	}
	return chain, nil
}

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
	if len(stages) == 0 {
		return &Bound{Output: in}, nil
	}
	b := newBinder(in)
	for _, s := range stages {
		b.stage = s.name
		if err := s.processor.bind(b); err != nil {
			return nil, fault.Invalid(fmt.Errorf("%s, on %s: %w", s.name, in.Table, err))
		}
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
func (c *Chain) Apply(batch *change.Batch) error {
	if len(c.stages) == 0 {
		return nil
	}
	var (
		schema *change.Schema
		bound  *Bound
		f      = frame{batch: batch}
		kept   = batch.Changes[:0]
	)
	for _, in := range batch.Changes {
		if in.Schema != schema {
			var err error
			if bound, err = c.Bind(in.Schema); err != nil {
				return err
			}
			schema, f.slots = in.Schema, slices.Grow(f.slots[:0], bound.slots)[:bound.slots]
		}
		if bound.Output == schema {
			kept = append(kept, in)
			continue
		}
		out, err := bound.apply(&f, in)
		if err != nil {
			batch.Rejected = append(batch.Rejected, change.Rejected{Change: in, Reason: err})
		} else if out.Image() != nil {
			kept = append(kept, out)
		}
	}
	clear(batch.Changes[len(kept):])
	batch.Changes = kept
	return nil
}

func (b *Bound) apply(f *frame, c change.Change) (_ change.Change, err error) {
	f.op, c.Schema = c.Op, b.Output
	if c.Before != nil {
		if c.Before, err = b.run(f, c.Before); err != nil {
			return c, err
		}
	}
	if c.After != nil {
		if c.After, err = b.run(f, c.After); err != nil {
			return c, err
		}
	}
	switch {
	case c.Op == change.Update && c.Before == nil:
		c.Op = change.Insert
	case c.Op == change.Update && c.After == nil:
		c.Op = change.Delete
	}
	return c, nil
}

// run returns the output row, or nil if a filter drops it.
func (b *Bound) run(f *frame, row change.Row) (change.Row, error) {
	copy(f.slots, row)
	for _, step := range b.steps {
		if err := step(f); err != nil {
			if errors.Is(err, errFiltered) {
				return nil, nil
			}
			return nil, err
		}
	}
	out := f.batch.NewRow(len(b.outputs))
	for i, slot := range b.outputs {
		out[i] = f.slots[slot]
	}
	return out, nil
}

// frame is one goroutine's working memory.
type frame struct {
	batch   *change.Batch
	op      change.Op
	slots   []change.Value
	scratch []byte
	json    jx.Decoder
	// failure is the first error of the expression that is being evaluated.
	failure error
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

package transform

import (
	"errors"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Filter keeps the rows for which an expression is true, not false or NULL.
type Filter struct {
	Expr Expression `yaml:"expr,required,shorthand"`
}

func (p *Filter) bind(b *binder) error {
	e, err := p.Expr.compile(b)
	if err != nil {
		return err
	}
	if err := e.checkCondition(); err != nil {
		return err
	}
	if e.unstable && (b.in.SQL != nil || len(b.in.Key) > 0) {
		return fault.Fix(errors.New("the filter depends on more than the row, so a later update or delete could miss its row"),
			"compare with a fixed time; to leave out an operation, use a `dml` rule")
	}
	b.bound.FilterInputs = union(b.bound.FilterInputs, e.Inputs)
	stage, reads := b.stage, b.reads
	b.addStep(func(f *frame) error {
		// An old row that cannot be judged passes: at worst its delete finds nothing.
		if f.op == change.Cascade || f.sparse && (f.op == change.Update || slices.ContainsFunc(reads, func(read field) bool { return f.slots[read.slot].IsNull() })) {
			return nil
		}
		switch v := e.eval(f); {
		case f.failure != nil:
			return fmt.Errorf("%s: %w", stage, f.failed())
		case !isTrue(v):
			return errFiltered
		}
		return nil
	})
	return nil
}

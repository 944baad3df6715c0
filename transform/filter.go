package transform

import (
	"errors"
	"fmt"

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
		return fault.Fix(errors.New("the filter depends on the clock, so a later update or delete could miss its row"), "compare with a fixed time")
	}
	b.bound.FilterInputs = union(b.bound.FilterInputs, e.Inputs)
	stage := b.stage
	b.addStep(func(f *frame) error {
		if f.op == change.Cascade {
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

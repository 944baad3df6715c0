package transform

import (
	"fmt"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

var variables = []string{"$source_database", "$source_table", "$target_database", "$target_table", "$operation", "$event_time"}

// variable returns a fact about a change that is not in its row.
func (b *binder) variable(name string) (*expression, error) {
	source, target := b.in.Table, b.in.Table
	if b.setting.Target != nil {
		target = b.setting.Target(source)
	}
	for i, value := range []string{source.Database, source.Name, target.Database, target.Name} {
		if name == variables[i] {
			return constant(text, change.TextValue(value)), nil
		}
	}
	switch name {
	case "$operation":
		return &expression{Column: text.column(), unstable: true, eval: func(f *frame) change.Value { return change.TextValue(f.op.String()) }}, nil
	case "$event_time":
		return &expression{Column: timestamp.column(), unstable: true, eval: func(f *frame) change.Value {
			if f.time <= 0 {
				return change.Null
			}
			return change.IntValue(f.time)
		}}, nil
	}
	return nil, fault.Fix(fmt.Errorf("there is no variable %s", name), "did you mean %s? The variables are %s", fault.Nearest(name, variables), strings.Join(variables, ", "))
}

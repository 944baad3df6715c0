package transform

import (
	"errors"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Assign sets, renames, drops and selects fields, in that order.
type Assign struct {
	Set    []Assignment `yaml:"set"`
	Rename []Renaming   `yaml:"rename"`
	Drop   []string     `yaml:"drop"`
	Select []string     `yaml:"select"`
}

// Assignment gives a field the value of an expression, or a constant. Each sees
// the assignments before it.
type Assignment struct {
	Name  string      `yaml:",key"`
	Expr  *Expression `yaml:"expr,shorthand"`
	Value *string     `yaml:"value"`
	Type  *Type       `yaml:"type"`
}

// Renaming gives a field another name. All happen at once, so names can swap.
type Renaming struct {
	From string `yaml:",key"`
	To   string `yaml:"to,required,shorthand"`
}

// Validate checks that the value has one origin.
func (a *Assignment) Validate() error {
	if (a.Expr == nil) == (a.Value == nil) {
		return fault.Fix(errors.New("a field is set from `expr` or from `value`"), "give exactly one of the two")
	}
	return nil
}

func (p *Assign) bind(b *binder) error {
	for _, a := range p.Set {
		if err := a.bind(b); err != nil {
			return fmt.Errorf("set %q: %w", a.Name, err)
		}
	}
	if err := p.rename(b); err != nil {
		return err
	}
	for _, name := range p.Drop {
		dropped, err := b.find(name)
		if err != nil {
			return err
		}
		b.fields = slices.DeleteFunc(b.fields, func(f field) bool { return f.ID == dropped.ID })
	}
	if p.Select == nil {
		return nil
	}
	var selected []field
	for _, name := range p.Select {
		f, err := b.find(name)
		if err != nil {
			return err
		}
		selected = append(selected, f)
	}
	return b.setFields(selected)
}

func (p *Assign) rename(b *binder) error {
	renamed := slices.Clone(b.fields)
	for _, r := range p.Rename {
		if _, err := b.find(r.From); err != nil {
			return err
		}
		renamed[b.index(r.From)].Name = r.To
	}
	return b.setFields(renamed)
}

func (b *binder) setFields(fields []field) error {
	b.fields = fields
	for i, f := range fields {
		if f.Name == "" || b.index(f.Name) != i {
			return fault.Fix(fmt.Errorf("the name %q is empty, or is that of two fields", f.Name), "give each field a name of its own")
		}
	}
	return nil
}

var errNullKey = fault.Fix(errors.New("the key is NULL"), "give the expression a fallback with ??")

func (a *Assignment) bind(b *binder) error {
	b.reads = nil
	e, err := a.compile(b)
	if err != nil {
		return err
	}
	at := b.index(a.Name)
	if at < 0 {
		b.compute(a.Name, e)
		return nil
	}
	old := b.fields[at]
	if b.isUnique(old) && (e.unstable || len(e.Inputs) == 0) {
		return fault.Fix(errors.New("it is a key or unique column, and the value does not follow from the row"), "compute it from the row's own fields")
	}
	if b.isUnique(old) && slices.ContainsFunc(b.reads, func(f field) bool { return f.lossy }) {
		return errLossyKey(old.Name)
	}
	if b.isUnique(old) && e.Type == change.String {
		e.SQL = textColumn(&old.Column, max(textLength(&old.Column), 255))
	}
	if eval := e.eval; b.isKey(old) {
		e.eval = func(f *frame) change.Value {
			v := eval(f)
			if v.IsNull() && f.op != change.Cascade {
				return f.fail(errNullKey)
			}
			return v
		}
	}
	b.compute(a.Name, e)
	return nil
}

func (a *Assignment) compile(b *binder) (e *expression, err error) {
	if a.Value != nil {
		e = constant(text, change.TextValue(*a.Value))
	} else if e, err = a.Expr.compile(b); err != nil {
		return nil, err
	}
	if a.Type != nil {
		return e.as(*a.Type)
	}
	if e.isNil() {
		return nil, fault.Fix(errors.New("nil has no type"), "add `type`")
	}
	return e, nil
}

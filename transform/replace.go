package transform

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Replace puts one text in place of every occurrence of another.
type Replace struct {
	Field string `yaml:"field,required"`
	Find  string `yaml:"find,required"`
	With  string `yaml:"with,required"`
}

// Validate refuses a search for nothing.
func (r *Replace) Validate() error {
	if r.Find == "" {
		return fault.Fix(errors.New("`find` is empty"), "give the text to replace")
	}
	return nil
}

func (r *Replace) bind(b *binder) error {
	from, err := b.find(r.Field)
	if err != nil {
		return err
	}
	kind := typeOf(&from.Column)
	if !kind.isText() {
		return fault.Fix(fmt.Errorf("%q is a %s, not text", from.Name, kind), "make it a string with `assign` first")
	}
	if kind.Kind == change.JSON {
		kind.Kind = change.String // the result need not be JSON
	}
	value, err := readAs(from, kind)
	if err != nil {
		return err
	}
	replaced := value.then(kind, r.replace)
	if kind.Kind == change.String {
		length, find, with := textLength(&from.Column), utf8.RuneCountInString(r.Find), utf8.RuneCountInString(r.With)
		replaced.SQL = textColumn(&from.Column, length+length/find*max(with-find, 0))
	}
	b.compute(from.Name, replaced)
	return nil
}

func (r *Replace) replace(f *frame, v change.Value) change.Value {
	before, rest, found := strings.Cut(v.Text(), r.Find)
	if !found {
		return v
	}
	out := f.scratch[:0]
	for ; found; before, rest, found = strings.Cut(rest, r.Find) {
		out = append(append(out, before...), r.With...)
	}
	return f.keep(append(out, before...))
}

package transform

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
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
	// Regex makes Find an RE2 expression, whose groups With names as $1 or $name.
	Regex      bool `yaml:"regex"`
	IgnoreCase bool `yaml:"ignore_case"`
}

// Validate refuses a search for nothing.
func (r *Replace) Validate() error {
	if r.Find == "" {
		return fault.Fix(errors.New("`find` is empty"), "give the text to replace")
	}
	_, _, err := r.compile()
	return err
}

// A number ends at its last digit, where regexp would read $1x as one name.
var groupReference = regexp.MustCompile(`\$(?:\$|\d+|\{\w+\}|\w+)`)

// compile returns the search as an expression, and the template of its replacement.
func (r *Replace) compile() (*regexp.Regexp, string, error) {
	find, with := r.Find, r.With
	if !r.Regex {
		find, with = regexp.QuoteMeta(find), strings.ReplaceAll(with, "$", "$$")
	}
	if r.IgnoreCase {
		find = "(?i)" + find
	}
	re, err := regexp.Compile(find)
	if err != nil {
		return nil, "", fault.Fix(err, "use the syntax of RE2, which has no lookaround and no backreferences")
	}
	with = groupReference.ReplaceAllStringFunc(with, func(reference string) string {
		name := strings.Trim(reference, "${}")
		if name == "" {
			return reference
		}
		if number, notNumber := strconv.Atoi(name); re.SubexpIndex(name) < 0 && (notNumber != nil || number > re.NumSubexp()) {
			err = fault.Fix(fmt.Errorf("`find` has no group %s", reference), "put it in parentheses, or write $$ for a dollar sign")
		}
		return "${" + name + "}"
	})
	return re, with, err
}

func (r *Replace) bind(b *binder) error {
	from, err := b.use(r.Field)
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
	replace := r.replace
	if r.Regex || r.IgnoreCase {
		re, with, err := r.compile()
		if err != nil {
			return err
		}
		replace = func(f *frame, v change.Value) change.Value {
			text := re.ReplaceAllString(v.Text(), with)
			f.batch.Hold(len(text))
			return change.TextValue(text)
		}
	}
	replaced := value.then(kind, replace)
	replaced.unstable = from.unstable
	if kind.Kind == change.String {
		length, find, with := textLength(&from.Column), utf8.RuneCountInString(r.Find), utf8.RuneCountInString(r.With)
		longest := length + length/find*max(with-find, 0)
		if r.Regex { // it can match between any two characters, and a group repeats its match
			longest = length * (1 + 2*with)
		}
		replaced.SQL = textColumn(&from.Column, longest)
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

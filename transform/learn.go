package transform

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
)

// The choices for ParseJSON.NewKeys.
const addKeys, ignoreKeys, alertKeys = "add", "ignore", "alert"

const (
	// defaultFields is how many fields a parse_json adds unless it is told otherwise.
	// A MySQL row has no room for many more text columns.
	defaultFields = 150
	mostFields    = 10_000
	learnedPrefix = "fields/"
)

// Found is a key of the records that has become a field.
type Found struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Learned holds the fields that each learning parse_json has found, in the order
// of their columns. It is part of the checkpoint, and is never changed in place.
type Learned map[int][]Found

// LearnedIn reads the learned fields of a checkpoint.
func LearnedIn(stored checkpoint.Entries) (Learned, error) {
	learned := Learned{}
	for key, entry := range stored.Under(learnedPrefix) {
		stage, _ := strconv.Atoi(key)
		var err error
		if learned[stage], err = checkpoint.Decode[[]Found](learnedPrefix+key, entry); err != nil {
			return nil, err
		}
	}
	return learned, nil
}

// Update returns the entries that turn the stored fields into these.
func (l Learned) Update(stored checkpoint.Entries) checkpoint.Entries {
	update := checkpoint.Entries{}
	for stage, fields := range l {
		if key, entry := learnedPrefix+strconv.Itoa(stage), checkpoint.Encode(fields); stored[key] != entry {
			update[key] = entry
		}
	}
	return update
}

// Plus returns these fields, followed by those of more whose names are free. A long
// that more has as a decimal becomes that.
func (l Learned) Plus(more Learned) Learned {
	sum := Learned{}
	maps.Copy(sum, l)
	for stage, fields := range more {
		for _, found := range fields {
			switch at := indexFound(sum[stage], found.Name); {
			case at < 0:
				sum[stage] = append(slices.Clip(sum[stage]), found)
			case sum[stage][at] == Found{found.Name, long} && found.Type.Kind == change.Decimal:
				sum[stage] = slices.Clone(sum[stage])
				sum[stage][at] = found
			}
		}
	}
	return sum
}

// indexFound ignores case, as MySQL and most query engines do.
func indexFound(fields []Found, name string) int {
	return slices.IndexFunc(fields, func(f Found) bool { return strings.EqualFold(f.Name, name) })
}

// Discovery is the error of a batch whose records hold fields that are not learned.
type Discovery struct{ Fields Learned }

func (*Discovery) Error() string { return "the records hold new fields" }

// Learns reports whether the records decide some of the chain's fields.
func (c *Chain) Learns() bool {
	return slices.ContainsFunc(c.stages, func(s stage) bool { return s.learns > 0 })
}

// Learn returns the chain's learned fields with those of a sample. It works while
// later processors still name fields that are unknown.
func (c *Chain) Learn(sample []change.Change) Learned {
	setting := c.setting
	for i, s := range c.stages {
		if s.learns == 0 {
			continue
		}
		batch := &change.Batch{Changes: slices.Clone(sample)}
		if found, ok := errors.AsType[*Discovery](c.In(setting).first(i + 1).Apply(batch)); ok {
			setting.Learned = setting.Learned.Plus(found.Fields)
		}
	}
	return setting.Learned
}

func (p *ParseJSON) onNewKey() string {
	if len(p.Fields) == 0 {
		return cmp.Or(p.NewKeys, addKeys)
	}
	return cmp.Or(p.NewKeys, ignoreKeys)
}

// watchKeys adds the learned fields, and the handler for keys that no field reads.
// A key that a listed field reads from inside, such as user for user.email, is not
// new: as a field it would carry that value past its mask.
func (t *jsonTree) watchKeys() error {
	b, policy := t.binder, t.onNewKey()
	if policy == ignoreKeys {
		return nil
	}
	at := t.KeysAt.steps
	if t.Explode.text != "" {
		t.root.at(t.Explode.steps)
		if t.KeysAt.text == "" && len(t.Explode.steps) == 0 {
			at = []pathStep{eachElement}
		}
	}
	node, _ := t.node(at)
	for _, found := range b.setting.Learned[b.learns] {
		step := pathStep{found.Name, -1}
		if b.index(found.Name) < 0 && !slices.ContainsFunc(node.children, func(c *jsonNode) bool { return c.pathStep == step }) {
			if err := t.add(JSONField{Name: found.Name, Type: found.Type, learns: b.learns}, append(slices.Clip(at), step)); err != nil {
				return err
			}
		}
	}
	w := &keyWatch{stage: b.stage, learns: b.learns, limit: int(cmp.Or(t.MaxFields, defaultFields)), binder: b}
	for _, f := range b.fields {
		w.taken = append(w.taken, Found{Name: f.Name})
	}
	switch policy {
	case addKeys:
		node.unknown, b.learning = w.add, true
	case alertKeys:
		node.unknown = w.alert
	default:
		node.unknown = w.fail
	}
	return nil
}

// keyWatch deals with the keys that no field reads.
type keyWatch struct {
	binder *binder
	stage  string
	learns int
	limit  int
	taken  []Found

	mu      sync.Mutex
	alerted map[string]bool
}

// printedKey keeps a key that is rather data than a name out of messages.
func printedKey(key []byte) string {
	if len(key) > longestName || bytes.ContainsFunc(key, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) ||
		len(bytes.TrimLeft(key, "0123456789")) < len(key) {
		return "a new key"
	}
	return fmt.Sprintf("the new key %q", key)
}

func (w *keyWatch) refuse(f *frame, key []byte, problem, fix string) {
	f.fail(fault.Fix(fmt.Errorf("%s: %s %s", w.stage, printedKey(key), problem), "%s", fix))
}

func (w *keyWatch) fail(f *frame, key, _ []byte) {
	if !f.sparse {
		w.refuse(f, key, "is not under `fields`", "list it there, or set `new_keys` to add, alert or ignore")
	}
}

func (w *keyWatch) alert(_ *frame, key, _ []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	log := w.binder.setting.Log
	if log == nil || w.alerted[string(key)] || len(w.alerted) >= w.limit {
		return
	}
	if w.alerted == nil {
		w.alerted = map[string]bool{}
	}
	w.alerted[string(key)] = true
	log.Warn("json alert: "+printedKey(key)+" is not written", "processor", w.stage, "table", w.binder.in.Table.String())
}

// longestName is the most characters in a MySQL column's name.
const longestName = 64

func isColumnName(key string) bool {
	return key != "" && utf8.RuneCountInString(key) <= longestName && key == strings.TrimSpace(key) &&
		!strings.ContainsFunc(key, func(r rune) bool { return r >= utf8.RuneError || unicode.IsControl(r) })
}

// add notes a key for the chain to learn. A null has no type, and adds nothing.
func (w *keyWatch) add(f *frame, key, value []byte) {
	if value[0] == 'n' || f.sparse || f.failure != nil {
		return
	}
	var pending []Found
	if f.discovery != nil {
		pending = f.discovery.Fields[w.learns]
	}
	const list = "list it under `fields` with another name and its `path`"
	name, kind := string(key), InferType(value)
	switch at := indexFound(pending, name); {
	case at >= 0 && pending[at].Name == name:
		pending[at].Type = pending[at].Type.Widen(kind)
	case !isColumnName(name):
		w.refuse(f, key, "cannot name a column", list)
	case at >= 0 || indexFound(w.taken, name) >= 0 || indexFound(f.learned[w.learns], name) >= 0:
		w.refuse(f, key, "has the name of another field", list)
	case len(f.learned[w.learns])+len(pending) >= w.limit:
		w.refuse(f, key, fmt.Sprintf("would be added past the limit of %d fields", w.limit), "raise `max_fields`, or read such objects as one json field")
	default:
		f.discover(w.learns, Found{name, kind})
	}
}

func (f *frame) discover(stage int, found Found) {
	if f.discovery == nil {
		f.discovery = &Discovery{Learned{}}
	}
	if fields := f.discovery.Fields; indexFound(fields[stage], found.Name) < 0 {
		fields[stage] = append(fields[stage], found)
	}
}

// The decimals that hold what a long and a double cannot.
var largeInteger, longFraction = decimalOf(38, 0), decimalOf(20, 18)

// InferType returns the type that holds a JSON value, which is not null, exactly.
func InferType(value []byte) Type {
	switch value[0] {
	case '"':
		return text
	case 't', 'f':
		return boolean
	case '{', '[':
		return Type{Kind: change.JSON}
	}
	number := string(value)
	if _, err := strconv.ParseInt(number, 10, 64); err == nil {
		return long
	}
	if !strings.ContainsAny(number, ".eE") {
		if _, fits := appendDecimal(nil, number, largeInteger); fits {
			return largeInteger
		}
		return text
	}
	// Any printed double has at most 17 digits, so more were never a double.
	digits, _, _ := strings.Cut(strings.ToLower(number), "e")
	if len(strings.Trim(strings.Replace(digits, ".", "", 1), "-0")) <= 17 {
		return double
	}
	if _, fits := appendDecimal(nil, number, longFraction); fits {
		return longFraction
	}
	return text
}

// Widen returns an inferred type that holds the values of two.
func (t Type) Widen(other Type) Type {
	either := func(u Type) bool { return t == u || other == u }
	switch {
	case t == other:
		return t
	case either(long) && either(double):
		return double
	case either(long) && either(largeInteger):
		return largeInteger
	case either(longFraction) && (either(long) || either(double)):
		return longFraction
	}
	return text
}

// inferredReader reads a type that nobody chose. A long that meets another number
// becomes a decimal, which holds its old values exactly, and a double rounds nothing.
func (j *JSONField) inferredReader() conversion {
	to, name, stage := j.Type, j.Name, j.learns
	bad := fault.Fix(fmt.Errorf("the value does not fit the inferred type %s", to), "list the field under `fields`, with a type that holds all its values")
	return func(f *frame, v change.Value) change.Value {
		if number := v.Text(); to == double && len(number) > 15 {
			n, err := strconv.ParseInt(number, 10, 64)
			if err == nil && (n > 1<<53 || n < -1<<53) || err != nil && InferType(v.Bytes()) != double {
				return f.fail(bad)
			}
		}
		if value, ok := parse(f, to, v); ok {
			return value
		}
		for _, wider := range []Type{longFraction, largeInteger} {
			if _, fits := parse(f, wider, v); fits && to == long {
				f.discover(stage, Found{name, wider})
				return change.Null
			}
		}
		return f.fail(bad)
	}
}

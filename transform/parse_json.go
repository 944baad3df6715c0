package transform

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-faster/jx"
	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// ParseJSON reads typed fields out of a JSON document.
type ParseJSON struct {
	Field  string      `yaml:"field"`
	Keep   bool        `yaml:"keep"`
	Fields []JSONField `yaml:"fields"`
	// Explode is an array with a row for each element. Paths reach it through [*].
	Explode Path `yaml:"explode"`
	// NewKeys says what to do about a key of the object at KeysAt that no field reads.
	NewKeys   string `yaml:"new_keys" choices:"add,ignore,alert,fail"`
	KeysAt    Path   `yaml:"keys_at"`
	MaxFields int32  `yaml:"max_fields"`
}

// Validate checks that [*] stands only for the exploded array.
func (p *ParseJSON) Validate() error {
	if slices.Contains(p.Explode.steps, eachElement) {
		return fault.Fix(errors.New("`explode` holds [*]"), "give the path of the array, such as items; a second parse_json can explode one inside it")
	}
	paths := []Path{p.KeysAt}
	for _, j := range p.Fields {
		paths = append(paths, j.Path)
	}
	for _, path := range paths {
		if rest, _ := p.inElement(path.steps); slices.Contains(rest, eachElement) {
			return fault.Fix(fmt.Errorf("the [*] of %q is not the array of `explode`", path), "write `explode: items`, and paths such as \"items[*].sku\"")
		}
	}
	if p.MaxFields < 0 || p.MaxFields > mostFields {
		return fault.Fix(errors.New("`max_fields` is out of range"), "give up to %d", mostFields)
	}
	return nil
}

// inElement returns the part of a path inside the exploded element, or else the path.
func (p *ParseJSON) inElement(path []pathStep) ([]pathStep, bool) {
	n := len(p.Explode.steps)
	if p.Explode.text != "" && len(path) > n && path[n] == eachElement && slices.Equal(path[:n], p.Explode.steps) {
		return path[n+1:], true
	}
	return path, false
}

// valueField is the field that parse_json reads by default.
const valueField = "__value__"

// Parsing returns the processors, after a parse_json that infers the fields of
// __value__ unless one of them parses it.
func Parsing(specs []Spec) []Spec {
	if slices.ContainsFunc(specs, func(s Spec) bool { return s.ParseJSON != nil && cmp.Or(s.ParseJSON.Field, valueField) == valueField }) {
		return specs
	}
	return append([]Spec{{ParseJSON: &ParseJSON{}}}, specs...)
}

// JSONField is one field to read. A missing or null value is Default, or NULL.
type JSONField struct {
	Name    string  `yaml:",key"`
	Type    Type    `yaml:"type,required,shorthand"`
	Path    Path    `yaml:"path"`
	Format  string  `yaml:"format" choices:"iso8601,unix,unix_ms,unix_us,unix_ns"`
	Default *string `yaml:"default"`

	learns int // the stage that inferred it, if one did
}

// Validate checks that a format belongs to a time.
func (j *JSONField) Validate() error {
	if j.Format != "" && !j.Type.isDate() {
		return fault.Fix(fmt.Errorf("a %s has no format", j.Type), "remove `format`, or use the type timestamp, datetime or date")
	}
	return nil
}

func (p *ParseJSON) bind(b *binder) error {
	from, err := b.use(cmp.Or(p.Field, valueField))
	if err != nil {
		return err
	}
	if !typeOf(&from.Column).isText() {
		return fault.Fix(fmt.Errorf("%q is a %s", from.Name, from.Type), "set `field` to one that holds JSON text")
	}
	document, err := readAs(from, text)
	if err != nil {
		return err
	}
	if !p.Keep {
		b.fields = slices.DeleteFunc(b.fields, func(f field) bool { return f.ID == from.ID })
	}
	tree := &jsonTree{ParseJSON: p, binder: b, from: from}
	first := b.bound.slots
	if err := tree.addFields(); err != nil {
		return err
	}
	array := -1
	if p.Explode.text != "" {
		if len(b.in.Key) > 0 {
			return fault.Fix(errors.New("`explode` would make several rows with one key"), "read the array as a json field")
		}
		array = b.newSlot()
		node := tree.root.at(p.Explode.steps)
		node.targets = append(node.targets, jsonTarget{slot: array, kind: change.JSON})
	}
	last, blame, root, defaults := b.bound.slots, b.blame(from.Name), &tree.root, tree.defaults
	b.addStep(func(f *frame) error {
		clear(f.slots[first:last])
		text := document.eval(f)
		if text.IsNull() && f.failure == nil {
			return nil
		}
		if err := cmp.Or(f.failed(), root.parse(f, text.Bytes())); err != nil {
			f.failure = nil
			return blame(err)
		}
		return f.failed()
	})
	if array >= 0 {
		tree.explode(array)
	}
	if len(defaults) > 0 {
		b.addStep(func(f *frame) error {
			for _, d := range defaults {
				if f.slots[d.slot].IsNull() && !f.sparse && f.op != change.Cascade {
					f.slots[d.slot] = d.value
				}
			}
			return nil
		})
	}
	return nil
}

// jsonTree is one parse_json while it is bound.
type jsonTree struct {
	*ParseJSON
	binder *binder
	from   field
	// root is the document, and element each element of the exploded array.
	root, element jsonNode
	elementSlots  []int
	defaults      []jsonDefault
}

type jsonDefault struct {
	slot  int
	value change.Value
}

// node returns the place of a path, and whether that is inside the element.
func (t *jsonTree) node(path []pathStep) (*jsonNode, bool) {
	if rest, inside := t.inElement(path); inside {
		return t.element.at(rest), true
	}
	return t.root.at(path), false
}

func (t *jsonTree) addFields() error {
	for _, j := range t.Fields {
		path := j.Path.steps
		if j.Path.text == "" {
			path = []pathStep{{j.Name, -1}}
		}
		if err := t.add(j, path); err != nil {
			return err
		}
	}
	return t.watchKeys()
}

func (t *jsonTree) add(j JSONField, path []pathStep) error {
	b := t.binder
	if b.index(j.Name) >= 0 {
		return fault.Fix(fmt.Errorf("there is a field %q already", j.Name), "give the new one another name, and set its `path`")
	}
	out := field{Column: j.Type.column()}
	out.Name, out.Inputs = j.Name, t.from.inputs()
	for _, o := range t.from.shows {
		out.shows = append(out.shows, origin{o.column, slices.Concat(o.path, path)})
	}
	out.roots = out.shows
	target := jsonTarget{b.put(out), j.Type.Kind, j.reader(), b.blame(j.Name)}
	node, inside := t.node(path)
	if node.targets = append(node.targets, target); inside {
		t.elementSlots = append(t.elementSlots, target.slot)
	}
	if j.Default == nil {
		return nil
	}
	read := target.read
	if read == nil {
		read = parser(j.Type)
	}
	value, err := constant(text, change.TextValue(*j.Default)).then(j.Type, read).fold()
	if err != nil {
		return fmt.Errorf("the default of %q: %w", j.Name, err)
	}
	t.defaults = append(t.defaults, jsonDefault{target.slot, value.eval(nil)})
	return nil
}

// mostRows bounds what one record may explode to.
const mostRows = 50_000

var (
	errNotArray    = fault.Fix(errors.New("the value is not an array"), "correct the record, or the path")
	errTooManyRows = fault.Fix(errors.New("the record makes more than 50,000 rows"), "have the producer split it")
)

// explode makes a row of each element. A record with none still makes one.
func (t *jsonTree) explode(array int) {
	b, element, slots, blame := t.binder, &t.element, t.elementSlots, t.binder.blame(t.Explode.text)
	if b.bound.fanOuts == nil {
		b.bound.fanOuts = map[int]fanOut{}
	}
	b.bound.fanOuts[len(b.bound.steps)] = func(f *frame, rest func() error) error {
		if f.slots[array].IsNull() {
			return rest()
		}
		d := jx.DecodeBytes(f.slots[array].Bytes())
		elements, err := d.ArrIter()
		if err != nil {
			return blame(errNotArray)
		}
		empty := true
		for ; elements.Next(); empty = false {
			if len(f.rows) >= mostRows {
				return blame(errTooManyRows)
			}
			for _, slot := range slots {
				f.slots[slot] = change.Null
			}
			if element.walk(f, d) != nil {
				f.failure = blame(errNotJSON)
			}
			if f.failure != nil {
				return f.failed()
			}
			if err := rest(); err != nil {
				return err
			}
		}
		if empty {
			return rest()
		}
		return nil
	}
	b.addStep(nil)
}

var unitsPerSecond = map[string]int64{"unix": 1, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}

// reader returns the conversion from the text of a JSON value, or nil for none.
func (j *JSONField) reader() conversion {
	to, bad := j.Type, misfit(j.Type)
	switch units := unitsPerSecond[j.Format]; {
	case to.Kind == change.String, to.Kind == change.JSON:
		return nil
	case to.Kind == change.Bytes:
		bad = fault.Fix(errors.New("the value is not base64"), "correct the record, or read it as a string")
		return func(f *frame, v change.Value) change.Value {
			data, err := base64.StdEncoding.AppendDecode(f.scratch[:0], v.Bytes())
			if err != nil {
				return f.fail(bad)
			}
			return f.keep(data)
		}
	case j.learns > 0:
		return j.inferredReader()
	case units > 0:
		bad = fault.Fix(fmt.Errorf("the value is not a time in the format %s", j.Format), "correct the record, or the field's `format`")
		return func(f *frame, v change.Value) change.Value {
			if t, ok := parseEpoch(v, units); ok {
				return timeValue(to, t)
			}
			return f.fail(bad)
		}
	}
	return parser(to)
}

// parseEpoch reads a count of units since 1970, which may have a fraction.
func parseEpoch(v change.Value, unitsPerSecond int64) (time.Time, bool) {
	n, whole := parseInteger(v.Text())
	if !whole {
		digits, ok := appendDecimal(nil, v.Text(), decimalOf(15, 20))
		if !ok {
			return time.Time{}, false
		}
		micros := decimalFrom(change.BytesValue(digits)).Shift(6).Div(decimal.NewFromInt(unitsPerSecond)).Floor().BigInt()
		if !micros.IsInt64() {
			return time.Time{}, false
		}
		n, unitsPerSecond = micros.Int64(), 1e6
	}
	t := time.Unix(n/unitsPerSecond, n%unitsPerSecond*(1e9/unitsPerSecond)).UTC()
	return t, inCalendar(t)
}

package transform

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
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
	Fields []JSONField `yaml:"fields,required"`
}

// JSONField is one field to read. A missing or null value is NULL.
type JSONField struct {
	Name   string `yaml:",key"`
	Type   Type   `yaml:"type,required,shorthand"`
	Path   Path   `yaml:"path"`
	Format string `yaml:"format" choices:"iso8601,unix,unix_ms,unix_us,unix_ns"`
}

// Validate checks that a format belongs to a time.
func (j *JSONField) Validate() error {
	if j.Format != "" && !j.Type.isDate() {
		return fault.Fix(fmt.Errorf("a %s has no format", j.Type), "remove `format`, or use the type timestamp, datetime or date")
	}
	return nil
}

func (p *ParseJSON) bind(b *binder) error {
	from, err := b.find(cmp.Or(p.Field, "__value__"))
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
	root, first := &jsonNode{}, b.bound.slots
	for _, j := range p.Fields {
		if b.index(j.Name) >= 0 {
			return fault.Fix(fmt.Errorf("there is a field %q already", j.Name), "give the new one another name, and set its `path`")
		}
		path := j.Path.steps
		if j.Path.text == "" {
			path = []pathStep{{j.Name, -1}}
		}
		out := field{Column: j.Type.column()}
		out.Name, out.Inputs = j.Name, from.inputs()
		for _, o := range from.shows {
			out.shows = append(out.shows, origin{o.column, slices.Concat(o.path, path)})
		}
		node := root.at(path)
		node.targets = append(node.targets, jsonTarget{b.put(out), j.Type.Kind, j.reader(), b.blame(j.Name)})
	}
	last, blame := b.bound.slots, b.blame(from.Name)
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
	return nil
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

// jsonNode is a place in the document, with the fields read at it and below it.
// One pass over the document both checks it and fills them all.
type jsonNode struct {
	pathStep
	targets  []jsonTarget
	children []*jsonNode
}

type jsonTarget struct {
	slot  int
	kind  change.Type
	read  conversion
	blame func(error) error
}

// at returns the node at a path, which it adds if need be.
func (n *jsonNode) at(path []pathStep) *jsonNode {
	for _, step := range path {
		at := slices.IndexFunc(n.children, func(c *jsonNode) bool { return c.pathStep == step })
		if at < 0 {
			at, n.children = len(n.children), append(n.children, &jsonNode{pathStep: step})
		}
		n = n.children[at]
	}
	return n
}

// The decoder's own errors quote the document, so these stand in for them.
var (
	errNotJSON   = fault.Fix(errors.New("the value is not valid JSON"), "correct the producer, so that each record is one JSON document")
	errNotObject = fault.Fix(errors.New("the value is not a JSON object"), "correct the producer, or the paths of the fields")
)

// parse reads a whole document. A field that does not convert fails the frame.
func (n *jsonNode) parse(f *frame, text []byte) error {
	d := &f.json
	d.ResetBytes(bytes.TrimPrefix(text, []byte("\uFEFF")))
	kind := d.Next()
	if n.walk(f, d) != nil || d.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a second, unfinished value
		return errNotJSON
	}
	if kind != jx.Object && len(n.targets) == 0 &&
		(kind != jx.Array || !slices.ContainsFunc(n.children, func(c *jsonNode) bool { return c.index >= 0 })) {
		return errNotObject
	}
	return nil
}

func (n *jsonNode) walk(f *frame, d *jx.Decoder) error {
	if len(n.targets) == 0 {
		return n.descend(f, d)
	}
	kind := d.Next()
	if kind == jx.String && len(n.targets) == 1 && n.targets[0].kind != change.JSON {
		text, err := d.StrBytes() // part of the document, unless it has escapes
		n.targets[0].fill(f, text)
		return err
	}
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	raw = bytes.TrimLeft(raw, " \t\r\n")
	for i := range n.targets {
		switch t := &n.targets[i]; {
		case kind == jx.Null:
			f.slots[t.slot] = change.Null
		case kind == jx.String && t.kind != change.JSON:
			text, _ := jx.DecodeBytes(raw).StrBytes() // Raw has checked it
			t.fill(f, text)
		default:
			t.fill(f, raw)
		}
	}
	if len(n.children) > 0 {
		return n.descend(f, jx.DecodeBytes(raw))
	}
	return nil
}

func (n *jsonNode) descend(f *frame, d *jx.Decoder) error {
	switch next := 0; d.Next() {
	case jx.Object:
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			// Keys mostly come in the order of the fields, so look there first.
			for range n.children {
				if next == len(n.children) {
					next = 0
				}
				child := n.children[next]
				if next++; child.key == string(key) && child.index < 0 {
					return child.walk(f, d)
				}
			}
			return d.Skip()
		})
	case jx.Array:
		return d.Arr(func(d *jx.Decoder) error {
			at := slices.IndexFunc(n.children, func(c *jsonNode) bool { return c.index == next })
			if next++; at >= 0 {
				return n.children[at].walk(f, d)
			}
			return d.Skip()
		})
	default:
		return d.Skip()
	}
}

func (t *jsonTarget) fill(f *frame, text []byte) {
	v := change.BytesValue(text)
	if t.read != nil && f.failure == nil {
		if v = t.read(f, v); f.failure != nil {
			f.failure = t.blame(f.failure)
		}
	}
	f.slots[t.slot] = v
}

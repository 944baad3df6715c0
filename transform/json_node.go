package transform

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// jsonNode is a place in the document, with the fields read at it and below it.
// One pass over the document both checks it and fills them all.
type jsonNode struct {
	pathStep
	targets  []jsonTarget
	children []*jsonNode
	// unknown, if set, is given each key of an object that is no child.
	unknown func(f *frame, key, value []byte)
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
	errNotJSON   = fault.Fix(errors.New("the value is not valid JSON, or is nested more than 10,000 deep"), "correct the producer, so that each record is one JSON document")
	errNotObject = fault.Fix(errors.New("the value is not a JSON object"), "correct the producer, or the paths of the fields")
	errTooLarge  = fault.Fix(errors.New("the document is larger than 64 MiB"), "have the producer split it")
)

const (
	jsonSpace        = " \t\r\n"
	maxDocumentBytes = 64 << 20
)

// parse reads a whole document. A field that does not convert fails the frame.
func (n *jsonNode) parse(f *frame, text []byte) error {
	if len(text) > maxDocumentBytes {
		return errTooLarge
	}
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
	raw = bytes.TrimLeft(raw, jsonSpace)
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
	if len(n.children) > 0 || n.unknown != nil {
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
			if n.unknown == nil {
				return d.Skip()
			}
			value, err := d.Raw()
			if err == nil {
				n.unknown(f, key, bytes.TrimLeft(value, jsonSpace))
			}
			return err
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

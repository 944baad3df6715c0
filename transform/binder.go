package transform

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// field is a column at some point of the chain.
type field struct {
	change.Column
	slot int
	// shows lists the parts of the source that can be read from the value.
	shows []origin
	// unstable says that the value depends on the clock.
	unstable bool
	// lossy says that a mask may have made different values equal.
	lossy bool
	// lineage lists the slots that the value was computed from, back to a mask.
	lineage []int
	// roots lists the parts of the source that it was computed from, back to a mask,
	// and hides those beyond it.
	roots, hides []origin
}

// origin is a source column, or the part of it at a JSON path.
type origin struct {
	column int
	path   []pathStep
}

// encloses reports whether inner lies strictly inside o.
func (o origin) encloses(inner origin) bool {
	return len(o.path) < len(inner.path) && o.overlaps(inner)
}

// overlaps reports whether two origins are the same, or one lies inside the other.
func (o origin) overlaps(other origin) bool {
	shared := min(len(o.path), len(other.path))
	return o.column == other.column && slices.EqualFunc(o.path[:shared], other.path[:shared], pathStep.reaches)
}

// inputs lists the IDs of the source's columns that the value depends on.
func (f *field) inputs() []int {
	if f.Computed {
		return f.Inputs
	}
	return []int{f.ID}
}

// binder follows a table's fields through the processors.
type binder struct {
	in      *change.Schema
	setting Setting
	stage   string // the processor being bound
	learns  int    // its number, if it learns fields
	// reads lists the fields that the value being bound is computed from.
	reads  []field
	fields []field
	key    []int // the IDs of the key's fields, if the setting gives it
	// learning says that records may hold fields which are not known yet.
	learning bool
	usedID   map[int]bool
	bound    Bound
}

func newBinder(in *change.Schema, setting Setting) *binder {
	b := &binder{in: in, setting: setting, usedID: map[int]bool{}}
	for _, column := range in.Columns {
		whole := []origin{{column: column.ID}}
		b.fields = append(b.fields, field{Column: column, slot: b.newSlot(), shows: whole, roots: whole})
	}
	return b
}

func (b *binder) newSlot() int {
	b.bound.slots++
	return b.bound.slots - 1
}

func (b *binder) addStep(s step) { b.bound.steps = append(b.bound.steps, s) }

// index returns the position of the named field, or -1.
func (b *binder) index(name string) int {
	return slices.IndexFunc(b.fields, func(f field) bool { return b.sameName(f.Name, name) })
}

func (b *binder) sameName(x, y string) bool {
	return x == y || b.in.SQL != nil && strings.EqualFold(x, y)
}

// find returns the named field.
func (b *binder) find(name string) (field, error) {
	if at := b.index(name); at >= 0 {
		return b.fields[at], nil
	}
	names := make([]string, len(b.fields))
	for i := range b.fields {
		names[i] = b.fields[i].Name
	}
	hint := "`tables` limits a processor to some tables"
	if b.learning {
		hint = "If no record has held it yet, list it under `fields` of parse_json, with `new_keys: add`"
	}
	return field{}, fault.Fix(fmt.Errorf("there is no field %q", name),
		"did you mean %q? The fields at this point are %s. %s", fault.Nearest(name, names), strings.Join(names, ", "), hint)
}

// use is find for a field that the next value is computed from.
func (b *binder) use(name string) (field, error) {
	f, err := b.find(name)
	b.reads = append(b.reads, f)
	return f, err
}

// put adds a computed field in a new slot. One that replaces a field takes its
// place and ID. Other IDs follow from the name, so that they outlast changes to
// the source's table and to the rest of the pipeline file.
func (b *binder) put(f field) (slot int) {
	f.Computed, f.Encoding, f.slot = true, "", b.newSlot()
	for _, read := range b.reads {
		f.lineage, f.lossy = union(f.lineage, append([]int{read.slot}, read.lineage...)), f.lossy || read.lossy
	}
	if at := b.index(f.Name); at >= 0 {
		f.ID, f.Name = b.fields[at].ID, b.fields[at].Name
		b.fields[at] = f
		return f.slot
	}
	f.ID = change.FirstComputedID + int(crc32.ChecksumIEEE([]byte(f.Name))>>2)
	for b.usedID[f.ID] {
		f.ID++
	}
	b.usedID[f.ID] = true
	b.fields = append(b.fields, f)
	return f.slot
}

func (b *binder) isKey(f field) bool {
	return slices.ContainsFunc(b.in.Key, func(at int) bool { return b.in.Columns[at].ID == f.ID })
}

// isUnique reports whether the field is part of the key or of a unique index.
func (b *binder) isUnique(f field) bool {
	return b.isKey(f) || b.in.SQL != nil && slices.ContainsFunc(b.in.SQL.Indexes, func(index change.Index) bool {
		return (index.Kind == change.PrimaryIndex || index.Kind == change.UniqueIndex) &&
			slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Column == f.ID })
	})
}

// output ends the binding without judging the result.
func (b *binder) output() *Bound {
	bound := b.bound
	bound.Output, bound.fields = &change.Schema{Table: b.in.Table, SQL: b.in.SQL}, b.fields
	for _, f := range b.fields {
		bound.Output.Columns = append(bound.Output.Columns, f.Column)
		bound.outputs = append(bound.outputs, f.slot)
	}
	return &bound
}

func (b *binder) finish() (*Bound, error) {
	for _, f := range b.fields {
		if err := cmp.Or(b.checkHidden(f), b.checkGenerated(f)); err != nil {
			return nil, err
		}
		if f.unstable && b.in.SQL != nil && len(b.in.Key) == 0 {
			return nil, fault.Fix(fmt.Errorf("%q does not follow from the row, and the table has no key, so updates could not find their rows", f.Name),
				"give the table a key, or leave it out with `tables`")
		}
	}
	bound := b.output()
	out := bound.Output
	if len(out.Columns) == 0 && b.learning {
		return nil, fault.Fix(errors.New("no record has shown a field"), "check with `millrace sample` that they are JSON objects, or list `fields` in parse_json")
	}
	if len(out.Columns) == 0 {
		return nil, fault.Fix(errors.New("no field is left"), "keep at least one")
	}
	for _, at := range b.in.Key {
		key := b.in.Columns[at]
		kept := out.FindID(key.ID)
		if kept < 0 {
			return nil, fault.Fix(fmt.Errorf("the key column %q is dropped, so updates could not find their rows", key.Name), "keep it, or hide it with a sha256 mask")
		}
		out.Columns[kept].Nullable = key.Nullable
		out.Key = append(out.Key, kept)
	}
	for _, id := range b.key {
		at := out.FindID(id)
		out.Key, out.Columns[at].Nullable = append(out.Key, at), false
	}
	return bound, nil
}

// setKey makes a key of the fields that the setting names.
func (b *binder) setKey() error {
	b.stage = "primary_key"
	for _, name := range b.setting.Key {
		key, err := b.find(name)
		switch {
		case err != nil:
			return err
		case slices.Contains(b.key, key.ID):
			return fault.Fix(fmt.Errorf("%q is listed twice", name), "keep one")
		case key.lossy:
			return errLossyKey(name)
		case key.unstable:
			return fault.Fix(fmt.Errorf("%q does not follow from the row", name), "compute it from the row's own fields")
		}
		b.key = append(b.key, key.ID)
		null := b.blame(name)(fault.Fix(errors.New("the key is NULL"), "correct the record, or filter such records out"))
		sparse := b.blame(name)(fault.Fix(errors.New("the delete does not hold the key"),
			"have the producer write the key's fields as a JSON object in the record's key, use `primary_key: [__key__]`, or set `tombstones: skip`"))
		b.addStep(func(f *frame) error {
			switch {
			case !f.slots[key.slot].IsNull() || f.op == change.Cascade:
				return nil
			case f.sparse:
				return sparse
			}
			return null
		})
	}
	return nil
}

func errLossyKey(name string) error {
	return fault.Fix(fmt.Errorf("%q is a key or unique column, and its mask would make different values equal", name), "use the method sha256")
}

// checkHidden refuses an output field that holds the JSON of a masked one.
func (b *binder) checkHidden(output field) error {
	for _, masked := range b.bound.masked {
		for _, secret := range masked.roots {
			if slices.ContainsFunc(output.shows, func(o origin) bool { return o.encloses(secret) }) {
				return fault.Fix(fmt.Errorf("%q is masked, but %q holds the JSON that it was read from and reaches the sink", masked.Name, output.Name),
					"drop %q with `assign`, or remove `keep: true`", output.Name)
			}
		}
	}
	return nil
}

// blame returns the function that names a stage and a field in a row's error.
func (b *binder) blame(name string) func(error) error {
	stage := b.stage
	return func(err error) error { return fmt.Errorf("%s: field %q: %w", stage, name, err) }
}

// compute adds a field whose value is that of an expression.
func (b *binder) compute(name string, e *expression) {
	f := field{Column: e.Column, shows: e.shows, unstable: e.unstable}
	f.Name = name
	for _, read := range b.reads {
		f.roots, f.hides = append(f.roots, read.roots...), append(f.hides, read.hides...)
	}
	slot, blame := b.put(f), b.blame(name)
	b.addStep(func(f *frame) error {
		if f.slots[slot] = e.eval(f); f.failure != nil {
			return blame(f.failed())
		}
		return nil
	})
}

// union merges two sets of column IDs into a new, sorted one.
func union(x, y []int) []int {
	all := slices.Concat(x, y)
	slices.Sort(all)
	return slices.Compact(all)
}

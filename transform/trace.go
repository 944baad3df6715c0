package transform

import (
	"slices"

	"millrace/internal/change"
)

// first returns the chain up to a count of processors.
func (c *Chain) first(count int) *Chain {
	return &Chain{stages: c.stages[:count], setting: c.setting, draft: true}
}

// Masks reports whether any processor is a mask.
func (c *Chain) Masks() bool {
	return slices.ContainsFunc(c.stages, func(s stage) bool { _, is := s.processor.(*Mask); return is })
}

// Sources names the columns of the input, or the paths in them, that an output
// column comes from.
func (b *Bound) Sources(in *change.Schema, column int) []string {
	if b.Output == in {
		return []string{in.Columns[column].Name}
	}
	names := []string{}
	for _, root := range slices.Concat(b.fields[column].roots, b.fields[column].hides) {
		name := in.Columns[in.FindID(root.column)].Name
		for _, step := range root.path {
			name += step.String()
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Point is a place in a chain, as a preview shows it.
type Point struct {
	// Name is that of the processor before it, or empty at the source.
	Name string
	// Chain computes the rows at this place.
	Chain  *Chain
	Schema *change.Schema
	// Secret marks the columns that a later mask hides, that hold part of such a
	// value, or that it comes from.
	Secret []bool
}

// Trace returns the source of a table and the place after each of its processors.
// It fails closed: if the chain does not bind, there is only the source, and all
// of that is secret if there is a mask.
func (c *Chain) Trace(table *change.Schema) []Point {
	whole, err := c.first(len(c.stages)).Bind(table)
	if err != nil {
		return []Point{{Chain: c.first(0), Schema: table, Secret: slices.Repeat([]bool{c.Masks()}, len(table.Columns))}}
	}
	points := []Point{{Chain: c.first(0), Schema: table, Secret: whole.secrets(newBinder(table, c.setting).fields)}}
	for i, s := range c.stages {
		if chain := c.first(i + 1); s.tables.Selects(table.Table) {
			bound, _ := chain.Bind(table) // a part of what was bound above
			points = append(points, Point{s.name, chain, bound.Output, whole.secrets(bound.fields)})
		}
	}
	return points
}

// secrets judges fields of the same chain, whose slots are the same at any length.
func (b *Bound) secrets(fields []field) []bool {
	secret := make([]bool, len(fields))
	for i, f := range fields {
		secret[i] = slices.ContainsFunc(b.masked, func(masked field) bool {
			return f.slot == masked.slot || slices.Contains(masked.lineage, f.slot) || slices.Contains(f.lineage, masked.slot) ||
				slices.ContainsFunc(f.shows, func(o origin) bool { return slices.ContainsFunc(masked.roots, o.overlaps) })
		})
	}
	return secret
}

package ddl

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
)

const primaryName = "PRIMARY"

func findIndex(indexes []change.Index, name string) int {
	return slices.IndexFunc(indexes, func(index change.Index) bool { return strings.EqualFold(index.Name, name) })
}

func isUnique(index *change.Index) bool {
	return index.Kind == change.PrimaryIndex || index.Kind == change.UniqueIndex
}

func isOrdered(index *change.Index) bool {
	return index.Kind != change.FulltextIndex && index.Kind != change.SpatialIndex
}

func (p *parser) buildIndexes(e *edit, s *change.Schema) {
	indexes := p.keptIndexes(e, s)
	for _, def := range e.indexes {
		index := p.newIndex(def, s)
		if p.err != nil {
			return
		}
		name := index.Name
		if name == "" {
			name = def.columns[0]
		}
		if !def.optional || findIndex(e.old.SQL.Indexes, name) < 0 && findIndex(indexes, name) < 0 {
			indexes = append(indexes, index)
		}
	}
	for i := range indexes {
		p.fitIndex(&indexes[i], s)
	}
	s.SQL.Indexes = nil
	for _, index := range withoutRedundant(indexes) {
		if index.Name == "" {
			index.Name = freeIndexName(s, &index)
		}
		if twin := findIndex(s.SQL.Indexes, index.Name); twin >= 0 {
			// SHOW CREATE TABLE does not say which indexes are implicit, so the server
			// may have dropped one that is known from there.
			if s.SQL.Indexes[twin].Kind != change.PlainIndex {
				p.fail("the table would have two indexes named %q", index.Name)
			}
			s.SQL.Indexes = slices.Delete(s.SQL.Indexes, twin, twin+1)
		}
		s.SQL.Indexes = append(s.SQL.Indexes, index)
		for _, part := range index.Parts {
			if at := s.FindID(part.Column); at >= 0 && index.Kind == change.PrimaryIndex {
				s.Columns[at].Nullable = false
			}
		}
	}
	sortIndexes(s)
}

func sortIndexes(s *change.Schema) {
	slices.SortStableFunc(s.SQL.Indexes, func(a, b change.Index) int { return rank(s, &a) - rank(s, &b) })
}

// keptIndexes returns the old indexes, less the columns that are gone.
func (p *parser) keptIndexes(e *edit, s *change.Schema) (kept []change.Index) {
	rename := renamer(e.old, s)
	for _, index := range e.table.Indexes {
		var parts []change.IndexPart
		for _, part := range index.Parts {
			if part.Expression != "" {
				part.Expression = sqltext.Rename(part.Expression, rename)
			} else if s.FindID(part.Column) < 0 {
				// A column that is dropped and added again keeps its place and its length in the index.
				old := &e.old.Columns[e.old.FindID(part.Column)]
				at := s.Find(old.Name)
				if at < 0 || e.old.FindID(s.Columns[at].ID) >= 0 {
					continue
				}
				if part.Column = s.Columns[at].ID; sqltext.Sized[old.SQL.Type] {
					part.Prefix = cmp.Or(part.Prefix, old.SQL.Length)
				}
				part.Prefix = cmp.Or(part.Prefix, sqltext.FixedKeyBytes(old))
			}
			parts = append(parts, part)
		}
		// MariaDB decides anew at each ALTER whether an index needs its hash.
		if index.Parts, index.Hashed = parts, false; index.Name != "" && len(parts) > 0 {
			kept = append(kept, index)
		}
	}
	return kept
}

func (p *parser) newIndex(def *indexDef, s *change.Schema) change.Index {
	index := def.Index
	if index.Kind == change.PrimaryIndex {
		index.Name = primaryName
	}
	for i, name := range def.columns {
		if index.Parts[i].Expression == "" {
			index.Parts[i].Column = p.findID(s, name)
		}
	}
	if len(def.columns) == 0 {
		p.fail("an index has no columns")
	}
	if def.overlaps {
		for _, id := range slices.Backward(s.SQL.Period) {
			index.Parts = append(index.Parts, change.IndexPart{Column: id})
		}
	}
	return index
}

// fitIndex settles an index's prefixes, and whether it needs a hash.
func (p *parser) fitIndex(index *change.Index, s *change.Schema) {
	limit := sqltext.MaxKeyBytes
	switch format := s.SQL.RowFormat; {
	case s.SQL.Engine == "MyISAM":
		limit = 1000
	case s.SQL.Engine == innoDB && (format == "COMPACT" || format == "REDUNDANT"):
		limit = 767
	}
	total, long := 0, false
	for i := range index.Parts {
		part := &index.Parts[i]
		at := s.FindID(part.Column)
		if at < 0 {
			continue
		}
		c := &s.Columns[at]
		width, sized := p.characterBytes(c.SQL.Charset), sqltext.Sized[c.SQL.Type]
		if !isOrdered(index) || sized && part.Prefix >= c.SQL.Length || !sized && sqltext.LargeBytes[c.SQL.Type] == 0 && !sqltext.Geometries[c.SQL.Type] {
			part.Prefix = 0
		}
		size := part.Prefix * width
		switch {
		case size > 0:
		case sized:
			size = c.SQL.Length * width
		case sqltext.LargeBytes[c.SQL.Type] > 0:
			size = limit + 1
		default:
			size = sqltext.FixedKeyBytes(c)
		}
		if size > limit && index.Kind == change.PlainIndex {
			part.Prefix = limit / width
		}
		if capacity := sqltext.LargeBytes[c.SQL.Type]; capacity > 0 && int64(part.Prefix) > capacity {
			part.Prefix = int(capacity)
		}
		total, long = total+size, long || size > limit
	}
	if s.SQL.Engine == innoDB {
		limit = sqltext.MaxKeyBytes
	}
	index.Hashed = p.grammar.HashedUniques && index.Kind == change.UniqueIndex && s.SQL.Engine != "MEMORY" && (index.Hashed || long || total > limit)
	for i := range index.Parts {
		index.Parts[i].Descending = index.Parts[i].Descending && !index.Hashed
	}
	if end := slices.IndexFunc(s.Columns, func(c change.Column) bool { return c.SQL.RowEnd }); end >= 0 && isUnique(index) {
		if part := (change.IndexPart{Column: s.Columns[end].ID}); !slices.Contains(index.Parts, part) {
			index.Parts = append(index.Parts, part)
		}
	}
}

// withoutRedundant drops each implicit index whose columns lead another index.
func withoutRedundant(indexes []change.Index) (rest []change.Index) {
	redundant := make([]bool, len(indexes))
	for later := range indexes {
		for earlier := range later {
			a, b := &indexes[earlier], &indexes[later]
			if redundant[earlier] || !isOrdered(a) || !isOrdered(b) {
				continue
			}
			if a.Implicit && leads(a, b) {
				redundant[earlier] = true
				break
			}
			if b.Implicit && leads(b, a) {
				redundant[later] = true
				break
			}
		}
	}
	for i, index := range indexes {
		if !redundant[i] {
			rest = append(rest, index)
		}
	}
	return rest
}

func leads(short, long *change.Index) bool {
	return len(short.Parts) <= len(long.Parts) && slices.EqualFunc(short.Parts, long.Parts[:len(short.Parts)], func(a, b change.IndexPart) bool {
		return a.Column == b.Column && a.Prefix == b.Prefix
	})
}

func freeIndexName(s *change.Schema, index *change.Index) string {
	base := "functional_index"
	if at := s.FindID(index.Parts[0].Column); at >= 0 {
		base = s.Columns[at].Name
	}
	name := base
	for n := 2; findIndex(s.SQL.Indexes, name) >= 0 || strings.EqualFold(name, primaryName); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}

// rank orders indexes as servers do, the best identifiers of a row first.
func rank(s *change.Schema, index *change.Index) int {
	nullable, partial := 0, 0
	for _, part := range index.Parts {
		if at := s.FindID(part.Column); at < 0 || s.Columns[at].Nullable {
			nullable = 2
		}
		if part.Prefix > 0 {
			partial = 1
		}
	}
	switch {
	case index.Kind == change.PrimaryIndex:
		return 0
	case index.Hashed:
		return 5
	case index.Kind == change.UniqueIndex:
		return 1 + nullable + partial
	case index.Kind == change.FulltextIndex:
		return 7
	}
	return 6
}

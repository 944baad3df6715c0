package render

import (
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

const primaryName = "PRIMARY"

func isUnique(index *change.Index) bool {
	return index.Kind == change.PrimaryIndex || index.Kind == change.UniqueIndex
}

func isOrdered(index *change.Index) bool {
	return index.Kind != change.FulltextIndex && index.Kind != change.SpatialIndex
}

func hasColumn(index *change.Index, id int) bool {
	return slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Column == id })
}

// planIndexes carries the origin's indexes, and sees to it that the schema's key
// is one of them. A primary key that is not the schema's becomes a plain index.
func (t *table) planIndexes() {
	var key []change.IndexPart
	for _, at := range t.schema.Key {
		key = append(key, change.IndexPart{Column: t.columns[at].ID})
	}
	isKey := func(index change.Index) bool {
		return isUnique(&index) && slices.EqualFunc(index.Parts, key, func(a, b change.IndexPart) bool { return a.Column == b.Column })
	}
	for _, index := range t.origin.Indexes {
		if index.Kind == change.PrimaryIndex && !isKey(index) {
			index.Kind, index.Name = change.PlainIndex, "source_key"
		}
		if t.carryIndex(&index) {
			t.indexes = append(t.indexes, index)
		}
	}
	if len(key) > 0 && !slices.ContainsFunc(t.indexes, isKey) {
		t.indexes = slices.DeleteFunc(t.indexes, func(index change.Index) bool { return index.Name == primaryName })
		primary := change.Index{Name: primaryName, Kind: change.PrimaryIndex, Parts: key}
		for i := range key {
			key[i].Prefix = t.keyPrefix(key[i].Column)
		}
		t.indexes = slices.Insert(t.indexes, 0, primary)
	}
	if at := slices.IndexFunc(t.indexes, isKey); at >= 0 {
		t.indexes[at].Invisible = false
		for _, at := range t.schema.Key {
			t.columns[at].Nullable = false
		}
	}
}

// keyPrefix is the prefix that the origin's primary key has of a column.
func (t *table) keyPrefix(id int) int {
	for _, index := range t.origin.Indexes {
		for _, part := range index.Parts {
			if index.Kind == change.PrimaryIndex && part.Column == id && t.schema.Columns[t.schema.FindID(id)].SQL != nil {
				return part.Prefix
			}
		}
	}
	return 0
}

// carryIndex fits an index to the target, and fails if it must be left out.
func (t *table) carryIndex(index *change.Index) bool {
	index.Parts = slices.Clone(index.Parts)
	for i := range index.Parts {
		if !t.carryPart(index, &index.Parts[i]) {
			return false
		}
	}
	if !t.grammar.FulltextParsers || !t.native {
		index.Parser = ""
	}
	index.Invisible = index.Invisible && t.grammar.HiddenIndex != ""
	index.Implicit, index.Sharding = false, t.carrySharding(index.Sharding).String()
	splits := t.sharding.Scheme != "" && index.Sharding != "" || strings.HasPrefix(t.sharding.Scheme, "PARTITION BY") // under which it needs no clause
	if index.Global = index.Global && splits; !index.Global {
		index.Sharding = ""
	}
	if index.Hashed = index.Hashed && t.grammar.HashedUniques && index.Kind == change.UniqueIndex; !index.Hashed && isOrdered(index) {
		t.shorten(index)
	}
	return len(index.Parts) > 0
}

func (t *table) carryPart(index *change.Index, part *change.IndexPart) bool {
	if part.Expression != "" {
		e, ok := t.carry(part.Expression)
		part.Expression = e.text
		return ok && t.native && t.grammar.FunctionalIndexes && t.steady(&e)
	}
	c := t.byID(part.Column)
	if c == nil || c.Computed {
		return false
	}
	sql := c.SQL
	text := sqltext.Sized[sql.Type] || sqltext.LargeBytes[sql.Type] > 0
	if !text || sqltext.Sized[sql.Type] && part.Prefix >= sql.Length {
		part.Prefix = 0
	}
	if capacity := sqltext.LargeBytes[sql.Type]; capacity > 0 && !t.native {
		part.Prefix = int(min(int64(part.Prefix), capacity/int64(t.characterBytes(c))))
	}
	switch index.Kind {
	case change.FulltextIndex: // whose columns must share a collation
		return text && sql.Charset != "" && t.byID(index.Parts[0].Column).SQL.Collation == sql.Collation
	case change.SpatialIndex:
		return sqltext.Geometries[sql.Type] && !c.Nullable
	}
	return sql.Type != "json" && !sqltext.Geometries[sql.Type]
}

// keyBytes is the room that a column, or its prefix, takes in a key.
func (t *table) keyBytes(c *column, prefix int) int {
	switch {
	case prefix > 0:
		return prefix * t.characterBytes(c)
	case sqltext.Sized[c.SQL.Type]:
		return c.SQL.Length * t.characterBytes(c)
	case sqltext.LargeBytes[c.SQL.Type] > 0:
		return sqltext.MaxKeyBytes + 1
	}
	return sqltext.FixedKeyBytes(&c.Column)
}

func (t *table) characterBytes(c *column) int {
	if collation := t.firstOf(c.SQL.Collation); collation != nil {
		return max(collation.MaxBytes, 1)
	}
	return 1
}

// shorten gives an index that is too long prefixes. It is then no longer unique.
func (t *table) shorten(index *change.Index) {
	total := 0
	for _, part := range index.Parts {
		if c := t.byID(part.Column); c != nil {
			total += t.keyBytes(c, part.Prefix)
		}
	}
	if total <= sqltext.MaxKeyBytes {
		return
	}
	index.Kind = change.PlainIndex
	for i := range index.Parts {
		part, share := &index.Parts[i], min(sqltext.MaxKeyBytes/len(index.Parts), 1020)
		if c := t.byID(part.Column); c != nil && t.keyBytes(c, part.Prefix) > share {
			if capacity := sqltext.LargeBytes[c.SQL.Type]; capacity > 0 {
				share = int(min(int64(share), capacity))
			}
			part.Prefix = share / t.characterBytes(c)
		}
	}
}

func (t *table) indexDefinition(index *change.Index) string {
	text := "PRIMARY KEY"
	if index.Kind != change.PrimaryIndex {
		text = strings.TrimSpace(string(index.Kind)+" KEY") + " " + dialect.Name(index.Name)
	}
	if index.Global {
		return strings.TrimSpace(string(index.Kind) + " GLOBAL INDEX " + dialect.Name(index.Name) + " " + t.indexBody(index) + " " + index.Sharding)
	}
	text += " " + t.indexBody(index)
	if index.Invisible {
		text += " " + t.grammar.HiddenIndex
	}
	return text
}

func (t *table) indexBody(index *change.Index) string {
	parts := make([]string, len(index.Parts))
	for i, part := range index.Parts {
		if part.Expression != "" {
			parts[i] = "(" + part.Expression + ")"
		} else {
			parts[i] = dialect.Name(t.byID(part.Column).Name)
		}
		if part.Prefix > 0 {
			parts[i] += "(" + strconv.Itoa(part.Prefix) + ")"
		}
		if part.Descending {
			parts[i] += " DESC"
		}
	}
	text := "(" + strings.Join(parts, ", ") + ")"
	if index.Hashed {
		text += " USING HASH"
	}
	if index.Parser != "" {
		text += " WITH PARSER " + dialect.Name(index.Parser)
	}
	if index.Comment != "" {
		text += " COMMENT " + dialect.Text(index.Comment)
	}
	return text
}

// indexIdentity is the same for two versions of an index that need no rebuild.
func (t *table) indexIdentity(index *change.Index) string {
	body := *index
	body.Parser = ""
	return string(index.Kind) + t.identity(t.indexBody(&body)) + index.Parser
}

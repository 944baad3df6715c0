package render

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

// column is a column with the SQL that the target gets, which is its own copy.
type column struct {
	change.Column
	// check is the condition that MariaDB holds as part of the column.
	check string
}

func (c *column) virtual() bool { return c.SQL.Generated != "" && !c.SQL.Stored }

// identity is the same for two versions of a column if one can be changed into
// the other. No server turns a virtual column into one that is stored.
func (c *column) identity() string {
	if c.virtual() {
		return "v" + strconv.Itoa(c.ID)
	}
	return strconv.Itoa(c.ID)
}

var derivedTypes = map[change.Type]string{
	change.Boolean: "tinyint", change.Int: "int", change.Long: "bigint", change.ULong: "bigint", change.Float: "float", change.Double: "double",
	change.Decimal: "decimal", change.String: "longtext", change.Bytes: "longblob", change.Date: "date", change.DateTime: "datetime",
	change.Timestamp: "datetime", change.Time: "time", change.JSON: "json",
}

var addressLengths = map[string]int{"uuid": 36, "inet4": 15, "inet6": 45}

func (t *table) planColumns() error {
	if len(t.schema.Columns) == 0 {
		return fault.Fix(errors.New("it has no columns"), "keep at least one")
	}
	for i := range t.schema.Columns {
		source := &t.schema.Columns[i]
		c := column{Column: *source}
		var err error
		if source.SQL == nil {
			err = t.derive(&c)
		} else {
			err = t.translate(&c)
			c.SQL.Generated, c.SQL.Default = t.generation(source), t.defaultOf(source, c.SQL.Type)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
		if c.SQL.Type == "json" && t.grammar.JSONIsText {
			// No json_valid check: it refuses documents nested deeper than 32.
			c.SQL.Type, c.SQL.Charset, c.SQL.Collation = "longtext", "utf8mb4", "utf8mb4_bin"
		}
		t.columns = append(t.columns, c)
	}
	t.boundKey()
	return nil
}

// derive gives a column that has no SQL a type that holds all its values. An
// instant becomes a DATETIME in UTC, as TIMESTAMP ends in 2038.
func (t *table) derive(c *column) error {
	c.SQL = &change.SQLColumn{Type: derivedTypes[c.Type], Unsigned: c.Type == change.ULong}
	switch c.Type {
	case change.Boolean:
		c.SQL.Length = 1
	case change.String:
		c.SQL.Charset, c.SQL.Collation = "utf8mb4", t.exactUnicode().Name
	case change.Decimal:
		if c.Precision < 1 || c.Precision > 65 || c.Scale > c.Precision {
			return fault.Fix(fmt.Errorf("no DECIMAL has %d digits with %d after the point", c.Precision, c.Scale), "cast it to a string or a smaller decimal")
		}
	}
	return nil
}

// boundKey makes the key's derived strings short enough to index. They share the
// room that the other parts leave.
func (t *table) boundKey() {
	room := sqltext.MaxKeyBytes
	var open []*column
	for _, at := range t.schema.Key {
		c := &t.columns[at]
		if t.schema.Columns[at].SQL == nil && (sqltext.LargeBytes[c.SQL.Type] > 0 || c.SQL.Type == "json") {
			open = append(open, c)
		} else {
			room -= min(t.keyBytes(c, 0), sqltext.MaxKeyBytes/2)
		}
	}
	for _, c := range open {
		share := max(room/len(open), 64)
		if c.Type == change.Bytes {
			c.SQL.Type, c.SQL.Length = "varbinary", share
		} else {
			c.SQL.Type, c.SQL.Length, c.SQL.Charset, c.SQL.Collation = "varchar", share/4, "utf8mb4", t.exactUnicode().Name
		}
	}
}

// translate turns a column's SQL into the target's.
func (t *table) translate(c *column) error {
	c.SQL = new(*c.SQL)
	sql := c.SQL
	switch {
	case sqltext.Addresses[sql.Type] && !t.grammar.AddressTypes:
		sql.Type, sql.Length, sql.Charset, sql.Collation = "varchar", addressLengths[sql.Type], "ascii", "ascii_general_ci"
	case sql.Type == "vector" && !t.grammar.Vectors:
		sql.Type, sql.Length = "blob", 0
	case sql.Type == "geomcollection":
		sql.Type = "geometrycollection"
	case sql.Type == "year" && !t.native:
		sql.Length = 0
	case sql.Type == "decimal" && c.Scale > 30 && !t.grammar.LongFractions:
		return fault.Fix(fmt.Errorf("the target's DECIMAL has up to 30 digits after the point, not %d", c.Scale), "cast the column to a string")
	}
	if !t.grammar.SRIDs {
		sql.SRID = ""
	}
	sql.Compressed = sql.Compressed && t.grammar.CompressedColumns
	if sql.Charset == "" {
		return nil
	}
	collation, err := t.columnCollation(c)
	if err != nil {
		return err
	}
	if collation.Charset != sql.Charset && sqltext.LargeBytes[sql.Type] > 0 {
		sql.Type = "longtext" // the same characters may take more bytes
	}
	sql.Charset, sql.Collation = collation.Charset, collation.Name
	return nil
}

// settleColumns drops the attributes that the rest of the table does not allow.
func (t *table) settleColumns() {
	visible := false
	for i := range t.columns {
		c := &t.columns[i]
		sql := c.SQL
		sql.AutoIncrement = sql.AutoIncrement && slices.ContainsFunc(t.indexes, func(index change.Index) bool { return index.Parts[0].Column == c.ID })
		if sql.Generated != "" && !t.grammar.GeneratedNotNull {
			c.Nullable = true
		}
		bare := !c.Nullable && sql.Default == "" && !sql.AutoIncrement
		sql.Invisible = sql.Invisible && t.grammar.InvisibleColumns && (!bare || !t.grammar.InvisibleNeedsDefault)
		visible = visible || !sql.Invisible
	}
	if !visible {
		t.columns[0].SQL.Invisible = false
	}
}

// defaultOf returns a column's default for the target, where it has that type.
func (t *table) defaultOf(c *change.Column, sqlType string) string {
	value := c.SQL.Default
	switch {
	case value == "" || strings.HasPrefix(value, "CURRENT_TIMESTAMP"):
		return value
	case c.Type == change.Timestamp && (strings.HasPrefix(value, "'1969") || strings.HasPrefix(value, "'1970-01-01 00:00:00") || strings.HasPrefix(value, "'2038-01-19")):
		return "" // in range only in the source's zone
	case !strings.HasPrefix(value, "("):
		if large := sqltext.LargeBytes[sqlType] > 0 || sqltext.Geometries[sqlType] || sqlType == "json"; large && !t.grammar.BareDefaults {
			return "(" + value + ")"
		}
		return value
	}
	if e, ok := t.carry(value); ok && (t.native || sqltext.IsLiteral(value) || e.only(portableDefaults) && len(e.columns) == 0) {
		return e.text
	}
	return ""
}

func (t *table) columnDefinition(c *column) string {
	sql := c.SQL
	words := []string{dialect.Name(c.Name), typeOf(c)}
	add := func(when bool, text string) {
		if when {
			words = append(words, text)
		}
	}
	add(sql.Unsigned, "unsigned")
	add(sql.Zerofill, "zerofill")
	add(sql.Compressed, "COMPRESSED")
	add(sql.Charset != "", "CHARACTER SET "+sql.Charset+" COLLATE "+sql.Collation)
	add(sql.Generated != "", "GENERATED ALWAYS AS ("+sql.Generated+")")
	add(sql.Generated != "" && sql.Stored, "STORED")
	add(c.virtual(), "VIRTUAL")
	add(!c.Nullable, "NOT NULL")
	add(c.Nullable && sql.Generated == "", "NULL")
	add(sql.SRID != "", "SRID "+sql.SRID)
	add(sql.Default != "", "DEFAULT "+sql.Default)
	add(sql.OnUpdate != "", "ON UPDATE "+sql.OnUpdate)
	add(sql.AutoIncrement, "AUTO_INCREMENT")
	add(sql.Invisible, "INVISIBLE")
	add(sql.Comment != "", "COMMENT "+dialect.Text(sql.Comment))
	add(c.check != "", "CHECK ("+c.check+")")
	return strings.Join(words, " ")
}

func typeOf(c *column) string {
	switch sql := c.SQL; {
	case len(sql.Labels) > 0:
		labels := make([]string, len(sql.Labels))
		for i, label := range sql.Labels {
			labels[i] = dialect.Text(label)
		}
		return sql.Type + "(" + strings.Join(labels, ",") + ")"
	case sql.Type == "decimal":
		return fmt.Sprintf("decimal(%d,%d)", c.Precision, c.Scale)
	case (sql.Type == "float" || sql.Type == "double") && sql.Length > 0:
		return fmt.Sprintf("%s(%d,%d)", sql.Type, sql.Length, sql.Decimals)
	case sql.Length > 0 || sqltext.Sized[sql.Type]:
		return fmt.Sprintf("%s(%d)", sql.Type, sql.Length)
	case c.Scale > 0 && (sql.Type == "datetime" || sql.Type == "timestamp" || sql.Type == "time"):
		return fmt.Sprintf("%s(%d)", sql.Type, c.Scale)
	default:
		return sql.Type
	}
}

package ddl

import (
	"encoding/hex"
	"math/big"
	"strings"
	"unicode/utf8"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// longTypes lists the spellings of several words, the longest first.
var longTypes = [][2]string{
	{"national character varying", "nvarchar"}, {"national char varying", "nvarchar"}, {"national varchar", "nvarchar"},
	{"national varcharacter", "nvarchar"}, {"nchar varchar", "nvarchar"}, {"nchar varcharacter", "nvarchar"}, {"nchar varying", "nvarchar"},
	{"national character", "nchar"}, {"national char", "nchar"}, {"character varying", "varchar"}, {"char varying", "varchar"},
	{"long varbinary", "mediumblob"}, {"long character varying", "mediumtext"}, {"long char varying", "mediumtext"},
	{"long varchar", "mediumtext"}, {"long varcharacter", "mediumtext"}, {"double precision", "double"}, {"float8 precision", "double"},
}

var typeAliases = map[string]string{
	"integer": "int", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "middleint": "mediumint", "int4": "int", "int8": "bigint",
	"dec": "decimal", "numeric": "decimal", "fixed": "decimal", "float4": "float", "float8": "double", "real": "double",
	"character": "char", "varcharacter": "varchar", "long": "mediumtext", "sql_tsi_year": "year",
	"varchar2": "varchar", "raw": "varbinary", "clob": "longtext", "number": "decimal",
}

var valueTypes = map[string]change.Type{
	"tinyint": change.Int, "smallint": change.Int, "mediumint": change.Int, "int": change.Int, "year": change.Int,
	"bigint": change.Long, "bit": change.ULong, "float": change.Float, "double": change.Double, "decimal": change.Decimal,
	"date": change.Date, "datetime": change.DateTime, "timestamp": change.Timestamp, "time": change.Time, "json": change.JSON,
	"char": change.String, "varchar": change.String, "enum": change.String, "set": change.String,
	"tinytext": change.String, "text": change.String, "mediumtext": change.String, "longtext": change.String,
	"uuid": change.String, "inet4": change.String, "inet6": change.String,
	"binary": change.Bytes, "varbinary": change.Bytes, "vector": change.Bytes,
	"tinyblob": change.Bytes, "blob": change.Bytes, "mediumblob": change.Bytes, "longblob": change.Bytes,
}

// binaryTwins gives the type that each text type is under CHARACTER SET binary.
var binaryTwins = map[string]string{
	"char": "binary", "varchar": "varbinary", "tinytext": "tinyblob", "text": "blob", "mediumtext": "mediumblob", "longtext": "longblob",
}

func hasCharset(sqlType string) bool {
	return binaryTwins[sqlType] != "" || sqlType == "enum" || sqlType == "set"
}

// dataType reads a type's name and what it has in brackets.
func (p *parser) dataType(def *columnDef) {
	name := p.typeName()
	sql := &def.sql
	switch name {
	case "bool", "boolean":
		name, sql.Length = "tinyint", 1
	case "serial":
		name, sql.Unsigned = "bigint", true
		def.serial()
	case "nchar", "nvarchar":
		name, def.charset.name = name[1:], "utf8mb3"
	case "geomcollection", "geometrycollection":
		name = "geomcollection"
		if p.dialect.Flavor == dialect.MariaDB {
			name = "geometrycollection"
		}
	}
	if valueTypes[name] == 0 && !sqltext.Geometries[name] {
		p.fail("column %q has the unknown type %q", sql.Name, name)
	}
	sql.Type = name
	var numbers []int
	if name == "enum" || name == "set" {
		p.bracketed(func() { def.labels = append(def.labels, p.next()) })
	} else if p.is("(") {
		p.bracketed(func() {
			numbers = append(numbers, p.integer())
			p.accept("char", "byte")
		})
	}
	def.size(numbers)
	if sqltext.LargeBytes[name] > 0 && len(numbers) > 0 && !p.grammar.ZeroLengthIsNone {
		sql.Length = max(sql.Length, 1)
	}
}

func (p *parser) typeName() string {
	mode := p.SQLMode
	if p.peek(1).Is(".") {
		mode = mode&modeRealAsFloat | map[string]uint64{"oracle_schema": modeOracle, "maxdb_schema": modeMaxDB}[strings.ToLower(p.name())]
		p.next()
	}
	for _, spelling := range longTypes {
		if p.accept(spelling[0]) {
			return spelling[1]
		}
	}
	switch name := strings.ToLower(p.name()); {
	case name == "real" && mode&modeRealAsFloat != 0:
		return "float"
	case name == "date" && mode&modeOracle != 0, name == "timestamp" && mode&modeMaxDB != 0:
		return "datetime"
	case name == "blob" && mode&modeOracle != 0 && !p.is("("):
		return "longblob"
	case name == "number" && !p.is("("):
		return "double"
	case typeAliases[name] != "":
		return typeAliases[name]
	default:
		return name
	}
}

// size takes the numbers after a type's name, or the type's defaults.
func (def *columnDef) size(numbers []int) {
	sql := &def.sql
	given := len(numbers)
	numbers = append(numbers, 0, 0)
	switch kind := valueTypes[sql.Type]; {
	case kind == change.Decimal:
		def.precision, def.scale = numbers[0], numbers[1]
		if def.precision == 0 {
			def.precision = 10
		}
	case kind == change.DateTime || kind == change.Timestamp || kind == change.Time:
		def.scale = numbers[0]
	case kind == change.Float && given == 1:
		if numbers[0] > 24 {
			sql.Type = "double"
		}
	case sql.Type == "year":
		if numbers[0] == 2 {
			sql.Length = 2
		}
	case given > 0:
		sql.Length, sql.Decimals = numbers[0], numbers[1]
	case sql.Type == "char" || sql.Type == "binary" || sql.Type == "bit":
		sql.Length = 1
	case sql.Type == "vector":
		sql.Length = 2048
	}
}

// displayWidths holds each integer type's default width, signed and unsigned.
var displayWidths = map[string][2]int{"tinyint": {4, 3}, "smallint": {6, 5}, "mediumint": {9, 8}, "int": {11, 10}, "bigint": {20, 20}}

func (p *parser) settleWidth(sql *change.SQLColumn) {
	widths, integer := displayWidths[sql.Type]
	switch {
	case !integer:
	case !p.grammar.DisplayWidths && !sql.Zerofill:
		if sql.Type != "tinyint" || sql.Length != 1 || sql.Unsigned {
			sql.Length = 0
		}
	case sql.Length > 0:
	case sql.Unsigned:
		sql.Length = widths[1]
	default:
		sql.Length = widths[0]
	}
}

// setCollation gives a text column its collation. A TEXT(n), and a VARCHAR that
// is too long, become the smallest TEXT that holds as many characters.
func (p *parser) setCollation(sql *change.SQLColumn, collation *dialect.Collation) {
	sql.Charset, sql.Collation = collation.Charset, collation.Name
	p.settleLength(sql, collation.MaxBytes)
	if twin := binaryTwins[sql.Type]; twin != "" && collation.Charset == "binary" {
		sql.Type, sql.Charset, sql.Collation = twin, "", ""
	}
}

func (p *parser) settleLength(sql *change.SQLColumn, characterBytes int) {
	size := int64(sql.Length) * int64(characterBytes)
	tooLong := strings.HasPrefix(sql.Type, "var") && size > int64(p.grammar.MaxVarchar)
	if !tooLong && (sqltext.LargeBytes[sql.Type] == 0 || size == 0) {
		return
	}
	family := "text"
	if valueTypes[sql.Type] == change.Bytes {
		family = "blob"
	}
	for _, prefix := range []string{"long", "medium", "", "tiny"} {
		if prefix == "long" || size <= sqltext.LargeBytes[prefix+family] {
			sql.Type, sql.Length = prefix+family, 0
		}
	}
}

// label returns an ENUM or SET member in UTF-8, as the column holds it.
func (p *parser) label(t sqltext.Token, sql *change.SQLColumn) string {
	text := t.Text
	switch {
	case t.Kind == sqltext.Binary:
		text = p.decode(sql.Charset, binaryValue(t.Text))
	case t.Kind != sqltext.String:
		p.fail("column %q has a member that is not a string", sql.Name)
	case sql.Charset == "binary" || p.lexer.Charset == "binary":
		text = p.decode(sql.Charset, t.Bytes)
	}
	if !utf8.ValidString(text) {
		p.fail("column %q has a member that is not text", sql.Name)
	}
	if sql.Charset == "binary" {
		return text
	}
	return strings.TrimRight(p.confine(text, sql.Charset), " ")
}

// binaryValue returns the bytes of a hexadecimal or bit literal.
func binaryValue(literal string) string {
	digits := strings.TrimSuffix(literal[2:], "'")
	if strings.ContainsAny(literal[:2], "xX") {
		data, _ := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
		return string(data)
	}
	n, ok := new(big.Int).SetString(digits, 2)
	if !ok {
		return ""
	}
	return string(n.FillBytes(make([]byte, (len(digits)+7)/8)))
}

// describe fills in what a column's SQL type implies.
func describe(c *change.Column) {
	sql := c.SQL
	c.Name, c.Type, c.Encoding = sql.Name, valueTypes[sql.Type], ""
	switch {
	case sqltext.Geometries[sql.Type]:
		c.Type = change.Bytes
	case sql.Unsigned && sql.Type == "int":
		c.Type = change.Long
	case sql.Unsigned && sql.Type == "bigint":
		c.Type = change.ULong
	case binaryTwins[sql.Type] != "":
		c.Encoding = encodingOf(sql.Charset)
	}
}

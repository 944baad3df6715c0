package replication

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/test/testenv"
)

// A columnType comes with values that span its range. Some need sql_mode to be
// ALLOW_INVALID_DATES and nothing stricter.
type columnType struct {
	sql    string
	values []string
	traits traits
}

type traits uint8

const (
	keyable      traits = 1 << iota // can be part of a key as it is
	onlyMySQL                       // the source must be MySQL
	onlyMariaDB                     // the source must be MariaDB
	sameFamily                      // the target must be of the source's family
	mixesEngines                    // in one transaction, which MySQL refuses with GTIDs
)

const laxMode = "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'"

func (need traits) allow(p pair) bool {
	fromMariaDB, toMariaDB := p.source == testenv.MariaDB, p.target == testenv.MariaDB
	return !(need&onlyMySQL != 0 && fromMariaDB || need&onlyMariaDB != 0 && !fromMariaDB ||
		need&sameFamily != 0 && fromMariaDB != toMariaDB)
}

func typesFor(p pair) []columnType {
	return slices.DeleteFunc(slices.Clone(columnTypes), func(c columnType) bool { return !c.traits.allow(p) })
}

// labels returns 'm1', ... 'mN'.
func labels(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("'m%d'", i+1)
	}
	return strings.Join(list, ",")
}

var (
	texts = []string{"''", "'a'", "'A'", "'a '", "' a'", "'B2'", "'é5'", "'ß'", "'ss'", "'中文'", "'😀'", `'it''s \\ "q" %_'`,
		`'\0\t\r\n\Z'`, `'\\N'`, "'NULL'"}
	binaries = []string{"X''", "X'00'", "X'6100'", "X'6120'", "X'FFFEFD'", "X'5C27220A091A'", "X'00000001'", "X'C328'"}
	dates    = []string{"'0000-00-00'", "'2021-07-00'", "'2021-00-15'", "'2023-02-31'", "'0001-01-01'", "'1000-01-01'",
		"'1582-10-10'", "'1969-12-31'", "'2024-02-29'", "'9999-12-31'"}
	datetimes = append([]string{"'2024-03-31 02:30:00'", "'1969-12-31 23:59:59.000001'", "'9999-12-31 23:59:59.499999'",
		"'2021-07-00 01:02:03.04'"}, dates...)
	// The two of October are the same time on a clock in Berlin.
	timestamps = []string{"'0000-00-00'", "'1970-01-01 00:00:01'", "'2024-10-27 00:30:00'", "'2024-10-27 01:30:00'",
		"'2024-03-31 02:30:00.123456'", "'2038-01-19 03:14:07.499999'"}
	times = []string{"'00:00:00'", "'838:59:59'", "'-838:59:59'", "'-00:00:00.000001'", "'-00:00:00.1'", "'-00:00:01.01'",
		"'-12:34:56.789012'", "'24:00:00'", "'100:00:00.499999'"}
	documents = []string{"'null'", "'true'", "'[]'", "'{}'", `'""'`, "'3.0'", "'-9223372036854775808'", "'18446744073709551615'",
		"'[1e308, 5e-324, 0.1, 32768, -32769, 2147483648]'", `'{"": {"b": [null, false], "é😀": "\\u0000\\"\\\\\\n"}}'`,
		"JSON_OBJECT('large', REPEAT('x', 70000), 'n', 1)"}
)

var columnTypes = []columnType{
	{"TINYINT", []string{"-128", "-1", "0", "127"}, keyable},
	{"TINYINT UNSIGNED", []string{"0", "128", "255"}, keyable},
	{"BOOLEAN", []string{"0", "1", "2", "-1"}, 0},
	{"SMALLINT", []string{"-32768", "-1", "32767"}, keyable},
	{"SMALLINT UNSIGNED", []string{"0", "32768", "65535"}, 0},
	{"MEDIUMINT", []string{"-8388608", "-1", "8388607"}, keyable},
	{"MEDIUMINT UNSIGNED", []string{"0", "8388608", "16777215"}, keyable},
	{"INT", []string{"-2147483648", "-1", "0", "2147483647"}, 0},
	{"INT(6) ZEROFILL", []string{"0", "42", "4294967295"}, keyable},
	{"BIGINT", []string{"-9223372036854775808", "-1", "9007199254740993", "9223372036854775807"}, keyable},
	{"BIGINT UNSIGNED", []string{"0", "9223372036854775808", "18446744073709551614", "18446744073709551615"}, keyable},
	{"DECIMAL(65,30)", []string{"0", "-0." + strings.Repeat("0", 29) + "1", "1.5", strings.Repeat("9", 35) + "." + strings.Repeat("9", 30),
		"-" + strings.Repeat("9", 35) + "." + strings.Repeat("9", 30), strings.Repeat("9", 35)}, keyable},
	{"DECIMAL(65,0)", []string{strings.Repeat("9", 65), "-1000000000", "0"}, 0},
	{"DECIMAL(18,9)", []string{"-999999999.999999999", "0.000000001", "100000000.1"}, keyable},
	{"DECIMAL(4,4) UNSIGNED", []string{"0", "0.0001", "0.9999"}, 0},
	{"FLOAT", []string{"0", "0.1", "1.0000001", "16777215", "-3.4028234e38", "3.402823466e38", "1.1754944e-38", "1e-45"}, keyable},
	{"FLOAT(9,3)", []string{"0.001", "-123456.789", "999999.9"}, 0},
	{"DOUBLE", []string{"0", "0.1", "0.30000000000000004e0", "1.7976931348623157e308", "-2.2250738585072014e-308", "5e-324"}, keyable},
	{"BIT(1)", []string{"0", "1"}, 0},
	{"BIT(9)", []string{"0", "48", "256", "511"}, keyable},
	{"BIT(64)", []string{"0", "1", "9223372036854775808", "18446744073709551615"}, keyable},
	{"YEAR", []string{"0", "1901", "2000", "2155"}, keyable},
	{"DATE", dates, keyable},
	{"DATETIME", datetimes, keyable},
	{"DATETIME(1)", datetimes, 0},
	{"DATETIME(4)", datetimes, 0},
	{"DATETIME(6)", datetimes, keyable},
	{"TIMESTAMP", timestamps, keyable},
	{"TIMESTAMP(3)", timestamps, 0},
	{"TIMESTAMP(6)", timestamps, keyable},
	{"TIME", times, keyable},
	{"TIME(2)", times, 0},
	{"TIME(3)", times, 0},
	{"TIME(6)", times, keyable},
	{"CHAR(20)", texts, keyable},
	{"CHAR(255)", []string{"''", "REPEAT('😀', 255)"}, 0},
	{"VARCHAR(20)", texts, keyable},
	{"VARCHAR(20) COLLATE utf8mb4_bin", texts, keyable},
	{"VARCHAR(20) COLLATE utf8mb4_unicode_ci", texts, keyable},
	{"VARCHAR(20) COLLATE utf8mb4_0900_as_cs", texts, keyable | onlyMySQL},
	{"VARCHAR(20) COLLATE utf8mb4_uca1400_ai_ci", texts, keyable | onlyMariaDB},
	{"VARCHAR(20) CHARSET utf8mb3", texts, 0},
	{"VARCHAR(20) CHARSET latin1", append([]string{"X'E980'", "X'818D8F909D'"}, texts...), keyable},
	{"VARCHAR(20) CHARSET gbk", append([]string{"X'D6D0'", "X'BF5C27'"}, texts...), keyable},
	{"VARCHAR(20) CHARSET gb18030", texts, keyable | onlyMySQL | sameFamily},
	// The first two are one character in Unicode; the last ends in a backslash's byte.
	{"VARCHAR(20) CHARSET cp932", []string{"X'8790'", "X'81E0'", "X'955C'"}, keyable},
	{"CHAR(20) CHARSET utf16", texts, keyable},
	{"VARCHAR(300)", []string{"''", "REPEAT('é', 300)"}, 0},
	{"TINYTEXT", texts, 0},
	{"TEXT CHARSET latin1", []string{"''", "REPEAT('é', 65535)"}, 0},
	{"MEDIUMTEXT", []string{"'a '", "REPEAT('中', 30000)"}, 0},
	{"LONGTEXT", texts, 0},
	{"BINARY(6)", binaries, keyable},
	{"VARBINARY(6)", binaries, keyable},
	{"TINYBLOB", binaries, 0},
	{"BLOB", []string{"X''", "REPEAT(X'00', 65535)"}, 0},
	{"LONGBLOB", []string{"X'00'", "REPEAT(X'5CFF', 40000)"}, 0},
	{`ENUM('lo','hi','it''s','a,b','中','2')`, []string{"'lo'", "'hi'", "'it''s'", "'a,b'", "'中'", "'2'", "'unknown'"}, keyable},
	{"ENUM('','é') CHARSET latin1", []string{"''", "'é'", "'unknown'"}, 0},
	{"ENUM(" + labels(300) + ")", []string{"'m1'", "'m256'", "'m300'"}, 0},
	{"SET('r','w','x')", []string{"''", "'w'", "'r,x'"}, keyable},
	{"SET(" + labels(64) + ")", []string{"''", "'m64'", "'m1,m33,m64'"}, 0},
	{"JSON", documents, 0},
	{"JSON", []string{"JSON_OBJECT('d', CAST(7.50 AS DECIMAL(4,2)), 'f', 3e0, 't', CAST('00:00:00' AS TIME))",
		"JSON_ARRAY(1.2345678901234567e-15, 0.14285714285714285e0, 978.5183747311223e0, 12345678901234567890123.5, JSON_OBJECT('k''', 1e0/7, 'n', 1e23))",
		"JSON_ARRAY(DATE '2024-02-29', TIMESTAMP '2024-02-29 01:02:03.5', TIME '-12:00:01.25', X'00FF')"}, onlyMySQL},
	{"GEOMETRY", []string{"ST_GeomFromText('POINT(0.1 -2)')", "ST_GeomFromText('POINT(10 20)', 4326)",
		"ST_GeomFromText('POLYGON((0 0,4 0,4 4,0 0))')", "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1),LINESTRING(0 0,1 1))')"}, 0},
	{"POINT SRID 4326", []string{"ST_GeomFromText('POINT(52.5 13.4)', 4326)"}, onlyMySQL},
	{"UUID", []string{"'00000000-0000-0000-0000-000000000000'", "'123e4567-e89b-12d3-a456-426614174000'",
		"'f47ac10b-58cc-4372-a567-0e02b2c30000'"}, keyable | onlyMariaDB},
	{"INET6", []string{"'::'", "'2001:db8::'", "'::ffff:192.0.2.1'"}, keyable | onlyMariaDB},
	{"INET4", []string{"'0.0.0.0'", "'192.0.2.0'"}, onlyMariaDB},
	{"TEXT COMPRESSED", []string{"''", "'short'", "REPEAT('long', 999)"}, onlyMariaDB},
	{"VARCHAR(500) COMPRESSED", []string{"''", "'short'", "REPEAT('long', 99)"}, onlyMariaDB},
}

// nullable is the type's definition in a column that takes NULL.
func (c columnType) nullable() string { return c.sql + " NULL" }

// Each type is copied and then streamed as a value, as what identifies a row in
// a table without a key, and as a key.
func TestEveryTypeByCopyAndByBinlog(t *testing.T) {
	forEach(t, eachPair, func(t *testing.T, p pair) {
		for group := range slices.Chunk(typesFor(p), 12) {
			t.Run(fmt.Sprintf("from %.12s", group[0].sql), func(t *testing.T) { replicateTypes(p.rig(t), group) })
		}
	})
}

var notInNames = regexp.MustCompile(`\W+`)

func replicateTypes(r *rig, types []columnType) {
	r.exec(laxMode)
	var load, update, remove []string
	for i, c := range types {
		shapes := map[string]string{
			"value":   "id INT AUTO_INCREMENT PRIMARY KEY, v " + c.nullable() + ", n INT",
			"keyless": "v " + c.nullable() + ", n INT",
		}
		if c.traits&keyable != 0 {
			shapes["key"] = "v " + c.sql + " NOT NULL PRIMARY KEY, n INT"
		}
		for shape, columns := range shapes {
			table := quote(fmt.Sprintf("%d %.40s %s", i, notInNames.ReplaceAllString(c.sql, "_"), shape))
			values := c.values
			if shape != "key" {
				values = append([]string{"NULL"}, values...)
			}
			r.exec(fmt.Sprintf("CREATE TABLE %s (%s)", table, columns))
			load = append(load, fmt.Sprintf("INSERT IGNORE INTO %s (v, n) VALUES (%s, 0)", table, strings.Join(values, ", 0), (")))
			update = append(update, "UPDATE "+table+" SET n = n + 1")
			remove = append(remove, "DELETE FROM "+table)
		}
	}
	r.replicate(load...)
	r.succeeds("verify")
	r.replicate(update...)
	r.replicate(append(remove, load...)...)
}

// Every byte of every single-byte charset, and a sample of the others.
func TestEveryCharsetByCopyAndByBinlog(t *testing.T) {
	forEach(t, eachPair, func(t *testing.T, p pair) {
		r := p.rig(t)
		const charsets = "SELECT character_set_name, maxlen FROM information_schema.character_sets ORDER BY 1"
		known := r.target.Query(t, charsets)
		var allBytes [256]byte
		for i := range allBytes {
			allBytes[i] = byte(i)
		}
		var columns, values []string
		for _, charset := range r.source.Query(t, charsets) {
			if !slices.ContainsFunc(known, func(other []string) bool { return other[0] == charset[0] }) {
				continue
			}
			value := `CONVERT('aé€Жα中表功한ก😀\\''' USING ` + charset[0] + ")"
			if charset[0] == "ascii" { // only MariaDB stores higher bytes in it
				value = fmt.Sprintf("X'%X'", allBytes[:128])
			} else if charset[1] == "1" {
				value = fmt.Sprintf("X'%X'", allBytes)
			}
			columns = append(columns, fmt.Sprintf("in_%s TEXT CHARSET %[1]s", charset[0]))
			values = append(values, value)
		}
		insert := "INSERT INTO t VALUES (NULL, " + strings.Join(values, ", ") + ")"
		r.replicate(laxMode, "CREATE TABLE t (id SERIAL, "+strings.Join(columns, ", ")+")", insert)
		r.replicate(insert)
	})
}

func TestRowsNearThePacketLimit(t *testing.T) {
	t.Parallel()
	const limit = "--max-allowed-packet=4M"
	r := newRig(t, mysql84.ownSource(t, limit), mysql84.ownSource(t, limit))
	// Escaping or hex would double these values.
	const insert = `INSERT INTO t (b) VALUES (REPEAT(X'00', 4100000)), (REPEAT('''', 4100000));
		INSERT INTO keyless VALUES (1, REPEAT(X'5C', 4100000))`
	r.replicate("CREATE TABLE t (id SERIAL, n INT, b LONGBLOB); CREATE TABLE keyless (n INT, b LONGBLOB)", insert)
	r.replicate(insert, "UPDATE t SET n = 1 WHERE id = 1; UPDATE keyless SET n = 2 LIMIT 1")
}

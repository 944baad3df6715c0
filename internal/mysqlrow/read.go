package mysqlrow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
)

// Read selects the schema's columns by name, and adds each row as a change.Copy to
// the batch that next returns. from is the rest of the query, after FROM. If next
// returns no batch, the row is passed over.
func Read(ctx context.Context, conn *mysqlconn.Conn, schema *change.Schema, from string, next func() (*change.Batch, error)) error {
	expressions := make([]string, len(schema.Columns))
	for i := range schema.Columns {
		expressions[i] = expression(&schema.Columns[i])
	}
	raw := slices.ContainsFunc(schema.Columns, func(c change.Column) bool { return c.Encoding != "" })
	if raw {
		if err := conn.Exec(ctx, "SET character_set_results = binary"); err != nil {
			return err
		}
	}
	err := conn.Stream(ctx, "SELECT "+strings.Join(expressions, ", ")+" FROM "+from, func(fields []mysql.FieldValue) error {
		batch, err := next()
		if batch == nil || err != nil {
			return err
		}
		row := batch.NewRow(len(fields))
		for i := range fields {
			if row[i], err = value(batch, &schema.Columns[i], &fields[i]); err != nil {
				return fmt.Errorf("%s: column %s of %s: %w", conn.Name, schema.Columns[i].Name, schema.Table, err)
			}
		}
		batch.Changes = append(batch.Changes, change.Change{Op: change.Copy, Schema: schema, After: row})
		return nil
	})
	if raw && (err == nil || mysqlconn.Code(err) != 0) {
		err = errors.Join(err, conn.Exec(ctx, "SET character_set_results = utf8mb4"))
	}
	return err
}

// ReadBatches is Read into batches of the usual size, which emit takes over.
func ReadBatches(ctx context.Context, conn *mysqlconn.Conn, schema *change.Schema, from string, emit func(*change.Batch) error) error {
	batch := change.NewBatch()
	err := Read(ctx, conn, schema, from, func() (_ *change.Batch, err error) {
		if batch.Size() >= change.BatchBytes {
			err = emit(batch)
			batch = change.NewBatch()
		}
		return batch, err
	})
	if err != nil {
		return err
	}
	return emit(batch)
}

// expression selects a column so that its text is exact, and is what the binlog holds.
func expression(column *change.Column) string {
	name, sql := dialect.Name(column.Name), column.SQL
	switch {
	case column.Type == change.Float || column.Type == change.Double:
		return name + " * 1e0" // a FLOAT prints only six digits
	case sql == nil:
		return name
	case sql.Type == "bit":
		return "CAST(" + name + " AS UNSIGNED)"
	case column.Type == change.Decimal && sql.Zerofill:
		return name + " + 0"
	case sql.Type == "enum": // a mark before each label tells an empty one from none
		return "IF(" + name + " = 0, '', CONCAT('=', CONVERT(" + name + " USING utf8mb4)))"
	case sql.Labels != nil:
		return "CONVERT(" + name + " USING utf8mb4)"
	}
	return name
}

var errUnexpected = errors.New("the server sent a value of another type")

func value(batch *change.Batch, column *change.Column, field *mysql.FieldValue) (change.Value, error) {
	numeric := column.Type <= change.Double
	switch {
	case field.Type == mysql.FieldValueTypeNull:
		return change.Null, nil
	case numeric == (field.Type == mysql.FieldValueTypeString):
		return change.Null, errUnexpected
	}
	switch text := field.AsString(); column.Type {
	case change.Boolean, change.Int, change.Long:
		return change.IntValue(field.AsInt64()), nil
	case change.ULong:
		return change.UintValue(field.AsUint64()), nil
	case change.Float, change.Double:
		return column.FloatValue(field.AsFloat64()), nil
	case change.Date, change.DateTime, change.Timestamp:
		return date(column.Type, text)
	case change.Time:
		return duration(text)
	default:
		if column.SQL != nil && column.SQL.Type == "enum" {
			if len(text) == 0 {
				return change.NoLabel, nil
			}
			text = text[1:]
		}
		if column.SQL != nil && column.SQL.Type == "inet6" { // one spelling, the binlog decoder's
			address, err := netip.ParseAddr(string(text))
			if err != nil {
				return change.Null, errUnexpected
			}
			text = address.AppendTo(nil)
		}
		return batch.CopyBytes(text), nil
	}
}

func date(t change.Type, text []byte) (change.Value, error) {
	const dateLength, dateTimeLength = len("2006-01-02"), len("2006-01-02 15:04:05")
	if len(text) != dateLength && len(text) < dateTimeLength {
		return change.Null, errUnexpected
	}
	c := change.Calendar{Year: number(text[:4]), Month: number(text[5:7]), Day: number(text[8:10])}
	if len(text) >= dateTimeLength {
		c.Hour, c.Minute, c.Second, c.Micro = number(text[11:13]), number(text[14:16]), number(text[17:19]), micros(text[19:])
	}
	if t != change.Timestamp {
		return c.Value(), nil
	}
	if instant, exists := c.Time(); exists {
		return change.IntValue(instant.UnixMicro()), nil
	}
	return change.IntValue(change.ZeroTimestamp), nil
}

func duration(text []byte) (change.Value, error) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	hours, rest, _ := bytes.Cut(text, []byte(":"))
	if len(rest) < len("04:05") {
		return change.Null, errUnexpected
	}
	total := int64(number(hours)*3600+number(rest[:2])*60+number(rest[3:5]))*1e6 + int64(micros(rest[5:]))
	if negative {
		total = -total
	}
	return change.IntValue(total), nil
}

// micros reads ".123", or nothing.
func micros(fraction []byte) int {
	if len(fraction) == 0 {
		return 0
	}
	n := number(fraction[1:])
	for range len(".123456") - len(fraction) {
		n *= 10
	}
	return n
}

func number(digits []byte) (n int) {
	for _, digit := range digits {
		n = n*10 + int(digit-'0')
	}
	return n
}

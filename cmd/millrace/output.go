package main

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/charset"
)

// format is the value of --format.
type format string

const (
	tableFormat format = "table"
	jsonFormat  format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if *f = format(text); *f != tableFormat && *f != jsonFormat {
		return errors.New("the formats are table and json")
	}
	return nil
}

// print writes a result in the chosen format.
func (a *app) print(text, asJSON string) error {
	if a.format == jsonFormat {
		text = asJSON + "\n"
	}
	_, err := io.WriteString(a.stdout, text)
	return err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// grid aligns cells in columns, by their width on a terminal.
func grid(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = printable(cell); i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			text.WriteString(runewidth.FillRight(cell, widths[i]+2))
		}
		text.WriteString(row[len(row)-1] + "\n")
	}
	return text.String()
}

// printable escapes what a terminal would obey instead of showing.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}

// gridRows is how many rows are aligned with each other.
const gridRows = 1000

// rowPrinter prints rows as a table or as JSON Lines.
type rowPrinter struct {
	out     *bufio.Writer
	format  format
	started bool
	rows    [][]string
}

func newRowPrinter(out io.Writer, f format) *rowPrinter {
	return &rowPrinter{out: bufio.NewWriter(out), format: f}
}

// spell returns a row's cells for a table, or for JSON as members of an object.
// Those that hidden marks, if it is not nil, show no value.
func spell(f format, schema *change.Schema, row change.Row, hidden []bool) ([]string, error) {
	cells := make([]string, len(row))
	for i, value := range row {
		column := &schema.Columns[i]
		if hidden != nil && hidden[i] {
			column, value = &change.Column{Name: column.Name, Type: change.String}, change.TextValue("(hidden)")
		}
		text, err := cellText(column, value)
		if cells[i] = text; err != nil {
			return nil, fmt.Errorf("column %s: %w", column.Name, err)
		}
		if f == jsonFormat {
			cells[i] = checkpoint.Encode(column.Name) + ":" + cellJSON(column, value, text)
		}
	}
	return cells, nil
}

// rowJSON returns a row as an object, or nothing for no row.
func rowJSON(schema *change.Schema, row change.Row, hidden []bool) (json.RawMessage, error) {
	cells, err := spell(jsonFormat, schema, row, hidden)
	if row == nil || err != nil {
		return nil, err
	}
	return json.RawMessage("{" + strings.Join(cells, ",") + "}"), nil
}

func (p *rowPrinter) print(schema *change.Schema, row change.Row) error {
	cells, err := spell(p.format, schema, row, nil)
	if err != nil {
		return err
	}
	if p.format == jsonFormat {
		_, err := p.out.WriteString("{" + strings.Join(cells, ",") + "}\n")
		return err
	}
	if !p.started {
		p.rows, p.started = append(p.rows, schema.Names()), true
	}
	if p.rows = append(p.rows, cells); len(p.rows) == gridRows {
		return p.flush()
	}
	return nil
}

func (p *rowPrinter) flush() error {
	_, _ = p.out.WriteString(grid(p.rows)) // Flush reports it
	p.rows = nil
	return p.out.Flush()
}

func cellText(column *change.Column, value change.Value) (string, error) {
	switch {
	case value.IsNull():
		return "NULL", nil
	case column.Type == change.Boolean:
		return strconv.FormatBool(value.Int() != 0), nil
	case column.Type == change.Bytes:
		return "0x" + hex.EncodeToString(value.Bytes()), nil
	case column.Type == change.Timestamp && value.Int() != change.ZeroTimestamp:
		return time.UnixMicro(value.Int()).UTC().Format(time.RFC3339Nano), nil
	case column.Encoding != "":
		decode, err := charset.Decoder(column.Encoding)
		if err != nil {
			return "", err
		}
		text, err := decode(nil, value.Bytes())
		return string(text), err
	}
	return string(column.AppendText(nil, value)), nil
}

func cellJSON(column *change.Column, value change.Value, text string) string {
	switch {
	case value.IsNull():
		return "null"
	case column.Type <= change.ULong || column.Type == change.Decimal:
		return text
	case value.Kind() == change.KindFloat && !math.IsInf(value.Float(), 0) && !math.IsNaN(value.Float()):
		return text
	case column.Type == change.JSON && json.Valid(value.Bytes()):
		return checkpoint.Encode(json.RawMessage(text))
	}
	return checkpoint.Encode(text)
}

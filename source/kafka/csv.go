package kafka

import (
	"bufio"
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// CSV describes records that hold lines of delimited values.
type CSV struct {
	Columns   []string `yaml:"columns,required"`
	Delimiter string   `yaml:"delimiter"`
}

// Validate checks the names and the delimiter.
func (c *CSV) Validate() error {
	if len(c.Columns) == 0 || len(slices.Compact(slices.Sorted(slices.Values(c.Columns)))) < len(c.Columns) {
		return fault.Fix(errors.New("`columns` is empty, or has a name twice"), "name each value of a line, in order")
	}
	if c.Delimiter == `\t` {
		c.Delimiter = "\t"
	}
	if utf8.RuneCountInString(c.Delimiter) > 1 || strings.ContainsAny(c.Delimiter, "\"\r\n\x00\uFFFD") {
		return fault.Fix(fmt.Errorf("%q cannot be the delimiter", c.Delimiter), `give one character, such as ";" or "\t"`)
	}
	return nil
}

// csvFormat makes a JSON object of each line. An empty value is null.
type csvFormat struct {
	*CSV
	in  bufio.Reader
	out jx.Encoder
}

func (f *csvFormat) decode(_ context.Context, value []byte, events []event) ([]event, error) {
	f.in.Reset(bytes.NewReader(bytes.TrimPrefix(value, []byte("\uFEFF"))))
	lines := csv.NewReader(&f.in)
	if lines.ReuseRecord, lines.FieldsPerRecord = true, -1; f.Delimiter != "" {
		lines.Comma, _ = utf8.DecodeRuneInString(f.Delimiter)
	}
	columns := f.Columns
	for f.out.Reset(); ; {
		cells, err := lines.Read()
		switch {
		case errors.Is(err, io.EOF) && len(events) == 0 && !slices.Equal(columns, f.Columns):
			return nil, badRecord("the record is a header with other columns than `csv.columns`, or in another order", "correct `csv.columns`")
		case errors.Is(err, io.EOF):
			return events, nil
		case err != nil: // it names a line and a column, and no value
			return nil, badRecord("the value is not CSV: "+err.Error(), "double each quote, and put the value that holds it in quotes; or set `csv.delimiter`")
		}
		for len(cells) > len(columns) && isBlank(cells[len(cells)-1]) {
			cells = cells[:len(cells)-1]
		}
		if !slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) }) {
			continue
		}
		if header := f.header(cells); header != nil {
			columns = header
			continue
		}
		if line, _ := lines.FieldPos(0); len(cells) != len(columns) {
			return nil, badRecord(fmt.Sprintf("line %d has %d values between the delimiters %q, for %d columns", line, len(cells), lines.Comma, len(columns)),
				"correct the record, `csv.columns` or `csv.delimiter`; a line ends in LF or CRLF")
		}
		start := len(f.out.Bytes())
		f.out.ObjStart()
		for i, cell := range cells {
			if f.out.FieldStart(columns[i]); cell == "" {
				f.out.Null()
			} else {
				f.out.Str(cell)
			}
		}
		f.out.ObjEnd()
		events = append(events, event{op: change.Insert, after: f.out.Bytes()[start:]})
	}
}

// header returns the columns of the record's further lines, if a line names all of ours.
func (f *csvFormat) header(cells []string) (columns []string) {
	for _, name := range f.Columns {
		at := slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
		if at < 0 {
			return nil
		}
		if columns == nil {
			columns = slices.Clone(cells)
		}
		columns[at] = name
	}
	return columns
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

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
	for f.out.Reset(); ; {
		cells, err := lines.Read()
		if errors.Is(err, io.EOF) {
			return events, nil
		}
		if err != nil { // it names a line and a column, and no value
			return nil, badRecord("the value is not CSV: "+err.Error(), "double each quote, and put the value that holds it in quotes; or set `csv.delimiter`")
		}
		line, _ := lines.FieldPos(0)
		for len(cells) > len(f.Columns) && isBlank(cells[len(cells)-1]) {
			cells = cells[:len(cells)-1]
		}
		switch {
		case !slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) }), slices.EqualFunc(cells, f.Columns, sameName):
			continue // an empty line, or the header
		case len(cells) != len(f.Columns):
			return nil, badRecord(fmt.Sprintf("line %d has %d values, and `csv.columns` names %d", line, len(cells), len(f.Columns)),
				"correct the record, `csv.columns` or `csv.delimiter`")
		case f.isOtherHeader(cells):
			return nil, badRecord(fmt.Sprintf("line %d is a header with the columns in another order", line), "correct the record, or `csv.columns`")
		}
		start := len(f.out.Bytes())
		f.out.ObjStart()
		for i, cell := range cells {
			if f.out.FieldStart(f.Columns[i]); cell == "" {
				f.out.Null()
			} else {
				f.out.Str(cell)
			}
		}
		f.out.ObjEnd()
		events = append(events, event{op: change.Insert, after: f.out.Bytes()[start:]})
	}
}

func (f *csvFormat) isOtherHeader(cells []string) bool {
	return !slices.ContainsFunc(f.Columns, func(name string) bool {
		return !slices.ContainsFunc(cells, func(cell string) bool { return sameName(cell, name) })
	})
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func sameName(cell, column string) bool { return strings.EqualFold(strings.TrimSpace(cell), column) }

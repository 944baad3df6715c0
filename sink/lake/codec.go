package lake

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/fault"
)

// Stored returns a column with the type that its values have in a lake.
func Stored(c change.Column) change.Column {
	switch {
	case c.Type == change.JSON, c.Type == change.Time, c.Type == change.Decimal && c.Precision > MaxPrecision:
		c.Type = change.String
	case c.Type == change.ULong:
		c.Type, c.Precision, c.Scale = change.Decimal, 20, 0
	}
	c.Encoding = ""
	return c
}

// FindColumn returns the place of a name, in its own case or else in another, or -1.
func FindColumn(names []string, name string) int {
	if at := slices.Index(names, name); at >= 0 {
		return at
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// Conversion turns a value that is not NULL into another column's. Any memory that
// it needs is the batch's.
type Conversion func(*change.Batch, change.Value) (change.Value, error)

// ConversionOf returns how values of one column become those of another, whose text
// is UTF-8. It is nil if they stay as they are.
func ConversionOf(from, to change.Column) (Conversion, error) {
	text := func(t change.Type) bool { return t == change.String || t == change.JSON }
	switch {
	case from.Type == change.String && from.Encoding != "" && text(to.Type):
		decode, err := charset.Decoder(from.Encoding)
		var buffer []byte
		return func(batch *change.Batch, v change.Value) (_ change.Value, err error) {
			buffer, err = decode(buffer[:0], v.Bytes())
			return batch.CopyBytes(buffer), err
		}, err
	case from.Type == to.Type && (to.Type == change.Date || to.Type == change.DateTime):
		return storeCalendar, nil
	case from.Type == to.Type && to.Type == change.Timestamp:
		return storeInstant, nil
	case from.Type == to.Type && (to.Type != change.Decimal || from.Scale == to.Scale && from.Precision <= to.Precision),
		text(from.Type) && text(to.Type), from.Type == change.Decimal && text(to.Type),
		from.Type == change.Int && to.Type == change.Long, from.Type == change.Float && to.Type == change.Double:
		return nil, nil
	}
	var buffer []byte
	return func(batch *change.Batch, v change.Value) (change.Value, error) {
		buffer = from.AppendText(buffer[:0], v)
		return Parse(&to, batch.CopyBytes(buffer).Text())
	}, nil
}

// distinct makes the decoding of a key refuse a character's second code. The source
// tells the two codes apart, and in Unicode their rows would become one.
func distinct(decode Conversion, encoding string) Conversion {
	if !charset.HasTwins(encoding) {
		return decode
	}
	return func(batch *change.Batch, v change.Value) (change.Value, error) {
		text, err := decode(batch, v)
		if err == nil && !charset.Spells(encoding, text.Bytes(), v.Bytes()) {
			err = fault.Fix(fmt.Errorf("the key has a character that %s has another code for, so two keys could be one in Unicode", encoding),
				"convert the column to utf8mb4 at the source")
		}
		return text, err
	}
}

var errNoSuchDay = fault.Fix(errors.New("the date has a zero month or day, or does not exist"), "correct it at the source, or make the column a string with `assign`")

func storeCalendar(_ *change.Batch, v change.Value) (change.Value, error) {
	if v.Int() == 0 {
		return change.Null, nil
	}
	if c := v.Calendar(); c.Month == 0 || c.Day == 0 || c.Day > 28 {
		if _, exists := c.Time(); !exists {
			return v, errNoSuchDay
		}
	}
	return v, nil
}

func storeInstant(_ *change.Batch, v change.Value) (change.Value, error) {
	if v.Int() == change.ZeroTimestamp {
		return change.Null, nil
	}
	return v, nil
}

// codec lays rows of one schema out as a table stores them.
type codec struct {
	from, to *change.Schema
	places   []int // in to, for each column of from
	same     bool  // each column keeps its place
	key      []int // in from
	required []int // in to
	version  int   // in to, or -1
	steps    []conversionStep
}

type conversionStep struct {
	place   int
	convert Conversion
}

func (t *Table) codecFor(from *change.Schema) (*codec, error) {
	if c := t.codecs[from]; c != nil {
		return c, nil
	}
	c := &codec{from: from, to: t.Schema, same: len(from.Columns) == len(t.Schema.Columns), version: t.Version}
	names := t.Schema.Names()
	for i, column := range from.Columns {
		at := FindColumn(names, column.Name)
		if at < 0 {
			return nil, fault.Fix(fmt.Errorf("it has no column %q", column.Name), "add the column, or run `millrace recopy` on the table")
		}
		convert, err := ConversionOf(column, t.Schema.Columns[at])
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
		if convert != nil && slices.Contains(t.Schema.Key, at) {
			convert = distinct(convert, column.Encoding)
		}
		if c.places, c.same = append(c.places, at), c.same && at == i; convert != nil {
			c.steps = append(c.steps, conversionStep{at, convert})
		}
		if slices.Contains(t.Schema.Key, at) {
			c.key = append(c.key, i)
		}
	}
	for at, column := range t.Schema.Columns {
		if !column.Nullable {
			c.required = append(c.required, at)
		}
	}
	if len(t.codecs) >= 1024 { // a router makes new schemas for single rows
		clear(t.codecs)
	}
	t.codecs[from] = c
	return c, nil
}

// store returns the stored form of a row, and counts its zero dates. If key is set,
// only those columns and the version are converted.
func (c *codec) store(batch *change.Batch, row change.Row, key []int) (_ change.Row, zeros int, _ error) {
	owned := !c.same
	if owned {
		laid := batch.NewRow(len(c.to.Columns))
		for i, at := range c.places {
			laid[at] = row[i]
		}
		row = laid
	}
	for _, step := range c.steps {
		old := row[step.place]
		if old.IsNull() || len(key) > 0 && !slices.Contains(key, step.place) && step.place != c.version {
			continue
		}
		v, err := step.convert(batch, old)
		if err != nil && (len(key) == 0 || step.place != c.version) {
			return nil, 0, fmt.Errorf("column %q: %w", c.to.Columns[step.place].Name, err)
		}
		if v.Equal(old) {
			continue
		}
		if !owned {
			row, owned = append(batch.NewRow(len(row))[:0], row...), true
		}
		if row[step.place] = v; v.IsNull() {
			zeros++
		}
	}
	return row, zeros, nil
}

// moves reports whether an update changes the key.
func (c *codec) moves(update *change.Change) bool {
	return slices.ContainsFunc(c.key, func(i int) bool { return !update.Before[i].Equal(update.After[i]) })
}

func (c *codec) checkKey(row change.Row) error {
	for _, i := range c.key {
		if row[i].IsNull() {
			return fault.Fix(fmt.Errorf("the key column %q is NULL", c.from.Columns[i].Name), "filter such records out, or choose another `primary_key`")
		}
	}
	return nil
}

// restore is the reverse of store, into the batch's memory.
func (c *codec) restore(batch *change.Batch, stored change.Row) (change.Row, error) {
	row := batch.NewRow(len(c.places))
	for i, at := range c.places {
		column, v := &c.from.Columns[i], stored[at]
		var err error
		switch {
		case v.IsNull() && !column.Nullable && column.Type == change.Timestamp:
			v = change.IntValue(change.ZeroTimestamp)
		case v.IsNull() && !column.Nullable && (column.Type == change.Date || column.Type == change.DateTime):
			v = change.IntValue(0)
		case v.IsNull():
		case column.Encoding != "":
			v, err = encodeText(column.Encoding, v.Text())
		case column.Type != c.to.Columns[at].Type || column.Type == change.Decimal:
			v, err = Parse(column, string(c.to.Columns[at].AppendText(nil, v)))
		}
		if err != nil {
			return nil, fault.Fix(fmt.Errorf("column %q: %w", column.Name, err), "run `millrace recopy` on the table")
		}
		row[i] = v
	}
	return batch.CopyRow(row), nil
}

var (
	spellingsLock sync.Mutex
	spellings     = map[string]map[rune]string{}
)

// encodeText spells text in a character set, by its decoder's table for the
// sequences of up to two bytes.
func encodeText(encoding, text string) (change.Value, error) {
	spellingsLock.Lock()
	defer spellingsLock.Unlock()
	if spellings[encoding] == nil {
		decode, err := charset.Decoder(encoding)
		if err != nil {
			return change.Null, err
		}
		spellings[encoding] = map[rune]string{}
		for n := 1<<17 - 1; n >= 0; n-- {
			sequence := []byte{byte(n >> 8), byte(n)}
			if n >= 1<<16 { // as UTF-32 has it
				sequence = append([]byte{0, 0}, sequence...)
			}
			for _, candidate := range [][]byte{sequence, sequence[1:]} {
				if decoded, err := decode(nil, candidate); err == nil && utf8.RuneCount(decoded) == 1 {
					r, _ := utf8.DecodeRune(decoded)
					spellings[encoding][r] = string(candidate)
				}
			}
		}
	}
	var encoded []byte
	for _, r := range text {
		spelling, known := spellings[encoding][r]
		if !known {
			return change.Null, fmt.Errorf("a cascade passes through text that cannot be spelled in %s again", encoding)
		}
		encoded = append(encoded, spelling...)
	}
	return change.BytesValue(encoded), nil
}

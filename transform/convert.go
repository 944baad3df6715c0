package transform

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// conversion maps a value that is not NULL, or fails the frame.
type conversion func(f *frame, v change.Value) change.Value

// misfit is the error of a value that a type cannot hold exactly.
func misfit(to Type) error {
	fix := "correct the record, or choose a type that holds it"
	if to.isInteger() || to.Kind == change.Decimal {
		fix += "; nothing is rounded unless an expression calls round()"
	} else if to.isDate() {
		fix += "; times are read as ISO 8601 unless parse_json is given a `format`"
	}
	return fault.Fix(fmt.Errorf("the value does not fit the type %s", to), "%s", fix)
}

// converter returns the exact conversion between two different types.
func converter(column change.Column, to Type) (conversion, error) {
	from, bad := typeOf(&column), misfit(to)
	switch {
	case from.isInteger() && to.Kind == change.Long, from.isFloat() && to.Kind == change.Double,
		from.isText() && to.Kind == change.Bytes, from.Kind == change.JSON && to.Kind == change.String,
		from.Kind == change.Date && to.Kind == change.DateTime:
		return func(_ *frame, v change.Value) change.Value { return v }, nil
	case from.isInteger() && to.Kind == change.Double:
		return func(_ *frame, v change.Value) change.Value { return change.FloatValue(float64(v.Int())) }, nil
	case from.isFloat() && to.Kind == change.Long:
		return func(f *frame, v change.Value) change.Value {
			if x := v.Float(); x == math.Trunc(x) && x >= -1<<63 && x < 1<<63 {
				return change.IntValue(int64(x))
			}
			return f.fail(bad)
		}, nil
	case from.isDate() && to.isDate():
		return func(f *frame, v change.Value) change.Value {
			if t, ok := instant(from, v); ok {
				return timeValue(to, t)
			}
			return f.fail(bad)
		}, nil
	case from.isText():
		return parser(to), nil
	case to.isText(), from.isNumber() && to.isNumber():
		parse := parser(to)
		return func(f *frame, v change.Value) change.Value {
			if from.Kind == change.Boolean && to.isText() {
				return change.TextValue(strconv.FormatBool(v.Int() != 0))
			}
			return parse(f, f.keep(column.AppendText(f.scratch[:0], v)))
		}, nil
	}
	return nil, fault.Fix(fmt.Errorf("a %s cannot become a %s", from, to), "choose another type")
}

// parser returns the conversion that reads text as a type.
func parser(to Type) conversion {
	bad := misfit(to)
	return func(f *frame, text change.Value) change.Value {
		v, ok := parse(f, to, text)
		if !ok && !to.isText() { // as in "1, 2.5"
			v, ok = parse(f, to, change.TextValue(strings.TrimSpace(text.Text())))
		}
		if ok {
			return v
		}
		return f.fail(bad)
	}
}

func parse(f *frame, to Type, v change.Value) (change.Value, bool) {
	switch text := v.Text(); to.Kind {
	case change.Boolean:
		b, err := strconv.ParseBool(text)
		return change.BoolValue(b), err == nil
	case change.Int, change.Long:
		n, ok := parseInteger(text)
		return change.IntValue(n), ok && (to.Kind == change.Long || n == int64(int32(n)))
	case change.Float, change.Double:
		bits := 64
		if to.Kind == change.Float {
			bits = 32
		}
		x, err := strconv.ParseFloat(text, bits)
		return change.FloatValue(x), err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
	case change.Decimal:
		digits, ok := appendDecimal(f.scratch[:0], text, to)
		return f.keep(digits), ok
	case change.Date, change.DateTime, change.Timestamp:
		t, ok := change.ParseTime(text)
		return timeValue(to, t), ok
	case change.String:
		return v, utf8.ValidString(text)
	case change.JSON:
		return v, utf8.ValidString(text) && jx.Valid(v.Bytes())
	default:
		return v, to.Kind == change.Bytes
	}
}

// parseInteger reads a whole number in any notation, such as 1.0 or 1e3.
func parseInteger(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		if digits, ok := appendDecimal(nil, text, decimalOf(19, 0)); ok {
			n, err = strconv.ParseInt(string(digits), 10, 64)
		}
	}
	return n, err == nil
}

// appendDecimal appends a number in the one form that decimals have, and reports
// whether the type holds all of its digits.
func appendDecimal(dst []byte, text string, to Type) ([]byte, bool) {
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	exponent := int64(0)
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(text[at+1:], 10, 16); err != nil {
			return dst, false
		}
		text = text[:at]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	var buffer [2 * maxPrecision]byte
	digits := append(append(buffer[:0], whole...), fraction...)
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return dst, false
	}
	digits = bytes.TrimLeft(digits, "0")
	point := len(digits) - len(fraction) + int(exponent) // how many digits precede it
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 0 {
		negative, point = false, 0
	}
	if point > to.wholeDigits() || len(digits)-point > to.Scale {
		return dst, false
	}
	if negative {
		dst = append(dst, '-')
	}
	for at := min(0, point-1); at < point+to.Scale; at++ {
		if at == point {
			dst = append(dst, '.')
		}
		if at >= 0 && at < len(digits) {
			dst = append(dst, digits[at])
		} else {
			dst = append(dst, '0')
		}
	}
	return dst, true
}

// timeValue stores t as an instant, or as what its own clock shows.
func timeValue(to Type, t time.Time) change.Value {
	if to.Kind == change.Timestamp {
		return change.IntValue(t.UnixMicro())
	}
	c := change.CalendarOf(t)
	if to.Kind == change.Date {
		c = change.Calendar{Year: c.Year, Month: c.Month, Day: c.Day}
	}
	return c.Value()
}

// instant reads a date, datetime or timestamp in UTC, and reports whether it exists.
func instant(from Type, v change.Value) (time.Time, bool) {
	if from.Kind == change.Timestamp {
		return time.UnixMicro(v.Int()).UTC(), v.Int() != change.ZeroTimestamp
	}
	return v.Calendar().Time()
}

// inCalendar reports whether t has a four-digit year, as every sink needs.
func inCalendar(t time.Time) bool {
	const first, last = -62167219200, 253402300799
	return t.Unix() >= first && t.Unix() <= last
}

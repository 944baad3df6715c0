package lake

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/fault"
)

var (
	clockText = regexp.MustCompile(`^(-?)(\d{1,3}):(\d\d):(\d\d)(?:\.(\d{1,6}))?$`)
	// The bound on the exponent keeps a number from taking the memory.
	numberText = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
)

// Parse is the reverse of change.Column.AppendText for UTF-8 text. It fails rather
// than round, and gives NULL for a zero date.
func Parse(c *change.Column, text string) (change.Value, error) {
	v, ok := parse(c, text)
	if !ok {
		return change.Null, fault.Fix(fmt.Errorf("a value does not fit the type %s", c.Type), "run `millrace recopy` on the table")
	}
	return v, nil
}

func parse(c *change.Column, text string) (change.Value, bool) {
	switch c.Type {
	case change.Boolean, change.Int, change.Long:
		n, err := strconv.ParseInt(text, 10, 64)
		return change.IntValue(n), err == nil && (c.Type == change.Long || c.Type == change.Int && n == int64(int32(n)) || n == 0 || n == 1)
	case change.ULong:
		n, err := strconv.ParseUint(text, 10, 64)
		return change.UintValue(n), err == nil
	case change.Float, change.Double:
		f, err := strconv.ParseFloat(text, 64)
		if c.Type == change.Float {
			f = float64(float32(f))
		}
		return change.FloatValue(f), err == nil && !math.IsInf(f, 0)
	case change.Decimal:
		if !numberText.MatchString(text) {
			return change.Null, false
		}
		d, err := decimal.NewFromString(text)
		fits := err == nil && d.Equal(d.Round(int32(c.Scale))) && d.Abs().LessThan(decimal.New(1, int32(c.Precision-c.Scale)))
		return change.TextValue(d.StringFixed(int32(c.Scale))), fits
	case change.Date, change.DateTime, change.Timestamp:
		return parseMoment(c.Type, text)
	case change.Time:
		parts := clockText.FindStringSubmatch(text)
		if parts == nil {
			return change.Null, false
		}
		span, err := time.ParseDuration(fmt.Sprintf("%s%sh%sm%s.%s0s", parts[1], parts[2], parts[3], parts[4], parts[5]))
		return change.IntValue(span.Microseconds()), err == nil
	}
	return change.TextValue(text), c.Type == change.Bytes || utf8.ValidString(text)
}

func parseMoment(t change.Type, text string) (change.Value, bool) {
	if strings.Trim(text, "0-:. ") == "" {
		return change.Null, text != ""
	}
	for _, layout := range []string{time.DateTime, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02 15:04", "20060102150405", "20060102"} {
		at, err := time.Parse(layout, text)
		switch {
		case err != nil:
		case t == change.Timestamp:
			return change.IntValue(at.UnixMicro()), true
		default:
			return change.CalendarOf(at).Value(), t == change.DateTime || at.Equal(at.Truncate(24*time.Hour))
		}
	}
	return change.Null, false
}

var (
	// A default, with any brackets and introducer: a number, 'text' or x'hex'.
	defaultText = regexp.MustCompile(`(?s)^\(*(?:_\w+ ?)?(?:(-? ?[\d.][\d.eE+-]*)|'(.*)'|[xX]'([0-9a-fA-F]*)')\)*$`)
	unescaper   = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `''`, `'`, `\"`, `"`, `\0`, "\x00", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\Z`, "\x1a")
)

// DefaultOf returns the value, with its text in UTF-8, that MySQL gives old rows in
// a new column.
func DefaultOf(c *change.Column) (change.Value, error) {
	if c.SQL == nil {
		return change.Null, nil
	}
	text, given := "0", false
	switch parts := defaultText.FindStringSubmatch(c.SQL.Default); {
	case parts != nil:
		data, _ := hex.DecodeString(parts[3])
		text, given = strings.ReplaceAll(parts[1], " ", "")+unescaper.Replace(parts[2])+string(data), true
		if parts[1] != "" && len(c.SQL.Labels) > 0 || parts[3] != "" && c.Encoding != "" {
			return change.Null, errDefault
		}
	case c.Nullable: // or computed, which only a change log takes without a new copy
		return change.Null, nil
	case c.SQL.Default != "":
		return change.Null, errDefault
	case c.SQL.Type == "enum":
		text = c.SQL.Labels[0]
	case c.Type == change.Time:
		text = "00:00:00"
	case c.SQL.Type == "set", c.Type == change.String, c.Type == change.Bytes:
		text = ""
	}
	text, ok := asColumnHolds(c, text, given)
	v, fits := parse(c, text)
	if !ok || !fits {
		return change.Null, errDefault
	}
	return v, nil
}

var errDefault = fault.Fix(errors.New("only the server knows what its default gives the old rows"), "run `millrace recopy` on the table")

// asColumnHolds does to a literal what storing it in the column does.
func asColumnHolds(c *change.Column, text string, given bool) (string, bool) {
	sql := c.SQL
	switch sql.Type {
	case "char":
		return strings.TrimRight(text, " "), true
	case "binary":
		return text + strings.Repeat("\x00", max(0, sql.Length-len(text))), true
	case "enum":
		at := FindColumn(sql.Labels, strings.TrimRight(text, " "))
		return sql.Labels[max(at, 0)], at >= 0
	case "set":
		members, known := make([]string, len(sql.Labels)), true
		for label := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			at := FindColumn(sql.Labels, label)
			members[max(at, 0)], known = sql.Labels[max(at, 0)], known && at >= 0
		}
		return strings.Join(slices.DeleteFunc(members, func(label string) bool { return label == "" }), ","), known
	case "year":
		return text, len(text) == 4 || !given || sql.Default == "0"
	case "bit":
		return text, !strings.HasSuffix(sql.Default, "'")
	case "time":
		if text == "0" || text == "" {
			text = "00:00:00"
		}
		return text, true
	}
	places := c.Scale
	switch c.Type {
	case change.Float, change.Double:
		if places = sql.Decimals; sql.Length == 0 {
			return text, true
		}
	case change.Int, change.Long, change.ULong, change.Decimal:
	default:
		return text, true
	}
	if !numberText.MatchString(text) {
		return text, false
	}
	d, err := decimal.NewFromString(text)
	return d.StringFixed(int32(places)), err == nil
}

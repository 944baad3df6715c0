package transform

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/fault"
)

var (
	boolean   = Type{Kind: change.Boolean}
	long      = Type{Kind: change.Long}
	double    = Type{Kind: change.Double}
	text      = Type{Kind: change.String}
	timestamp = Type{Kind: change.Timestamp}
)

// operation is an operator or a function, with its number of operands.
type operation struct {
	least, most int
	compile     func(operands []*expression) (*expression, error)
}

var operations = map[string]operation{
	"==": comparison(false, true, false),
	"!=": comparison(true, false, true),
	"<":  comparison(true, false, false),
	"<=": comparison(true, true, false),
	">":  comparison(false, false, true),
	">=": comparison(false, true, true),
	"in": {1, math.MaxInt, in},

	"&&": {2, 2, and}, "and": {2, 2, and},
	"||": {2, 2, or}, "or": {2, 2, or},
	"unary !": unary(not), "unary not": unary(not),
	"??": binary(coalesce),
	"?:": {3, 3, conditional},

	"+":       binary(add),
	"-":       binary(subtract),
	"*":       binary(multiplication.compile),
	"/":       binary(division.compile),
	"%":       binary(remainder.compile),
	"unary -": unary(negate),
	"abs":     unary(abs),
	"round":   rounding(math.Round, decimal.Decimal.Round),
	"floor":   rounding(math.Floor, decimal.Decimal.RoundFloor),
	"ceil":    rounding(math.Ceil, decimal.Decimal.RoundCeil),

	"contains":   textTest(strings.Contains),
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
	"matches":    binary(matches),
	"lower":      textMap(strings.ToLower),
	"upper":      textMap(strings.ToUpper),
	"trim":       textMap(strings.TrimSpace),
	"len":        unary(length),

	"string":   cast(text),
	"int":      cast(long),
	"float":    cast(double),
	"date":     cast(timestamp),
	"duration": unary(duration),
	"now":      {0, 0, now},
}

func unary(compile func(x *expression) (*expression, error)) operation {
	return operation{1, 1, func(x []*expression) (*expression, error) { return compile(x[0]) }}
}

func binary(compile func(x, y *expression) (*expression, error)) operation {
	return operation{2, 2, func(x []*expression) (*expression, error) { return compile(x[0], x[1]) }}
}

func cast(to Type) operation {
	return unary(func(x *expression) (*expression, error) { return x.as(to) })
}

// onText applies a function to the value of x as a string.
func onText(x *expression, result Type, apply func(string) change.Value) (*expression, error) {
	x, err := x.as(text)
	if err != nil {
		return nil, err
	}
	return x.then(result, func(_ *frame, v change.Value) change.Value { return apply(v.Text()) }), nil
}

func textMap(apply func(string) string) operation {
	return unary(func(x *expression) (*expression, error) {
		return onText(x, text, func(s string) change.Value { return change.TextValue(apply(s)) })
	})
}

func length(x *expression) (*expression, error) {
	if x.Type == change.Bytes {
		return x.then(long, func(_ *frame, v change.Value) change.Value { return change.IntValue(int64(len(v.Bytes()))) }), nil
	}
	return onText(x, long, func(s string) change.Value { return change.IntValue(int64(utf8.RuneCountInString(s))) })
}

func textTest(test func(s, part string) bool) operation {
	return binary(func(x, y *expression) (*expression, error) {
		x, y, err := convertBoth(x, y, Type{Kind: change.Bytes})
		if err != nil {
			return nil, err
		}
		return combine(boolean, x, y, func(_ *frame, a, b change.Value) change.Value { return change.BoolValue(test(a.Text(), b.Text())) }), nil
	})
}

// literal returns the text of a constant string.
func literal(e *expression) (string, error) {
	if !e.constant || e.Type != change.String {
		return "", fault.Fix(errors.New("it needs a constant string"), "write one in quotes")
	}
	return e.eval(nil).Text(), nil
}

func matches(x, y *expression) (*expression, error) {
	pattern, err := literal(y)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fault.Fix(err, "use the syntax of RE2")
	}
	return onText(x, boolean, func(s string) change.Value { return change.BoolValue(re.MatchString(s)) })
}

func duration(x *expression) (*expression, error) {
	written, err := literal(x)
	if err != nil {
		return nil, err
	}
	d, err := time.ParseDuration(written)
	if err != nil {
		return nil, fault.Fix(fmt.Errorf("%q is not a duration", written), "write it like 90s, 15m or 24h")
	}
	return constant(Type{Kind: change.Time}, change.IntValue(d.Microseconds())), nil
}

func now([]*expression) (*expression, error) {
	eval := func(*frame) change.Value { return change.IntValue(time.Now().UnixMicro()) }
	return &expression{Column: timestamp.column(), unstable: true, eval: eval}, nil
}

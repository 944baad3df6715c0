package transform

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// quotientScale is the least number of fraction digits in an exact quotient.
const quotientScale = 16

var errOverflow = fault.Fix(errors.New("the result is out of range"), "compute with a decimal, as in x * 1.0, or correct the record")

// arithmetic is one operator for each kind of number.
type arithmetic struct {
	integer func(a, b int64) (result int64, ok bool) // nil if the result is a decimal
	float   func(a, b float64) float64
	decimal func(a, b decimal.Decimal, scale int32) decimal.Decimal
	result  func(a, b Type) Type // of two decimals
	divides bool                 // a zero on the right gives NULL, as in MySQL
}

func sumType(a, b Type) Type {
	return decimalOf(max(a.wholeDigits(), b.wholeDigits())+1, max(a.Scale, b.Scale))
}

var (
	addition = arithmetic{
		integer: func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) },
		float:   func(a, b float64) float64 { return a + b },
		decimal: func(a, b decimal.Decimal, _ int32) decimal.Decimal { return a.Add(b) },
		result:  sumType,
	}
	subtraction = arithmetic{
		integer: func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		float:   func(a, b float64) float64 { return a - b },
		decimal: func(a, b decimal.Decimal, _ int32) decimal.Decimal { return a.Sub(b) },
		result:  sumType,
	}
	multiplication = arithmetic{
		integer: func(a, b int64) (int64, bool) { return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64) },
		float:   func(a, b float64) float64 { return a * b },
		decimal: func(a, b decimal.Decimal, _ int32) decimal.Decimal { return a.Mul(b) },
		result:  func(a, b Type) Type { return decimalOf(a.wholeDigits()+b.wholeDigits(), a.Scale+b.Scale) },
	}
	division = arithmetic{
		float:   func(a, b float64) float64 { return a / b },
		decimal: decimal.Decimal.DivRound,
		result:  func(a, b Type) Type { return decimalOf(a.wholeDigits()+b.Scale, max(a.Scale, quotientScale)) },
		divides: true,
	}
	remainder = arithmetic{
		integer: func(a, b int64) (int64, bool) { return a % b, true },
		float:   math.Mod,
		decimal: func(a, b decimal.Decimal, _ int32) decimal.Decimal { return a.Mod(b) },
		result:  sumType,
		divides: true,
	}
)

func checkNumbers(operands ...*expression) error {
	for _, e := range operands {
		if e.isNil() {
			return fault.Fix(errors.New("nil is not a number"), "remove it")
		} else if !e.kind().isNumber() {
			return fault.Fix(fmt.Errorf("a %s is not a number", e.kind()), "convert it with int() or float(), or the other side with string()")
		}
	}
	return nil
}

func (op arithmetic) compile(x, y *expression) (*expression, error) {
	if err := checkNumbers(x, y); err != nil {
		return nil, err
	}
	switch a, b := x.kind(), y.kind(); {
	case a.isInteger() && b.isInteger() && op.integer != nil:
		return combine(long, x, y, op.onIntegers), nil
	case a.isFloat() || b.isFloat():
		x, y, err := convertBoth(x, y, double)
		if err != nil {
			return nil, err
		}
		return combine(double, x, y, op.onFloats), nil
	default:
		t := op.result(a.asDecimal(), b.asDecimal())
		return combine(t, x, y, func(f *frame, a, b change.Value) change.Value {
			right := decimalFrom(b)
			if op.divides && right.IsZero() {
				return change.Null
			}
			return decimalValue(f, t, op.decimal(decimalFrom(a), right, int32(t.Scale)))
		}), nil
	}
}

func (op arithmetic) onIntegers(f *frame, a, b change.Value) change.Value {
	if op.divides && b.Int() == 0 {
		return change.Null
	}
	if n, ok := op.integer(a.Int(), b.Int()); ok {
		return change.IntValue(n)
	}
	return f.fail(errOverflow)
}

func (op arithmetic) onFloats(f *frame, a, b change.Value) change.Value {
	if op.divides && b.Float() == 0 {
		return change.Null
	}
	if x := op.float(a.Float(), b.Float()); !math.IsInf(x, 0) {
		return change.FloatValue(x)
	}
	return f.fail(errOverflow)
}

// decimalFrom reads a value of any exact number type.
func decimalFrom(v change.Value) decimal.Decimal {
	switch v.Kind() {
	case change.KindInt:
		return decimal.NewFromInt(v.Int())
	case change.KindUint:
		return decimal.NewFromUint64(v.Uint())
	default:
		return decimal.RequireFromString(v.Text())
	}
}

func decimalValue(f *frame, t Type, d decimal.Decimal) change.Value {
	if digits, ok := appendDecimal(f.scratch[:0], d.String(), t); ok {
		return f.keep(digits)
	}
	return f.fail(errOverflow)
}

func add(x, y *expression) (*expression, error) {
	if x.kind().isText() && y.kind().isText() {
		x, y, err := convertBoth(x, y, text)
		if err != nil {
			return nil, err
		}
		return combine(text, x, y, func(f *frame, a, b change.Value) change.Value {
			return f.keep(append(append(f.scratch[:0], a.Bytes()...), b.Bytes()...))
		}), nil
	}
	return shiftOr(addition, 1, x, y)
}

func subtract(x, y *expression) (*expression, error) { return shiftOr(subtraction, -1, x, y) }

// shiftOr moves a time by a duration, or else applies op to two numbers.
func shiftOr(op arithmetic, sign time.Duration, x, y *expression) (*expression, error) {
	from, to := x.kind(), x.kind()
	if !from.isDate() || y.Type != change.Time {
		return op.compile(x, y)
	}
	if to.Kind == change.Date {
		to.Kind = change.DateTime
	}
	return combine(to, x, y, func(f *frame, a, b change.Value) change.Value {
		t, exists := instant(from, a)
		if t = t.Add(sign * time.Duration(b.Int()) * time.Microsecond); exists && inCalendar(t) {
			return timeValue(to, t)
		}
		return f.fail(errOverflow)
	}), nil
}

func negate(x *expression) (*expression, error) {
	return subtraction.compile(constant(Type{Kind: change.Int}, change.IntValue(0)), x)
}

func abs(x *expression) (*expression, error) {
	negated, err := negate(x)
	if err != nil {
		return nil, err
	}
	negative, err := comparison(true, false, false).compile([]*expression{x, negated})
	if err != nil {
		return nil, err
	}
	return conditional([]*expression{negative, negated, x})
}

// rounding rounds to a whole number, or to a constant number of fraction digits.
func rounding(float func(float64) float64, exact func(decimal.Decimal, int32) decimal.Decimal) operation {
	return operation{1, 2, func(operands []*expression) (*expression, error) {
		x, digits := operands[0], int64(0)
		if err := checkNumbers(operands...); err != nil {
			return nil, err
		}
		if len(operands) == 2 {
			if digits = -1; operands[1].constant && operands[1].kind().isInteger() {
				digits = operands[1].eval(nil).Int()
			}
			if digits < 0 || digits > 30 {
				return nil, fault.Fix(errors.New("the number of digits is not a constant from 0 to 30"), "write it like round(x, 2)")
			}
		}
		switch from := x.kind(); {
		case from.isFloat() && digits == 0:
			return x.then(double, func(_ *frame, v change.Value) change.Value { return change.FloatValue(float(v.Float())) }), nil
		case from.isFloat():
			return x.then(double, func(_ *frame, v change.Value) change.Value {
				return change.FloatValue(exact(decimal.NewFromFloat(v.Float()), int32(digits)).InexactFloat64())
			}), nil
		case from.Kind == change.Decimal:
			t := decimalOf(from.wholeDigits()+1, int(digits))
			return x.then(t, func(f *frame, v change.Value) change.Value {
				return decimalValue(f, t, exact(decimalFrom(v), int32(digits)))
			}), nil
		}
		return x, nil
	}}
}

package transform

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// common returns the type in which two values meet without loss, but for an exact
// number beside a float.
func common(x, y *expression) (Type, error) {
	switch a, b := x.kind(), y.kind(); {
	case y.isNil(), a == b && a.Kind != change.ULong:
		return a, nil
	case x.isNil():
		return b, nil
	case a.isInteger() && b.isInteger():
		return long, nil
	case a.isNumber() && b.isNumber() && (a.isFloat() || b.isFloat()):
		return double, nil
	case a.isNumber() && b.isNumber():
		a, b = a.asDecimal(), b.asDecimal()
		return decimalOf(max(a.wholeDigits(), b.wholeDigits()), max(a.Scale, b.Scale)), nil
	case a.isText() && b.isText() && (a.Kind == change.Bytes || b.Kind == change.Bytes):
		return Type{Kind: change.Bytes}, nil
	case a.isText() && b.isText():
		return text, nil
	case a.Kind == change.Timestamp && b.isDate(), b.Kind == change.Timestamp && a.isDate():
		return timestamp, nil
	case a.isDate() && b.isDate():
		return Type{Kind: change.DateTime}, nil
	case a.isDate() && b.isText() && y.constant:
		return a, nil
	case b.isDate() && a.isText() && x.constant:
		return b, nil
	}
	return Type{}, fault.Fix(fmt.Errorf("a %s and a %s do not go together", x.kind(), y.kind()), "convert one with string(), int(), float() or date()")
}

// unify converts both to their common type.
func unify(x, y *expression) (a, b *expression, err error) {
	t, err := common(x, y)
	if err != nil {
		return nil, nil, err
	}
	return convertBoth(x, y, t)
}

func convertBoth(x, y *expression, t Type) (a, b *expression, err error) {
	a, errA := x.as(t)
	b, errB := y.as(t)
	return a, b, cmp.Or(errA, errB)
}

// order returns an expression that is below, at or above zero as x is to y.
func order(x, y *expression) (*expression, error) {
	t, err := common(x, y)
	if err != nil {
		return nil, err
	}
	compare := func(a, b change.Value) int { return cmp.Compare(a.Int(), b.Int()) }
	switch a, b := x.kind(), y.kind(); {
	case a.isInteger() && b.isFloat():
		return combine(long, x, y, func(_ *frame, a, b change.Value) change.Value { return change.IntValue(compareMixed(a, b)) }), nil
	case a.isFloat() && b.isInteger():
		return combine(long, x, y, func(_ *frame, a, b change.Value) change.Value { return change.IntValue(-compareMixed(b, a)) }), nil
	case t.isFloat():
		if a.Kind == change.Float && b.Kind == change.Decimal || b.Kind == change.Float && a.Kind == change.Decimal {
			t.Kind = change.Float // so that a float that shows as 0.1 equals 0.1
		}
		compare = func(a, b change.Value) int { return cmp.Compare(a.Float(), b.Float()) }
	case t.Kind == change.Decimal:
		compare = compareDecimals
	case t.isText():
		compare = func(a, b change.Value) int { return bytes.Compare(a.Bytes(), b.Bytes()) }
	case t.Kind == change.Date:
		t.Kind = change.DateTime // a literal may have a time of day
	}
	if x, y, err = convertBoth(x, y, t); err != nil {
		return nil, err
	}
	return combine(long, x, y, func(_ *frame, a, b change.Value) change.Value { return change.IntValue(int64(compare(a, b))) }), nil
}

// compareMixed orders an integer and a float without rounding the integer.
func compareMixed(integer, float change.Value) int64 {
	n, x := integer.Int(), float.Float()
	switch {
	case float64(n) != x:
		return int64(cmp.Compare(float64(n), x))
	case x >= 1<<63:
		return -1
	}
	return int64(cmp.Compare(n, int64(x)))
}

// compareDecimals orders two decimals of one scale.
func compareDecimals(x, y change.Value) int {
	a, b := x.Bytes(), y.Bytes()
	size := cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
	switch {
	case a[0] == '-' && b[0] == '-':
		return -size
	case a[0] == '-':
		return -1
	case b[0] == '-':
		return 1
	}
	return size
}

// comparison is true when the order of its operands is one of the given signs.
func comparison(below, same, above bool) operation {
	return binary(func(x, y *expression) (*expression, error) {
		if below == above && (x.isNil() || y.isNil()) { // "== nil" is SQL's IS NULL
			return derive(boolean, func(f *frame) change.Value {
				return change.BoolValue((x.eval(f).IsNull() && y.eval(f).IsNull()) == same)
			}, x, y), nil
		}
		sign, err := order(x, y)
		if err != nil {
			return nil, err
		}
		holds := [...]change.Value{change.BoolValue(below), change.BoolValue(same), change.BoolValue(above)}
		return sign.then(boolean, func(_ *frame, v change.Value) change.Value { return holds[v.Int()+1] }), nil
	})
}

// anyOf returns decisive if some condition has that value, else NULL if one is
// NULL, else the opposite: OR for true, and AND for false.
func anyOf(decisive bool, conditions []*expression) (*expression, error) {
	for _, condition := range conditions {
		if err := condition.checkCondition(); err != nil {
			return nil, err
		}
	}
	return derive(boolean, func(f *frame) change.Value {
		result := change.BoolValue(!decisive)
		for _, condition := range conditions {
			if v := condition.eval(f); v.IsNull() {
				result = change.Null
			} else if isTrue(v) == decisive {
				return change.BoolValue(decisive)
			}
		}
		return result
	}, conditions...), nil
}

func and(x []*expression) (*expression, error) { return anyOf(false, x) }
func or(x []*expression) (*expression, error)  { return anyOf(true, x) }

func not(x *expression) (*expression, error) {
	return x.then(boolean, func(_ *frame, v change.Value) change.Value { return change.BoolValue(isFalse(v)) }), x.checkCondition()
}

func in(operands []*expression) (*expression, error) {
	tests := slices.Clone(operands[1:])
	for i, item := range tests {
		var err error
		if tests[i], err = comparison(false, true, false).compile([]*expression{operands[0], item}); err != nil {
			return nil, err
		}
	}
	return or(tests)
}

func coalesce(x, y *expression) (*expression, error) {
	x, y, err := unify(x, y)
	if err != nil {
		return nil, err
	}
	return derive(x.kind(), func(f *frame) change.Value {
		if v := x.eval(f); !v.IsNull() {
			return v
		}
		return y.eval(f)
	}, x, y), nil
}

func conditional(operands []*expression) (*expression, error) {
	condition := operands[0]
	x, y, err := unify(operands[1], operands[2])
	if err != nil {
		return nil, err
	}
	return derive(x.kind(), func(f *frame) change.Value {
		if isTrue(condition.eval(f)) {
			return x.eval(f)
		}
		return y.eval(f)
	}, condition, x, y), condition.checkCondition()
}

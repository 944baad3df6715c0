package transform

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	exprparser "github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/fault"
)

// Expression is text in the syntax of expr-lang. Its tree is compiled to typed
// closures, because expr's own machine knows neither SQL's NULL nor exact numbers.
type Expression struct {
	source []rune
	tree   ast.Node
}

// UnmarshalText parses an expression.
func (x *Expression) UnmarshalText(text []byte) error {
	x.source = []rune(string(text))
	// The parser refuses integers beyond 63 bits, but takes them with a point.
	tokens, _ := lexer.Lex(file.NewSource(string(text))) // Parse reports the same error
	for _, token := range slices.Backward(tokens) {
		_, err := strconv.ParseInt(strings.ReplaceAll(token.Value, "_", ""), 10, 64)
		if token.Kind == lexer.Number && errors.Is(err, strconv.ErrRange) && !strings.ContainsAny(token.Value, ".eE") {
			x.source = slices.Insert(x.source, token.To, '.', '0')
		}
	}
	tree, err := exprparser.Parse(string(x.source))
	if err != nil {
		return fault.Fix(err, `write an expression such as: kind != "ping" && amount > 10`)
	}
	x.tree = tree.Node
	return nil
}

func (x Expression) String() string { return string(x.source) }

func (x *Expression) compile(b *binder) (*expression, error) {
	return (&compiler{b, x.source}).compile(x.tree)
}

// expression computes values of the embedded column's type, which is zero for nil.
// When it cannot, it fails the frame.
type expression struct {
	change.Column
	eval     func(*frame) change.Value
	shows    []origin
	constant bool
	unstable bool // two evaluations on one row may differ
}

func (e *expression) kind() Type  { return typeOf(&e.Column) }
func (e *expression) isNil() bool { return e.Type == 0 }

func constant(t Type, v change.Value) *expression {
	return &expression{Column: t.column(), constant: true, eval: func(*frame) change.Value { return v }}
}

// derive returns an expression that depends on others.
func derive(t Type, eval func(*frame) change.Value, from ...*expression) *expression {
	e := &expression{Column: t.column(), eval: eval, constant: true}
	for _, operand := range from {
		e.Inputs = union(e.Inputs, operand.Inputs)
		e.constant, e.unstable = e.constant && operand.constant, e.unstable || operand.unstable
		if t.isText() {
			e.shows = append(e.shows, operand.shows...)
		}
	}
	return e
}

// then converts the values of e that are not NULL.
func (e *expression) then(t Type, convert conversion) *expression {
	eval := e.eval
	out := derive(t, func(f *frame) change.Value {
		if v := eval(f); !v.IsNull() {
			return convert(f, v)
		}
		return change.Null
	}, e)
	out.Nullable = e.Nullable
	return out
}

// combine applies op to two values, unless either is NULL.
func combine(t Type, x, y *expression, op func(f *frame, a, b change.Value) change.Value) *expression {
	left, right := x.eval, y.eval
	return derive(t, func(f *frame) change.Value {
		if a, b := left(f), right(f); !a.IsNull() && !b.IsNull() {
			return op(f, a, b)
		}
		return change.Null
	}, x, y)
}

// as converts e to a type, exactly.
func (e *expression) as(to Type) (*expression, error) {
	if e.isNil() {
		return constant(to, change.Null), nil
	}
	if e.kind() == to {
		return e, nil
	}
	convert, err := converter(e.Column, to)
	if err != nil {
		return nil, err
	}
	return e.then(to, convert).fold()
}

// fold evaluates a constant expression once, and reports its mistake now.
func (e *expression) fold() (*expression, error) {
	if !e.constant {
		return e, nil
	}
	f := frame{batch: new(change.Batch)}
	if v := e.eval(&f); f.failure == nil {
		return constant(e.kind(), v), nil
	}
	return nil, fmt.Errorf("a constant: %w", f.failure)
}

// read returns a field's value, with text in UTF-8.
func read(from field) (*expression, error) {
	slot := from.slot
	e := &expression{shows: from.shows, eval: func(f *frame) change.Value { return f.slots[slot] }}
	e.Column = change.Column{Type: from.Type, Precision: from.Precision, Scale: from.Scale, Nullable: from.Nullable, Inputs: from.inputs()}
	if from.Encoding == "" {
		return e, nil
	}
	decode, err := charset.Decoder(from.Encoding)
	if err != nil {
		return nil, fmt.Errorf("field %q: %w", from.Name, err)
	}
	return e.then(e.kind(), func(f *frame, v change.Value) change.Value {
		text, err := decode(f.scratch[:0], v.Bytes())
		if err != nil {
			return f.fail(fault.Fix(err, "correct the row at the source"))
		}
		return f.keep(text)
	}), nil
}

func readAs(from field, to Type) (*expression, error) {
	e, err := read(from)
	if err != nil {
		return nil, err
	}
	return e.as(to)
}

func isTrue(v change.Value) bool  { return !v.IsNull() && v.Int() != 0 }
func isFalse(v change.Value) bool { return !v.IsNull() && v.Int() == 0 }

// checkCondition accepts booleans, and integers because MySQL's booleans are those.
func (e *expression) checkCondition() error {
	if e.isNil() || e.kind().isInteger() {
		return nil
	}
	return fault.Fix(fmt.Errorf("a %s is not a condition", e.kind()), "compare it with something")
}

type compiler struct {
	binder *binder
	source []rune
}

func (c *compiler) compile(node ast.Node) (*expression, error) {
	e, err := c.compileNode(node)
	if err != nil {
		return nil, err
	}
	return e.fold()
}

func (c *compiler) compileNode(node ast.Node) (*expression, error) {
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(Type{}, change.Null), nil
	case *ast.BoolNode:
		return constant(boolean, change.BoolValue(n.Value)), nil
	case *ast.IntegerNode:
		return constant(long, change.IntValue(int64(n.Value))), nil
	case *ast.FloatNode:
		return c.number(n)
	case *ast.StringNode:
		return constant(Type{Kind: change.Bytes}, change.TextValue(n.Value)).as(text)
	case *ast.IdentifierNode:
		if n.Value == "null" && c.binder.index(n.Value) < 0 {
			return constant(Type{}, change.Null), nil
		}
		return c.field(n.Value)
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok && n.Node.String() == "$env" {
			return c.field(name.Value)
		}
	case *ast.UnaryNode:
		return c.apply("unary "+n.Operator, n.Node)
	case *ast.BinaryNode:
		if list, ok := n.Right.(*ast.ArrayNode); ok && n.Operator == "in" {
			return c.apply("in", append([]ast.Node{n.Left}, list.Nodes...)...)
		} else if n.Operator != "in" {
			return c.apply(n.Operator, n.Left, n.Right)
		}
	case *ast.ConditionalNode:
		return c.apply("?:", n.Cond, n.Exp1, n.Exp2)
	case *ast.BuiltinNode:
		return c.apply(n.Name, n.Arguments...)
	case *ast.CallNode:
		return c.apply(n.Callee.String(), n.Arguments...)
	}
	return nil, fault.Fix(fmt.Errorf("%s is not supported in an expression", node), "see docs/processors.md for what is; read nested JSON with parse_json")
}

func (c *compiler) field(name string) (*expression, error) {
	if strings.HasPrefix(name, "$") && c.binder.index(name) < 0 {
		return c.binder.variable(name)
	}
	from, err := c.binder.use(name)
	if err != nil {
		return nil, err
	}
	e, err := read(from)
	if err == nil {
		e.unstable = from.unstable
	}
	return e, err
}

// number reads a literal as SQL does: exact, unless it has an exponent.
func (c *compiler) number(n *ast.FloatNode) (*expression, error) {
	literal := strings.ReplaceAll(string(c.source[n.Location().From:n.Location().To]), "_", "")
	if strings.ContainsAny(literal, "eE") {
		return constant(double, change.FloatValue(n.Value)), nil
	}
	whole, fraction, _ := strings.Cut(literal, ".")
	return constant(text, change.TextValue(literal)).as(decimalOf(len(whole), len(fraction)))
}

func (c *compiler) apply(name string, nodes ...ast.Node) (*expression, error) {
	op, known := operations[name]
	if !known {
		return nil, fault.Fix(fmt.Errorf("%q is not supported in an expression", name), "see docs/processors.md for the operators and functions")
	}
	if len(nodes) < op.least || len(nodes) > op.most {
		return nil, fault.Fix(fmt.Errorf("%s does not take %d arguments", name, len(nodes)), "see docs/processors.md")
	}
	operands := make([]*expression, len(nodes))
	for i, node := range nodes {
		var err error
		if operands[i], err = c.compile(node); err != nil {
			return nil, err
		}
	}
	e, err := op.compile(operands)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	e.Nullable = true
	return e, nil
}

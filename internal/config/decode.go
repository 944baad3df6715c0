package config

import (
	"encoding"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"millrace/internal/fault"
)

// maxNodes bounds the values read from one file, which aliases can multiply.
const maxNodes = 1_000_000

// decoder fills Go values from YAML nodes, and gathers every mistake.
type decoder struct {
	path     string
	nodes    int
	problems []error
}

func (d *decoder) fail(node *yaml.Node, where string, err error) {
	if where != "" {
		err = fmt.Errorf("%s: %w", where, err)
	}
	d.problems = append(d.problems, fault.Invalid(fmt.Errorf("%s:%d: %w", d.path, node.Line, err)))
}

func (d *decoder) decode(node *yaml.Node, where string, target reflect.Value) {
	if d.nodes++; d.nodes > maxNodes {
		if d.nodes == maxNodes+1 {
			d.fail(node, where, fault.Fix(fmt.Errorf("the file expands to more than %d values", maxNodes), "remove aliases that contain aliases"))
		}
		return
	}
	node = resolve(node)
	if isNull(node) {
		return
	}
	before := len(d.problems)
	switch pointer := target.Addr().Interface().(type) {
	case *Section:
		*pointer = Section{d.path, where, node}
	case encoding.TextUnmarshaler:
		d.scalar(node, where, func(text string) error { return pointer.UnmarshalText([]byte(text)) })
	default:
		d.decodeKind(node, where, target)
	}
	d.validate(node, where, target, before)
}

// validate runs a value's own check, unless reading it added to the problems.
func (d *decoder) validate(node *yaml.Node, where string, target reflect.Value, before int) {
	if validator, ok := target.Addr().Interface().(interface{ Validate() error }); ok && len(d.problems) == before {
		if err := validator.Validate(); err != nil {
			d.fail(node, where, err)
		}
	}
}

func (d *decoder) decodeKind(node *yaml.Node, where string, target reflect.Value) {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decode(node, where, target.Elem())
	case reflect.Struct:
		d.decodeStruct(node, where, target, "")
	case reflect.Slice:
		d.decodeSlice(node, where, target)
	default:
		d.scalar(node, where, func(text string) error { return setScalar(target, text) })
	}
}

// scalar hands over a value as it was typed, so that 0123 and "no" stay text.
func (d *decoder) scalar(node *yaml.Node, where string, set func(string) error) {
	if node.Kind != yaml.ScalarNode {
		d.fail(node, where, fault.Fix(errors.New("expected a single value"), "put the value in quotes if it holds a colon, a brace or a bracket"))
		return
	}
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		d.fail(node, where, fault.Fix(errors.New(`a value that starts with "!" is a tag in YAML`), "put the value in quotes"))
		return
	}
	text, err := expand(node.Value)
	if err == nil {
		err = set(text)
	}
	if err != nil {
		d.fail(node, where, err)
	}
}

func setScalar(target reflect.Value, text string) error {
	switch {
	case target.Type() == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(text)
		if err != nil || duration < 0 {
			return fault.Fix(fmt.Errorf("%q is not a duration", text), "write a number with its unit, such as 500ms, 10s or 5m")
		}
		target.SetInt(int64(duration))
	case target.Kind() == reflect.Bool:
		word := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(text))
		if word < 0 {
			return fault.Fix(fmt.Errorf("%q is not a boolean", text), "write true or false")
		}
		target.SetBool(word%2 == 1)
	case target.CanInt():
		n, err := strconv.ParseInt(text, 10, target.Type().Bits())
		if err != nil {
			return fault.Fix(fmt.Errorf("%q is not a whole number in range", text), "write digits only")
		}
		target.SetInt(n)
	default:
		target.SetString(text)
	}
	return nil
}

func (d *decoder) decodeSlice(node *yaml.Node, where string, target reflect.Value) {
	add := func() reflect.Value {
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		return target.Index(target.Len() - 1)
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, len(node.Content)))
	switch {
	case isKeyed(target.Type().Elem()):
		if node.Kind != yaml.MappingNode {
			d.fail(node, where, fault.Fix(errors.New("expected names, each with its value"), "write one `name: value` to a line, with no dashes"))
			return
		}
		for _, entry := range d.entries(node, where) {
			d.decodeEntry(entry, join(where, entry.key.Value), add())
		}
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			if isNull(resolve(item)) {
				d.fail(item, where, fault.Fix(errors.New("the list has an empty item"), "remove it"))
			}
			d.decode(item, fmt.Sprintf("%s[%d]", where, i), add())
		}
	default:
		d.decode(node, where, add())
	}
}

// decodeEntry fills a struct from one entry of a mapping whose keys are names.
func (d *decoder) decodeEntry(e entry, where string, target reflect.Value) {
	for _, f := range fieldsOf(target) {
		if f.has("key") {
			d.decode(e.key, where, f.value)
		}
	}
	if isNull(resolve(e.value)) {
		d.fail(e.key, where, fault.Fix(errors.New("the value is missing"), "give one, or remove the line"))
	}
	d.decode(e.value, where, target)
}

// decodeStruct reads a mapping. The key named by skip belongs to the caller.
func (d *decoder) decodeStruct(node *yaml.Node, where string, target reflect.Value, skip string) {
	fields := fieldsOf(target)
	var names []string
	for _, f := range fields {
		if f.has("line") {
			f.value.SetInt(int64(node.Line))
		}
		if f.name != "" {
			names = append(names, f.name)
		}
	}
	if node.Kind != yaml.MappingNode {
		if at := slices.IndexFunc(fields, func(f field) bool { return f.has("shorthand") }); at >= 0 {
			d.decodeField(node, where, fields[at])
		} else {
			d.fail(node, where, fault.Fix(errors.New("expected keys with values"), "the keys here are %s", strings.Join(names, ", ")))
		}
		return
	}
	given := map[string]bool{}
	for _, entry := range d.entries(node, where) {
		key := entry.key.Value
		if at := slices.IndexFunc(fields, func(f field) bool { return f.name == key && key != "" }); at >= 0 {
			given[key] = !isNull(resolve(entry.value))
			d.decodeField(entry.value, join(where, key), fields[at])
		} else if key != skip || skip == "" {
			nearest := fault.Nearest(key, names)
			given[nearest] = true // one mistake, one message
			d.fail(entry.key, where, fault.Fix(fmt.Errorf("unknown key %q", key), "did you mean %q? The keys here are %s", nearest, strings.Join(names, ", ")))
		}
	}
	for _, f := range fields {
		if f.has("required") && !given[f.name] {
			d.fail(node, where, fault.Fix(fmt.Errorf("%q is missing", f.name), "add it"))
		}
	}
}

func (d *decoder) decodeField(node *yaml.Node, where string, f field) {
	d.decode(node, where, f.value)
	if f.value.Kind() != reflect.String || f.value.String() == "" {
		return
	}
	text := f.value.String()
	if f.has("path") && !filepath.IsAbs(text) && !strings.Contains(text, "://") {
		f.value.SetString(filepath.Join(filepath.Dir(d.path), text))
	}
	if f.choices != nil && !slices.Contains(f.choices, text) {
		d.fail(node, where, unknownChoice(text, f.choices))
	}
}

func unknownChoice(text string, choices []string) error {
	return fault.Fix(fmt.Errorf("unknown value %q", text), "did you mean %q? The choices are %s", fault.Nearest(text, choices), strings.Join(choices, ", "))
}

func join(where, key string) string { return strings.TrimPrefix(where+"."+key, ".") }

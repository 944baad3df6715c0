package config

import (
	"reflect"
	"slices"
	"strings"
)

// field is a struct field with its tags.
type field struct {
	name    string
	options []string
	choices []string
	value   reflect.Value
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

// fieldsOf lists a struct's tagged fields, with those of its inline structs.
func fieldsOf(target reflect.Value) []field {
	var fields []field
	for declared, value := range target.Fields() {
		tag, tagged := declared.Tag.Lookup("yaml")
		if !tagged {
			continue
		}
		parts := strings.Split(tag, ",")
		f := field{name: parts[0], options: parts[1:], value: value}
		if choices := declared.Tag.Get("choices"); choices != "" {
			f.choices = strings.Split(choices, ",")
		}
		if f.has("inline") {
			fields = append(fields, fieldsOf(value)...)
		} else {
			fields = append(fields, f)
		}
	}
	return fields
}

// isKeyed reports whether a slice of this type is written as a mapping.
func isKeyed(element reflect.Type) bool {
	return element.Kind() == reflect.Struct &&
		slices.ContainsFunc(fieldsOf(reflect.New(element).Elem()), func(f field) bool { return f.has("key") })
}

// Package config reads YAML files strictly into tagged structs, and reports every
// mistake with its line. Components declare their own settings, and never import
// this package.
//
// A field is read if it has a `yaml:"name,options"` tag. The options are:
//
//	required   the key must be present
//	path       a relative path starts at the file's folder; a URL stays as it is
//	shorthand  a value given in place of the whole struct goes to this field
//	inline     the struct's fields belong to its parent
//	line       with no name: the field receives the struct's line number
//	key        with no name: a slice of this struct is written as a mapping, in
//	           order, and the field receives each key
//
// A `choices:"a,b"` tag limits a string. A single value stands for a list of one.
// Types may implement encoding.TextUnmarshaler, and a Validate() error method,
// which runs once the value is read without a mistake. Absent keys leave fields
// as they were.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"millrace/internal/fault"
)

// maxFileBytes is far above a file that lists tens of thousands of tables.
const maxFileBytes = 8 << 20

// Load reads the file at path into target.
func Load[T any](path string, target *T) error {
	root, err := parse(path)
	if err != nil {
		return fault.Invalid(err)
	}
	d := decoder{path: path}
	d.decode(root, "", reflect.ValueOf(target).Elem())
	return errors.Join(d.problems...)
}

func parse(path string) (*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Fix(err, "give the path of a pipeline file")
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fault.Fix(err, "give the path of a pipeline file")
	}
	if len(text) > maxFileBytes {
		return nil, fault.Fix(fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20), "give the path of a pipeline file")
	}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fault.Fix(fmt.Errorf("%s is empty", path), "a pipeline needs a name, a source and a sink")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fault.Fix(fmt.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: ")),
				"save it as UTF-8, indent with spaces, and quote values that start with * or ! or that hold ${...} inside { } or [ ]")
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fault.Fix(fmt.Errorf("%s:%d: a second document starts here", path, document.Line), "keep one pipeline in a file")
		default:
			root = document.Content[0]
		}
	}
}

// Section is a mapping whose `type` key decides what its other keys are.
type Section struct {
	path, where string
	node        *yaml.Node
}

// Type returns the section's type, which must be one of the choices.
func (s Section) Type(choices []string) (string, error) {
	d := decoder{path: s.path}
	if s.node.Kind == yaml.MappingNode {
		for _, e := range d.entries(s.node, s.where) {
			if e.key.Value == "type" && !isNull(resolve(e.value)) {
				var name string
				d.decodeField(e.value, join(s.where, "type"), field{choices: choices, value: reflect.ValueOf(&name).Elem()})
				if name == "" && d.problems == nil {
					break
				}
				return name, errors.Join(d.problems...)
			}
		}
	}
	d.fail(s.node, s.where, fault.Fix(errors.New(`"type" is missing`), "add one of %s", strings.Join(choices, ", ")))
	return "", errors.Join(d.problems...)
}

// Decode reads a section's other keys into the struct that target points to.
func Decode[T any](s Section, target *T) error {
	d := decoder{path: s.path}
	value := reflect.ValueOf(target).Elem()
	d.decodeStruct(s.node, s.where, value, "type")
	d.validate(s.node, s.where, value, 0)
	return errors.Join(d.problems...)
}

package transform

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Spec is one item of `transforms`: one processor, and the tables that it is for.
type Spec struct {
	Line   int             `yaml:",line"`
	Tables change.Patterns `yaml:"tables"`

	ParseJSON *ParseJSON `yaml:"parse_json"`
	Filter    *Filter    `yaml:"filter"`
	Mask      *Mask      `yaml:"mask"`
	Replace   *Replace   `yaml:"replace"`
	Assign    *Assign    `yaml:"assign"`
}

// processor is the settings of one kind of processor.
type processor interface {
	// bind changes the binder's fields, and adds the steps that compute them.
	bind(*binder) error
}

// Validate checks that the item holds exactly one processor.
func (s *Spec) Validate() error {
	_, _, err := s.processor()
	return err
}

func (s *Spec) processor() (kind string, chosen processor, err error) {
	var kinds []string
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		p, ok := reflect.TypeAssert[processor](value)
		if !ok {
			continue
		}
		name := field.Tag.Get("yaml")
		kinds = append(kinds, name)
		if value.IsNil() {
			continue
		}
		if chosen != nil {
			return "", nil, fault.Fix(fmt.Errorf("%s and %s are in one item", kind, name), "start each processor with its own dash")
		}
		kind, chosen = name, p
	}
	if chosen == nil {
		err = fault.Fix(errors.New("the item holds no processor"), "add one of %s, with its settings", strings.Join(kinds, ", "))
	}
	return kind, chosen, err
}

// stage is a processor in a chain.
type stage struct {
	name string // for messages
	// learns numbers, from 1, the stages that find fields in the records.
	learns    int
	tables    change.Patterns
	processor processor
	digest    []byte
}

// digestRounds makes each guess at a salt from a stored fingerprint expensive.
const digestRounds = 100_000

func newStage(spec *Spec) (stage, error) {
	kind, p, err := spec.processor()
	if err != nil {
		return stage{}, fault.Invalid(fmt.Errorf("transforms, line %d: %w", spec.Line, err))
	}
	rounds := 1
	if kind == "mask" {
		rounds = digestRounds
	}
	name := kind
	if spec.Line > 0 {
		name = fmt.Sprintf("%s on line %d", kind, spec.Line)
	}
	digest, err := pbkdf2.Key(sha256.New, describe(reflect.ValueOf(p)), []byte("millrace/"+kind+"/fingerprint"), rounds, sha256.Size)
	return stage{name: name, tables: spec.Tables, processor: p, digest: digest}, err
}

// describe spells out the settings that are not zero, so that a setting added in
// a later version leaves stored fingerprints as they are.
func describe(v reflect.Value) string {
	var text strings.Builder
	if stringer, ok := reflect.TypeAssert[fmt.Stringer](v); ok {
		return fmt.Sprintf("%q", stringer)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return describe(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if tag, tagged := field.Tag.Lookup("yaml"); tagged && !value.IsZero() {
				name, _, _ := strings.Cut(tag, ",")
				text.WriteString(name + "=" + describe(value) + ";")
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			text.WriteString(describe(item) + ",")
		}
	default:
		return fmt.Sprintf("%q", fmt.Sprint(v))
	}
	return "{" + text.String() + "}"
}

func fingerprint(stages []stage) string {
	sum := sha256.New()
	for _, s := range stages {
		sum.Write(s.digest)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

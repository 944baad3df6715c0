package transform

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"millrace/internal/fault"
)

// Path is a place in a JSON document: user.id, items[0].sku or ["a.b"].
type Path struct {
	text  string
	steps []pathStep
}

// pathStep is a key of an object, or an index of an array.
type pathStep struct {
	key   string
	index int // -1 for a key
}

// eachElement is [*], the element of an exploded array.
var eachElement = pathStep{index: -2}

func (s pathStep) String() string {
	switch {
	case s == eachElement:
		return "[*]"
	case s.index >= 0:
		return "[" + strconv.Itoa(s.index) + "]"
	}
	return "." + s.key
}

// reaches reports whether two steps can lead to the same value.
func (s pathStep) reaches(other pathStep) bool {
	return s == other || s == eachElement && other.index >= 0 || other == eachElement && s.index >= 0
}

var nextStep = regexp.MustCompile(`^(?:\.([^.\[\]]+)|\[(\d{1,9}|\*)\]|\["([^"]*)"\]|\['([^']*)'\])`)

// UnmarshalText reads a path. It may start with "$", which alone is the document.
func (p *Path) UnmarshalText(text []byte) error {
	*p = Path{text: string(text)}
	rest := p.text
	if rest == "$" || strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	} else if !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		match := nextStep.FindStringSubmatch(rest)
		if match == nil {
			return fault.Fix(fmt.Errorf("%q is not a path", text), `write it like user.id, items[0].sku or ["key.with.dots"]`)
		}
		step := pathStep{match[1] + match[3] + match[4], -1}
		if match[2] == "*" {
			step = eachElement
		} else if match[2] != "" {
			step.index, _ = strconv.Atoi(match[2])
		}
		p.steps, rest = append(p.steps, step), rest[len(match[0]):]
	}
	return nil
}

func (p Path) String() string { return p.text }

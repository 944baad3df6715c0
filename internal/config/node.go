package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"millrace/internal/fault"
)

type entry struct{ key, value *yaml.Node }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// isNull is true only of a missing value. The word null is text: it names a mask.
func isNull(node *yaml.Node) bool {
	return node.Tag == "!!null" && (node.Value == "" || node.Value == "~")
}

// entries lists a mapping in order, with what its `<<` keys merge in.
func (d *decoder) entries(node *yaml.Node, where string) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), pair[1]
		if key.Tag == "!!merge" && resolve(value).Kind == yaml.MappingNode && resolve(value).Line < node.Line {
			merged = d.entries(resolve(value), where)
		} else if first, seen := lines[key.Value]; seen {
			d.fail(key, where, fault.Fix(fmt.Errorf("%q is already set on line %d", key.Value, first), "keep one of the two"))
		} else {
			lines[key.Value] = key.Line
			own = append(own, entry{key, value})
		}
	}
	return append(slices.DeleteFunc(merged, func(e entry) bool { return lines[e.key.Value] != 0 }), own...)
}

var variable = regexp.MustCompile(`\$?\$\{[A-Za-z_]\w*\}`)

// expand reads ${NAME} from the environment. $${NAME} stands for the text ${NAME}.
func expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(reference string) string {
		if reference[1] == '$' {
			return reference[1:]
		}
		name := reference[2 : len(reference)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = fault.Fix(fmt.Errorf("the environment variable %s is not set", name), "export %s, or write $%s for the text itself", name, reference)
		}
		return value
	})
	return expanded, err
}

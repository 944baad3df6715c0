package rows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
)

// The operations of a partial JSON update.
const (
	jsonReplace = iota
	jsonInsert
	jsonRemove
)

var errJSONPath = errors.New("a partial JSON update names a path that the old value lacks")

// patchJSON applies the edits of a partial update to the old document's text.
func patchJSON(document, edits []byte) ([]byte, error) {
	for in := (input{data: edits}); len(in.data) > 0; {
		operation, path := in.length(1), in.take(in.packed())
		var value []byte
		var err error
		if operation != jsonRemove {
			value, err = appendJSON(nil, in.take(in.packed()))
		}
		if path, rooted := bytes.CutPrefix(path, []byte("$")); err == nil && rooted && !in.short && operation <= jsonRemove {
			document, err = editJSON(document, path, operation, value)
		} else if err == nil {
			err = ErrDamaged
		}
		if err != nil {
			return nil, err
		}
	}
	return document, nil
}

// member is an element of an array, or one of an object with its key.
type member struct {
	key   string
	value json.RawMessage
}

// editJSON takes one level of the text apart, follows the path's first step, and
// puts the level together again. All other values keep their spelling.
func editJSON(document, path []byte, operation int, value []byte) ([]byte, error) {
	if len(path) == 0 {
		return value, nil
	}
	members, isObject, err := splitJSON(document)
	if err != nil || isObject != (path[0] == '.') {
		return nil, errJSONPath
	}
	var at int
	var key string
	var found bool
	if isObject {
		key, path, err = cutKey(path[1:])
		at, found = slices.BinarySearchFunc(members, key, func(m member, key string) int { // MySQL's order of keys
			return cmp.Or(cmp.Compare(len(m.key), len(key)), cmp.Compare(m.key, key))
		})
	} else {
		at, path, err = cutIndex(path[1:], len(members))
		at, found = min(at, len(members)), at < len(members)
	}
	switch last := len(path) == 0; {
	case err != nil:
	case last && operation == jsonInsert && (!found || !isObject):
		members = slices.Insert(members, at, member{key, value})
	case !found:
		err = errJSONPath
	case last && operation == jsonRemove:
		members = slices.Delete(members, at, at+1)
	default:
		members[at].value, err = editJSON(members[at].value, path, operation, value)
	}
	if err != nil {
		return nil, errJSONPath
	}
	text := []byte{document[0]}
	for i, m := range members {
		if i > 0 {
			text = append(text, ", "...)
		}
		if isObject {
			text = append(appendJSONString(text, []byte(m.key)), ": "...)
		}
		text = append(text, m.value...)
	}
	return append(text, document[len(document)-1]), nil
}

func splitJSON(document []byte) (members []member, isObject bool, err error) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	open, err := decoder.Token()
	if isObject = open == json.Delim('{'); err != nil || !isObject && open != json.Delim('[') {
		return nil, false, errJSONPath
	}
	for decoder.More() {
		var m member
		if isObject {
			key, err := decoder.Token()
			if m.key, _ = key.(string); err != nil {
				return nil, false, err
			}
		}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, false, err
		}
		members = append(members, m)
	}
	return members, isObject, nil
}

// cutKey reads a name, which is a JSON string unless it is a plain word.
func cutKey(path []byte) (key string, rest []byte, err error) {
	if bytes.HasPrefix(path, []byte(`"`)) {
		decoder := json.NewDecoder(bytes.NewReader(path))
		err = decoder.Decode(&key)
		return key, path[decoder.InputOffset():], err
	}
	end := bytes.IndexAny(path, ".[")
	if end < 0 {
		end = len(path)
	}
	return string(path[:end]), path[end:], nil
}

// cutIndex reads "3]", "last]" or "last-3]".
func cutIndex(path []byte, length int) (at int, rest []byte, err error) {
	index, rest, _ := bytes.Cut(path, []byte("]"))
	index, fromEnd := bytes.CutPrefix(index, []byte("last"))
	if !fromEnd || len(index) > 0 {
		at, err = strconv.Atoi(string(index))
	}
	if fromEnd {
		at += length - 1
	}
	return max(at, 0), rest, err
}

package rows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"millrace/internal/mysqlrow"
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

// editJSON takes one level of the text apart, follows the path's first step, and
// puts the level together again. All other values keep their spelling.
func editJSON(document, path []byte, operation int, value []byte) ([]byte, error) {
	if len(path) == 0 {
		return value, nil
	}
	members, isObject, ok := mysqlrow.SplitJSON(document)
	if !ok || isObject != (path[0] == '.') {
		return nil, errJSONPath
	}
	var at int
	var key string
	var found bool
	var err error
	if isObject {
		key, path, err = cutKey(path[1:])
		at, found = slices.BinarySearchFunc(members, key, func(m mysqlrow.JSONMember, key string) int { // MySQL's order of keys
			return cmp.Or(cmp.Compare(len(m.Key), len(key)), cmp.Compare(m.Key, key))
		})
	} else {
		at, path, err = cutIndex(path[1:], len(members))
		at, found = min(at, len(members)), at < len(members)
	}
	switch last := len(path) == 0; {
	case err != nil:
	case last && operation == jsonInsert && (!found || !isObject):
		members = slices.Insert(members, at, mysqlrow.JSONMember{Key: key, Value: value})
	case !found:
		err = errJSONPath
	case last && operation == jsonRemove:
		members = slices.Delete(members, at, at+1)
	default:
		members[at].Value, err = editJSON(members[at].Value, path, operation, value)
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
			text = append(appendJSONString(text, []byte(m.Key)), ": "...)
		}
		text = append(text, m.Value...)
	}
	return append(text, document[len(document)-1]), nil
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

package mysqlrow

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"millrace/internal/dialect"
)

// AppendJSONDouble spells a double as MySQL does inside JSON: the shortest digits
// that read back, with an exponent only beyond 15 places, and never as an integer.
func AppendJSONDouble(dst []byte, f float64) []byte {
	var buffer [32]byte
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(exponentText))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	const places = 15
	if exponent < -places || exponent >= places && len(fraction) <= exponent {
		return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
	}
	if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); len(fraction) <= exponent {
		dst = append(dst, ".0"...)
	}
	return dst
}

// JSONMember is an element of an array, or one of an object with its key.
type JSONMember struct {
	Key   string
	Value json.RawMessage
}

// SplitJSON takes one level of a document apart. ok is false for anything but an
// array or an object.
func SplitJSON(document []byte) (members []JSONMember, isObject, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	open, err := decoder.Token()
	if isObject = open == json.Delim('{'); err != nil || !isObject && open != json.Delim('[') {
		return nil, false, false
	}
	for decoder.More() {
		var m JSONMember
		if isObject {
			key, _ := decoder.Token() // Decode meets the same error
			m.Key, _ = key.(string)
		}
		if decoder.Decode(&m.Value) != nil {
			return nil, false, false
		}
		members = append(members, m)
	}
	return members, isObject, true
}

// HasFragileNumber reports whether MySQL would change a number of the document in
// parsing it. It reads decimals as doubles, and misses the nearest double for about
// one in six numbers of 17 digits.
func HasFragileNumber(document []byte) bool {
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '"':
			for i++; i < len(document) && document[i] != '"'; i++ {
				if document[i] == '\\' {
					i++
				}
			}
		case c >= '0' && c <= '9':
			start := i
			for i < len(document) && strings.IndexByte("0123456789.eE+-", document[i]) >= 0 {
				i++
			}
			if isFragile(document[start:i]) {
				return true
			}
		}
	}
	return false
}

// isFragile judges a number without its sign. Up to 15 digits with no exponent are
// read exactly, but a last 0 is a decimal's, unless it is the only fraction digit.
func isFragile(number []byte) bool {
	const exactDigits, integerDigits = 15, 18
	point := bytes.IndexByte(number, '.')
	switch {
	case bytes.ContainsAny(number, "eE"):
		return true
	case point < 0:
		return len(number) > integerDigits
	}
	return len(number) > exactDigits+1 || number[len(number)-1] == '0' && len(number)-point > 2
}

// AppendExactJSON appends an expression that gives MySQL the document with its
// numbers as they are: those that it would parse badly go as SQL literals.
func AppendExactJSON(dst, document []byte) []byte {
	document = bytes.TrimSpace(document)
	if !HasFragileNumber(document) {
		return appendParsedJSON(dst, document)
	}
	members, isObject, ok := SplitJSON(document)
	if !ok {
		return appendJSONNumber(dst, document)
	}
	if isObject {
		dst = append(dst, "JSON_OBJECT("...)
	} else {
		dst = append(dst, "JSON_ARRAY("...)
	}
	for _, m := range members {
		if isObject {
			dst = append(dialect.AppendQuoted(dst, []byte(m.Key)), ',')
		}
		dst = append(AppendExactJSON(dst, m.Value), ',')
	}
	return append(dst[:len(dst)-1], ')')
}

func appendParsedJSON(dst, document []byte) []byte {
	return append(dialect.AppendQuoted(append(dst, "CAST("...), document), " AS JSON)"...)
}

func appendJSONNumber(dst, number []byte) []byte {
	const decimalDigits, decimalPlaces = 65, 30
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil || !json.Valid(number) {
		return appendParsedJSON(dst, number)
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(number, []byte("-")), []byte("."))
	dst = append(dst, "CAST("...)
	if bytes.ContainsAny(number, "eE") || bytes.Equal(number, AppendJSONDouble(nil, f)) || len(fraction) > decimalPlaces || len(whole)+len(fraction) > decimalDigits {
		dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	} else {
		dst = append(dst, number...)
	}
	return append(dst, " AS JSON)"...)
}

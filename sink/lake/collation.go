package lake

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// A cascade matches text as the server does, and only the server has its collations.
// So rows are found by a key that ignores all that a collation usually might, and
// each is then judged by what is certain.

type folder struct {
	*collate.Collator
	buffer collate.Buffer
}

var folders = sync.Pool{New: func() any { return &folder{Collator: collate.New(language.Und, collate.Loose)} }}

// lookalikes matches what the general collations find equal and Unicode does not: ß
// is one s there, and all characters beyond 16 bits are the same.
var lookalikes = regexp.MustCompile(`(?i)[sßśŝşš]+|[\x{10000}-\x{10FFFF}]`)

func fold(match string) string {
	if first, _ := utf8.DecodeRuneInString(match); first >= 0x10000 {
		return "\uFFFD"
	}
	return "s"
}

// appendLoose appends a key of the columns that ignores case, accents, width and
// trailing spaces.
func appendLoose(dst []byte, schema *change.Schema, columns []int, row change.Row) []byte {
	f, _ := folders.Get().(*folder)
	defer folders.Put(f)
	for i, at := range columns {
		if schema.Columns[at].Type != change.String || row[at].IsNull() {
			dst = row.AppendKey(dst, columns[i:i+1])
			continue
		}
		f.buffer.Reset()
		key := f.KeyFromString(&f.buffer, lookalikes.ReplaceAllStringFunc(strings.TrimRight(row[at].Text(), " "), fold))
		dst = append(binary.AppendUvarint(append(dst, byte(change.KindBytes)), uint64(len(key))), key...)
	}
	return dst
}

var (
	binaryCollation = regexp.MustCompile(`_bin$`)
	noPadding       = regexp.MustCompile(`_0900_|_nopad_`)
	// These follow Unicode's own order at its first level, as the loose key does.
	rootCollation = regexp.MustCompile(`^[a-z0-9]+_(0900_ai|uca1400(_nopad)?_ai|unicode(_520)?(_nopad)?)_ci$`)
	// In these, an ASCII letter equals its other case and nothing else.
	plainCase = regexp.MustCompile(`^[a-z0-9]+_(general|swedish|chinese|japanese|korean|0900_as|uca1400_as)(_nopad)?_ci$`)
)

// matches reports whether a row that has the cascade's loose key equals it.
func (r *reach) matches(schema *change.Schema, row change.Row) (bool, error) {
	var doubt error
	for i, at := range r.columns {
		if row[at].Equal(r.before[at]) {
			continue
		}
		if r.collations[i] == nil {
			return false, nil
		}
		collation := r.collations[i].Collation
		if equal, sure := equalUnder(collation, row[at].Text(), r.before[at].Text()); !sure {
			doubt = fault.Fix(fmt.Errorf("a cascade meets a value of %q that is spelled otherwise than its parent's, and only the server knows whether %s finds them equal",
				schema.Columns[at].Name, collation), "run `millrace recopy` on the table")
		} else if !equal {
			return false, nil
		}
	}
	return doubt == nil, doubt
}

// equalUnder compares two texts that have one loose key.
func equalUnder(collation, a, b string) (equal, sure bool) {
	trimmedA, trimmedB := strings.TrimRight(a, " "), strings.TrimRight(b, " ")
	ascii := !strings.ContainsFunc(a+b, func(r rune) bool { return r < ' ' || r > '~' })
	switch {
	case noPadding.MatchString(collation) && len(a)-len(trimmedA) != len(b)-len(trimmedB):
		return false, true
	case trimmedA == trimmedB:
		return true, true
	case rootCollation.MatchString(collation):
		f, _ := folders.Get().(*folder)
		defer folders.Put(f)
		return f.CompareString(trimmedA, trimmedB) == 0, true
	case binaryCollation.MatchString(collation), ascii && strings.HasSuffix(collation, "_cs"):
		return false, true
	}
	return strings.EqualFold(trimmedA, trimmedB), ascii && plainCase.MatchString(collation)
}

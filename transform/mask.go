package transform

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"unicode/utf8"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Mask hides a field's value. NULL stays NULL.
type Mask struct {
	Field     string `yaml:"field,required"`
	Method    string `yaml:"method,required" choices:"sha256,stars"`
	Salt      string `yaml:"salt"`
	KeepFirst int32  `yaml:"keep_first"`
	KeepLast  int32  `yaml:"keep_last"`
}

// Validate checks that the settings belong to the method.
func (m *Mask) Validate() error {
	switch stars := m.Method == "stars"; {
	case m.KeepFirst < 0 || m.KeepLast < 0:
		return fault.Fix(errors.New("keep_first and keep_last count characters"), "give 0 or more")
	case stars && m.Salt != "":
		return fault.Fix(errors.New("stars takes no salt"), "remove `salt`, or use the method sha256")
	case !stars && m.Salt == "":
		return fault.Fix(fmt.Errorf("%s needs a salt, or its values could be found by trying them all", m.Method),
			"add `salt: \"${SALT}\"`, and set SALT to a long secret")
	case !stars && (m.KeepFirst != 0 || m.KeepLast != 0):
		return fault.Fix(fmt.Errorf("%s keeps no characters", m.Method), "remove keep_first and keep_last, or use the method stars")
	}
	return nil
}

func (m *Mask) bind(b *binder) error {
	from, err := b.find(m.Field)
	if err != nil {
		return err
	}
	as, hide, length := Type{Kind: change.Bytes}, m.hash, 2*sha256.Size
	if m.Method == "stars" {
		if b.isUnique(from) {
			return fault.Fix(fmt.Errorf("%q is a key or unique column, and stars would make different values equal", from.Name), "use the method sha256")
		}
		as, hide, length = text, m.stars, textLength(&from.Column)
	}
	value, err := readAs(from, as)
	if err != nil {
		return err
	}
	masked := value.then(text, hide)
	masked.shows, masked.SQL = nil, textColumn(&from.Column, length)
	b.masked = append(b.masked, from)
	b.compute(from.Name, masked)
	return nil
}

func (m *Mask) hash(f *frame, v change.Value) change.Value {
	f.scratch = append(append(f.scratch[:0], m.Salt...), v.Bytes()...)
	sum := sha256.Sum256(f.scratch)
	digits := f.batch.Alloc(2 * len(sum))
	hex.Encode(digits, sum[:])
	return change.BytesValue(digits)
}

// stars hides all of a value that is no longer than its kept ends.
func (m *Mask) stars(f *frame, v change.Value) change.Value {
	text := v.Text()
	count := utf8.RuneCountInString(text)
	from, to := int(m.KeepFirst), count-int(m.KeepLast)
	if from >= to {
		from, to = 0, count
	}
	out := append(f.scratch[:0], characters(text, 0, from)...)
	for range to - from {
		out = append(out, '*')
	}
	return f.keep(append(out, characters(text, to, count)...))
}

// characters returns text from one count of characters up to another.
func characters(text string, from, to int) string {
	start, n := len(text), 0
	for at := range text {
		if n == from {
			start = at
		}
		if n >= to {
			return text[min(start, at):at]
		}
		n++
	}
	return text[start:]
}

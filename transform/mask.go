package transform

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/emmansun/gmsm/sm3"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Mask hides a field's value. NULL stays NULL.
type Mask struct {
	Field  string `yaml:"field,required"`
	Method string `yaml:"method" choices:"sha256,sha512,md5,sm3,hmac-sha256,stars,pseudonym,null"`
	Salt   string `yaml:"salt"`
	// Stars go between kept ends, on the characters From to To, counted from 1, or
	// on those Before or After a delimiter.
	KeepFirst int32  `yaml:"keep_first"`
	KeepLast  int32  `yaml:"keep_last"`
	From      int32  `yaml:"from"`
	To        int32  `yaml:"to"`
	Before    string `yaml:"before"`
	After     string `yaml:"after"`
}

// digests append the digest of a text to a buffer that may be the text's own.
var digests = map[string]func(dst, text []byte) []byte{
	"sha256": func(dst, text []byte) []byte { sum := sha256.Sum256(text); return append(dst, sum[:]...) },
	"sha512": func(dst, text []byte) []byte { sum := sha512.Sum512(text); return append(dst, sum[:]...) },
	"md5":    func(dst, text []byte) []byte { sum := md5.Sum(text); return append(dst, sum[:]...) },
	"sm3":    func(dst, text []byte) []byte { sum := sm3.Sum(text); return append(dst, sum[:]...) },
}

// Validate checks that the settings belong to the method.
func (m *Mask) Validate() error {
	ends, span := m.KeepFirst != 0 || m.KeepLast != 0, m.From != 0 || m.To != 0
	if m.Method == "" && m.Salt == "" && !ends && !span && m.Before+m.After == "" {
		m.Method = "null" // as YAML reads it without quotes
	}
	switch salted := m.Method != "stars" && m.Method != "null"; {
	case m.Method == "":
		return fault.Fix(errors.New(`"method" is missing`), "add one, such as sha256 or stars")
	case min(m.KeepFirst, m.KeepLast, m.From, m.To) < 0 || m.To != 0 && m.To < m.From:
		return fault.Fix(errors.New("keep_first, keep_last, from and to count characters"), "give 0 or more, with `to` at or after `from`")
	case !salted && m.Salt != "":
		return fault.Fix(fmt.Errorf("%s takes no salt", m.Method), "remove `salt`, or use the method sha256")
	case salted && m.Salt == "":
		return fault.Fix(fmt.Errorf("%s needs a salt, or its values could be found by trying them all", m.Method),
			"add `salt: \"${SALT}\"`, and set SALT to a long secret")
	case m.Method != "stars" && (ends || span || m.Before+m.After != ""):
		return fault.Fix(fmt.Errorf("%s keeps no characters", m.Method), "remove keep_first, keep_last, from, to, before and after, or use the method stars")
	case span && (ends || m.Before+m.After != "") || m.Before != "" && m.After != "":
		return fault.Fix(errors.New("the stars are placed in two ways"), "give `from` and `to`, or the kept ends with at most one of `before` and `after`")
	}
	return nil
}

func (m *Mask) bind(b *binder) error {
	from, err := b.find(m.Field)
	if err != nil {
		return err
	}
	as, length, lossy := text, textLength(&from.Column), true
	var hide conversion
	switch digest := digests[m.Method]; {
	case digest != nil:
		as, hide, length, lossy = Type{Kind: change.Bytes}, m.hash(digest), 2*len(digest(nil, nil)), false
	case m.Method == "hmac-sha256":
		as, length, lossy = Type{Kind: change.Bytes}, 2*sha256.Size, false
		hide = func(f *frame, v change.Value) change.Value { return hexOf(f, m.keyed(f, v)) }
	case m.Method == "stars":
		hide = m.stars
	case m.Method == "pseudonym":
		hide = m.pseudonym
	}
	if lossy && b.isUnique(from) {
		return errLossyKey(from.Name)
	}
	masked := constant(typeOf(&from.Column), change.Null)
	if hide != nil {
		value, err := readAs(from, as)
		if err != nil {
			return err
		}
		masked = value.then(text, hide)
		masked.shows, masked.SQL = nil, textColumn(&from.Column, length)
	}
	masked.unstable = from.unstable
	b.bound.masked = append(b.bound.masked, from)
	b.compute(from.Name, masked)
	out := &b.fields[b.index(from.Name)]
	out.lossy, out.hides = lossy || from.lossy, slices.Concat(from.roots, from.hides)
	return nil
}

func (m *Mask) hash(digest func(dst, text []byte) []byte) conversion {
	return func(f *frame, v change.Value) change.Value {
		f.scratch = append(append(f.scratch[:0], m.Salt...), v.Bytes()...)
		return hexOf(f, digest(f.scratch[:0], f.scratch))
	}
}

func hexOf(f *frame, sum []byte) change.Value {
	digits := f.batch.Alloc(2 * len(sum))
	hex.Encode(digits, sum)
	return change.BytesValue(digits)
}

// keyed returns the value's HMAC, in the frame's scratch.
func (m *Mask) keyed(f *frame, v change.Value) []byte {
	if f.mask != m {
		f.mask, f.mac = m, hmac.New(sha256.New, []byte(m.Salt))
	}
	f.mac.Reset()
	f.mac.Write(v.Bytes())
	f.scratch = f.mac.Sum(f.scratch[:0])
	return f.scratch
}

// pseudonym draws a digit for each digit and a letter for each letter, from a
// stream that the salt and the whole value decide. Punctuation and spaces stay.
func (m *Mask) pseudonym(f *frame, v change.Value) change.Value {
	const firstHan, hans = 0x4E00, 0x51A6
	stream := rand.NewChaCha8([sha256.Size]byte(m.keyed(f, v)))
	draw := func(first rune, choices uint64) rune { return first + rune(stream.Uint64()%choices) }
	out := f.scratch[:0]
	for _, r := range v.Text() {
		switch {
		case unicode.IsNumber(r):
			r = draw('0', 10)
		case unicode.Is(unicode.Han, r):
			r = draw(firstHan, hans)
		case unicode.IsUpper(r):
			r = draw('A', 26)
		case r >= utf8.RuneSelf && !unicode.IsPunct(r) && !unicode.IsSpace(r) || unicode.IsLetter(r):
			r = draw('a', 26)
		}
		out = utf8.AppendRune(out, r)
	}
	return f.keep(out)
}

// stars hides all of a value of which it would otherwise hide nothing.
func (m *Mask) stars(f *frame, v change.Value) change.Value {
	text := v.Text()
	count := utf8.RuneCountInString(text)
	from, to := m.starred(text, count)
	if from >= to {
		from, to = 0, count
	}
	out := append(f.scratch[:0], characters(text, 0, from)...)
	for range to - from {
		out = append(out, '*')
	}
	return f.keep(append(out, characters(text, to, count)...))
}

// starred returns the range of characters to hide, which may be empty.
func (m *Mask) starred(text string, count int) (from, to int) {
	to = count
	if delimiter := m.Before + m.After; delimiter != "" {
		head, tail, found := strings.Cut(text, delimiter)
		switch {
		case !found:
			return 0, 0
		case m.Before != "":
			to = utf8.RuneCountInString(head)
		default:
			from = count - utf8.RuneCountInString(tail)
		}
	}
	if m.To > 0 {
		to = min(to, int(m.To))
	}
	return from + int(m.KeepFirst) + int(max(m.From-1, 0)), to - int(m.KeepLast)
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

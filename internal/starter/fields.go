package starter

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"millrace/internal/change"
	"millrace/transform"
)

// Objects deeper or wider than this stay one json field.
const mostDepth, mostKeys = 3, 50

// node is what a sample shows of one place in its documents.
type node struct {
	key      string
	kind     transform.Type // zero while it has only been null
	children []*node
	// opaque marks a value that is not always an object whose keys look like names.
	opaque bool
	seen   int
	// looks counts the values that match each of the guesses.
	looks [len(guesses)]int
}

var (
	plainName = regexp.MustCompile(`^[\pL_][\pL\pN_-]{0,63}$`)
	email     = regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`)
	// With a country code, grouped, or as mobile numbers are in China.
	phone    = regexp.MustCompile(`^(\+\d[\d ().-]{7,18}\d|\(?\d{2,4}\)?[ -]\d{3,4}[ -]\d{4}|1[3-9]\d{9})$`)
	card     = regexp.MustCompile(`^[2-6]\d{3}([ -]?\d){9,15}$`)
	timeName = regexp.MustCompile(`(?i:^ts$|_ts$|time|date|_at$)|[a-z]At$`)
)

// guess is something that values may look like.
type guess struct {
	fits func(text string) bool
	// Either the values are personal, or they are times in a format.
	personal, format string
}

var guesses = [...]guess{
	{fits: email.MatchString, personal: "an e-mail address"},
	{fits: phone.MatchString, personal: "a phone number"},
	{fits: isCardNumber, personal: "a card number"},
	{fits: func(text string) bool { _, ok := change.ParseTime(text); return ok && len(text) > 10 }, format: "iso8601"},
	{fits: func(text string) bool { return isRecent(text, 1) }, format: "unix"},
	{fits: func(text string) bool { return isRecent(text, 1e3) }, format: "unix_ms"},
	{fits: func(text string) bool { return isRecent(text, 1e6) }, format: "unix_us"},
}

// isRecent reports whether a count of units is a time from 2001 to 2096.
func isRecent(text string, perSecond int64) bool {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n/perSecond >= 1e9 && n/perSecond < 4e9
}

// isCardNumber checks the shape and Luhn's check digit.
func isCardNumber(text string) bool {
	sum, double := 0, false
	for _, c := range slices.Backward([]byte(text)) {
		if digit := int(c - '0'); digit <= 9 {
			if double {
				digit = digit*2%10 + digit/5
			}
			sum, double = sum+digit, !double
		}
	}
	return sum%10 == 0 && card.MatchString(text)
}

// add takes in a value that is known to be valid JSON.
func (n *node) add(value []byte, depth int) {
	if value = bytes.TrimSpace(value); value[0] == 'n' {
		return
	}
	if kind := transform.InferType(value); n.seen == 0 {
		n.kind = kind
	} else {
		n.kind = n.kind.Widen(kind)
	}
	n.seen++
	n.opaque = n.opaque || value[0] != '{' || depth >= mostDepth
	var fitting [len(guesses)]bool
	eachScalar(jx.DecodeBytes(value), func(text string) {
		for i, g := range guesses {
			fitting[i] = fitting[i] || g.fits(text)
		}
	})
	for i, fits := range fitting {
		if fits {
			n.looks[i]++
		}
	}
	if n.opaque {
		return
	}
	_ = jx.DecodeBytes(value).Obj(func(d *jx.Decoder, key string) error {
		member, err := d.Raw()
		at := slices.IndexFunc(n.children, func(c *node) bool { return c.key == key })
		if at < 0 {
			at, n.children = len(n.children), append(n.children, &node{key: key})
		}
		n.children[at].add(member, depth+1)
		n.opaque = n.opaque || depth > 0 && (len(n.children) > mostKeys || !plainName.MatchString(key))
		return err
	})
}

func eachScalar(d *jx.Decoder, visit func(string)) {
	switch d.Next() {
	case jx.Object:
		_ = d.Obj(func(d *jx.Decoder, key string) error { visit(key); eachScalar(d, visit); return nil })
	case jx.Array:
		_ = d.Arr(func(d *jx.Decoder) error { eachScalar(d, visit); return nil })
	case jx.String:
		text, _ := d.Str()
		visit(text)
	default:
		raw, _ := d.Raw()
		visit(strings.TrimSpace(string(raw)))
	}
}

// Field is a line of parse_json's `fields`.
type Field struct {
	Name, Path, Type, Format string
	// Personal says what its values look like, if they may need a mask.
	Personal string
}

// Fields proposes fields for a sample of documents, and counts those that are no
// JSON objects.
func Fields(documents [][]byte) (fields []Field, others int) {
	var root node
	for _, document := range documents {
		if document = bytes.TrimPrefix(document, []byte("\uFEFF")); jx.Valid(document) && jx.DecodeBytes(document).Next() == jx.Object {
			root.add(document, 0)
		} else {
			others++
		}
	}
	return root.appendFields(nil, nil), others
}

var (
	notInName = regexp.MustCompile(`[^\pL\pN_]+`)
	// Such a key has no path, or is data.
	unwritable = regexp.MustCompile(`["$@\pC]|^$`)
)

func (n *node) appendFields(fields []Field, path []string) []Field {
	for _, child := range n.children {
		if unwritable.MatchString(child.key) {
			continue
		}
		path := append(slices.Clip(path), child.key)
		if !child.opaque && len(child.children) > 0 {
			fields = child.appendFields(fields, path)
			continue
		}
		f := child.field(path)
		for base, n := f.Name, 2; slices.ContainsFunc(fields, func(other Field) bool { return strings.EqualFold(other.Name, f.Name) }); n++ {
			f.Name = base + "_" + strconv.Itoa(n)
		}
		fields = append(fields, f)
	}
	return fields
}

func (n *node) field(path []string) Field {
	f := Field{Name: notInName.ReplaceAllString(strings.Join(path, "_"), "_"), Type: change.String.String()}
	for _, key := range path {
		if plainName.MatchString(key) {
			f.Path += "." + key
		} else {
			f.Path += `["` + key + `"]`
		}
	}
	if f.Path = strings.TrimPrefix(f.Path, "."); n.seen == 0 {
		return f
	}
	f.Type = n.kind.String()
	for i, g := range guesses {
		switch {
		// One number in ten passes Luhn's check, but one address is no accident.
		case g.personal != "" && (n.looks[i]*2 > n.seen || i == 0 && n.looks[i] > 0):
			f.Personal = g.personal
		case g.format != "" && n.looks[i] == n.seen && n.kind.Kind != change.JSON && (g.format == "iso8601" || timeName.MatchString(n.key)):
			f.Type, f.Format = change.Timestamp.String(), strings.TrimPrefix(g.format, "iso8601")
		}
	}
	return f
}

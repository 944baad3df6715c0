package ddl

import (
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/charset"
	"millrace/internal/dialect"
)

// charsetSpec is what a column, table or database says of its text, in lower
// case. Either name may be "default".
type charsetSpec struct {
	name, collation string
	binary          bool // the BINARY attribute: the set's _bin collation
}

// charsetOption reads a CHARACTER SET or a COLLATE, if one comes next.
func (p *parser) charsetOption(spec *charsetSpec) bool {
	switch {
	case p.accept("character set", "char set", "charset"):
		spec.name = strings.ToLower(p.setting())
	case p.accept("collate"):
		spec.collation = strings.ToLower(p.setting())
	default:
		return false
	}
	return true
}

// collate resolves spec. Inherited names the collation of the enclosing table or
// database, and is empty if unknown. It never returns nil.
func (p *parser) collate(spec charsetSpec, inherited string) *dialect.Collation {
	if named := p.collationNamed(spec.collation); named != nil {
		return named
	}
	base := p.collationNamed(inherited)
	if spec.name != "" && spec.name != "default" {
		if base = p.defaultCollation(spec.name); base == nil {
			p.fail("the character set %q is unknown", spec.name)
		}
	}
	switch {
	case base == nil:
		p.fail("the default character set of the database is unknown")
	case spec.collation == "default":
		base = p.defaultCollation(base.Charset)
	case spec.collation != "": // MariaDB's uca1400_ai_ci fits several sets
		base = p.collationNamed(base.Charset + "_" + spec.collation)
	case spec.binary && base.Charset != "binary":
		base = p.collationNamed(base.Charset + "_bin")
	}
	if base == nil {
		p.fail("the collation %q is unknown", spec.collation)
		return &dialect.Collation{MaxBytes: 1}
	}
	return base
}

// otherUTF8 swaps the two names of the three-byte UTF-8, as servers list only one.
var otherUTF8 = strings.NewReplacer("utf8mb3", "utf8", "utf8mb4", "utf8mb4", "utf8", "utf8mb3")

func (p *parser) collationNamed(name string) *dialect.Collation {
	if c := p.dialect.Collations.ByName(name); c != nil {
		return c
	}
	return p.dialect.Collations.ByName(otherUTF8.Replace(name))
}

func (p *parser) defaultCollation(charset string) *dialect.Collation {
	collations := p.dialect.Collations
	if c := collations.ByID(p.UTF8MB4Collation); c != nil && c.Charset == charset {
		return c
	}
	if c := collations.DefaultOf(charset); c != nil {
		return c
	}
	return collations.DefaultOf(otherUTF8.Replace(charset))
}

// confine puts "?" for the characters that a set lacks, as a server does.
func (p *parser) confine(text, charset string) string {
	if beyondCatalog[charset] || sqltext.ASCII(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r > 0xFFFF || encodingOf(charset) != "" && charset != "ucs2" && !p.repertoire(charset)[r] {
			return '?'
		}
		return r
	}, text)
}

// repertoire decodes every sequence of up to two bytes, and EUC-JP's of three.
func (p *parser) repertoire(name string) map[rune]bool {
	if p.repertoires[name] != nil {
		return p.repertoires[name]
	}
	known := map[rune]bool{}
	p.repertoires[name] = known
	decode, err := charset.Decoder(name)
	if err != nil {
		p.fail("%w", err)
		return known
	}
	width := min(p.characterBytes(name), 3)
	for code := range 1 << (8 * min(width, 2)) {
		sequence := []byte{0x8F, byte(code >> 8), byte(code)}
		for _, part := range [][]byte{sequence[3-min(width, 2):], sequence[3-width:]} {
			if text, err := decode(nil, part); err == nil {
				for _, r := range string(text) {
					known[r] = true
				}
			}
		}
	}
	return known
}

// characterBytes is the length of a character set's longest character.
func (p *parser) characterBytes(charset string) int {
	if c := p.dialect.Collations.DefaultOf(charset); c != nil {
		return max(c.MaxBytes, 1)
	}
	return 1
}

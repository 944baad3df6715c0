// Package charset turns text in MySQL's character sets into UTF-8.
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"millrace/internal/fault"
)

var encodings = map[string]encoding.Encoding{
	"latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9, "latin7": charmap.ISO8859_13,
	"greek": charmap.ISO8859_7, "hebrew": charmap.ISO8859_8, "tis620": charmap.Windows874,
	"cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251, "cp1256": charmap.Windows1256,
	"cp1257": charmap.Windows1257, "cp850": charmap.CodePage850, "cp852": charmap.CodePage852,
	"cp866": charmap.CodePage866, "koi8r": charmap.KOI8R, "koi8u": charmap.KOI8U, "macroman": charmap.Macintosh,
	"gb2312": simplifiedchinese.GBK, "gbk": simplifiedchinese.GBK, "gb18030": simplifiedchinese.GB18030,
	"big5": traditionalchinese.Big5, "euckr": korean.EUCKR,
	"sjis": japanese.ShiftJIS, "cp932": japanese.ShiftJIS, "ujis": japanese.EUCJP, "eucjpms": japanese.EUCJP,
	"ucs2":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"utf32":   utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

// Decoder returns a function that appends the UTF-8 form of src to dst. It is
// safe for concurrent use, and fails on bytes that stand for no character.
// The empty name is UTF-8.
func Decoder(name string) (func(dst, src []byte) ([]byte, error), error) {
	invalid := errors.New("the text has bytes that are not valid " + name)
	switch name {
	case "", "utf8", "utf8mb3", "utf8mb4", "ascii":
		return func(dst, src []byte) ([]byte, error) {
			if !utf8.Valid(src) {
				return dst, errNotUTF8
			}
			return append(dst, src...), nil
		}, nil
	case "latin1":
		return decodeLatin1, nil
	}
	from, known := encodings[name]
	if !known {
		return nil, fault.Fix(fmt.Errorf("text in the character set %s cannot be decoded", name), "convert it to utf8mb4 at the source")
	}
	return func(dst, src []byte) ([]byte, error) {
		out, _, err := transform.Append(from.NewDecoder(), dst, src)
		if err != nil {
			return dst, invalid
		}
		// Decoders put U+FFFD in place of bad bytes. A real one encodes back to src.
		if text := out[len(dst):]; bytes.Contains(text, []byte("\uFFFD")) {
			if back, err := from.NewEncoder().Bytes(text); err != nil || !bytes.Equal(back, src) {
				return dst, invalid
			}
		}
		return out, nil
	}, nil
}

// HasTwins reports whether a character set has two codes for some character.
func HasTwins(name string) bool {
	return slices.Contains([]string{"cp932", "sjis", "eucjpms", "ujis", "big5"}, name)
}

// Spells reports whether raw is the usual spelling of a text in a character set that HasTwins.
func Spells(name string, text, raw []byte) bool {
	usual, err := encodings[name].NewEncoder().Bytes(text)
	return err == nil && bytes.Equal(usual, raw)
}

var errNotUTF8 = errors.New("the text is not valid UTF-8")

// decodeLatin1 reads MySQL's latin1: Windows-1252, whose five holes are C1 controls.
func decodeLatin1(dst, src []byte) ([]byte, error) {
	for _, c := range src {
		r := charmap.Windows1252.DecodeByte(c)
		if r == utf8.RuneError {
			r = rune(c)
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, nil
}

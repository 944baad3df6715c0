// Package sqltext splits MySQL text into tokens, and handles the normalised
// expressions and partition clauses that schemas hold.
package sqltext

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind is a class of token.
type Kind uint8

// The kinds of token.
const (
	End    Kind = iota
	Bad         // Text says what is wrong; nothing follows
	Word        // a keyword or a bare name
	Name        // a quoted name
	String      // Text is the value in UTF-8, and Bytes the value as it was sent
	Number
	Binary // a hexadecimal or bit literal, as it was written
	Symbol
)

// Token is one piece of a statement, at Start up to Stop in its text.
type Token struct {
	Kind        Kind
	Text, Bytes string
	Start, Stop int
}

// Is reports whether the token is the symbol, or the keyword in any case.
func (t Token) Is(text string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && len(t.Text) == len(text) && strings.EqualFold(t.Text, text)
}

// Keyword returns a Word in lower case, and "" for any other token.
func (t Token) Keyword() string {
	if t.Kind != Word {
		return ""
	}
	return strings.ToLower(t.Text)
}

// Lexer reads tokens. With only Text set, it reads normalised text.
type Lexer struct {
	Text string
	// Charset is that of Text, and Decode turns it into UTF-8. Both are unset for
	// UTF-8. Tokens are decoded one by one, as a literal may be in another set.
	Charset string
	Decode  func(string) string
	// RunsComment says whether a versioned comment is part of the statement.
	RunsComment                          func(version int, marked bool) bool
	ANSIQuotes, NoBackslashes, Bracketed bool

	at        int
	inComment bool
}

// Tokens splits normalised text.
func Tokens(text string) []Token {
	var tokens []Token
	lexer := Lexer{Text: text}
	for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
		tokens = append(tokens, t)
	}
	return tokens
}

// Next returns the next token, and End for ever after the last.
func (l *Lexer) Next() Token {
	t := Token{Kind: Bad, Text: "a comment has no end"}
	closed := l.skipBlanks()
	start := l.at
	if closed {
		t = l.scan()
	}
	if t.Kind == Bad {
		l.at, l.inComment = len(l.Text), false
	} else if l.Decode != nil && !ASCII(t.Text) {
		t.Text = l.Decode(t.Text)
	}
	if (t.Kind == Word || t.Kind == Name) && !utf8.ValidString(t.Text) {
		t = Token{Kind: Bad, Text: "a name is not valid in the client's character set"}
	}
	t.Start, t.Stop = start, l.at
	return t
}

// ASCII reports whether text has no byte above 127.
func ASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (l *Lexer) byteAt(at int) byte {
	if at < len(l.Text) {
		return l.Text[at]
	}
	return 0
}

func (l *Lexer) skipBlanks() (closed bool) {
	for l.at < len(l.Text) {
		rest := l.Text[l.at:]
		switch c := rest[0]; {
		case c == ' ' || c >= '\t' && c <= '\r' || c == 0xA0 && l.Charset == "latin1":
			l.at++
		case c == '#' || strings.HasPrefix(rest, "--") && l.byteAt(l.at+2) <= ' ':
			line, _, _ := strings.Cut(rest, "\n")
			l.at += len(line)
		case l.inComment && strings.HasPrefix(rest, "*/"):
			l.at, l.inComment = l.at+2, false
		case strings.HasPrefix(rest, "/*"):
			if !l.openComment() {
				return false
			}
		default:
			return true
		}
	}
	return !l.inComment
}

// openComment steps into a comment that the server runs, and over any other.
func (l *Lexer) openComment() (closed bool) {
	l.at += 2
	marked := strings.HasPrefix(l.Text[l.at:], "M!") && l.RunsComment != nil && l.RunsComment(0, true)
	versioned := marked || l.byteAt(l.at) == '!' && l.RunsComment != nil
	if versioned {
		l.at += strings.IndexByte(l.Text[l.at:], '!') + 1
		stop := min(l.skip(l.at, isDigit), l.at+6)
		if stop-l.at < 5 {
			stop = l.at
		}
		version, _ := strconv.Atoi(l.Text[l.at:stop])
		if l.RunsComment(version, marked) {
			l.at, l.inComment = stop, true
			return true
		}
	}
	for nested := false; l.at < len(l.Text); l.at++ {
		switch rest := l.Text[l.at:]; {
		case versioned && !nested && strings.HasPrefix(rest, "/*"):
			l.at, nested = l.at+1, true
		case nested && strings.HasPrefix(rest, "*/"):
			l.at, nested = l.at+1, false
		case strings.HasPrefix(rest, "*/"):
			l.at += 2
			return true
		}
	}
	return false
}

var longSymbols = []string{"<=>", "->>", "->", "<=", ">=", "<>", "!=", "<<", ">>", "&&", "||", ":="}

func (l *Lexer) scan() Token {
	if l.at == len(l.Text) {
		return Token{}
	}
	start, c := l.at, l.Text[l.at]
	switch {
	case c == '`' || c == '"' && l.ANSIQuotes:
		return l.quoted(Name, c)
	case c == '[' && l.Bracketed:
		return l.quoted(Name, ']')
	case c == '\'' || c == '"':
		return l.quoted(String, c)
	case l.byteAt(start+1) == '\'' && strings.IndexByte("xXbB", c) >= 0:
		stop := l.skip(start+2, isHex)
		if l.byteAt(stop) != '\'' {
			return Token{Kind: Bad, Text: "a binary literal has no end"}
		}
		return l.take(Binary, stop+1)
	}
	if stop := l.number(); stop > start {
		return l.take(Number, stop)
	}
	if isWordByte(c) {
		stop := start
		for isWordByte(l.byteAt(stop)) {
			stop += l.width(stop)
		}
		word := l.Text[start:stop]
		if len(word) > 2 && (word[:2] == "0x" && l.skip(start+2, isHex) == stop || word[:2] == "0b" && strings.Trim(word[2:], "01") == "") {
			return l.take(Binary, stop)
		}
		return l.take(Word, stop)
	}
	for _, symbol := range longSymbols {
		if strings.HasPrefix(l.Text[start:], symbol) {
			return l.take(Symbol, start+len(symbol))
		}
	}
	return l.take(Symbol, start+1)
}

func (l *Lexer) take(kind Kind, stop int) Token {
	t := Token{Kind: kind, Text: l.Text[l.at:stop]}
	l.at = stop
	return t
}

// number returns the end of the number that starts here, if one does. A name may
// start with digits too, and what follows "name." is always a name.
func (l *Lexer) number() int {
	if l.at > 0 {
		before := l.Text[l.at-1]
		if before == '.' && isDigit(l.Text[l.at]) || l.Text[l.at] == '.' && (isWordByte(before) || before == '`') {
			return l.at
		}
	}
	whole := l.skip(l.at, isDigit)
	stop := whole
	if l.byteAt(stop) == '.' && (whole > l.at || isDigit(l.byteAt(stop+1))) {
		stop = l.skip(stop+1, isDigit)
	}
	if stop > l.at && l.byteAt(stop)|0x20 == 'e' {
		digits := stop + 1
		if sign := l.byteAt(digits); sign == '+' || sign == '-' {
			digits++
		}
		if isDigit(l.byteAt(digits)) {
			return l.skip(digits, isDigit)
		}
	}
	if stop == whole && isWordByte(l.byteAt(stop)) {
		return l.at
	}
	return stop
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func (l *Lexer) quoted(kind Kind, quote byte) Token {
	var value []byte
	for l.at++; l.at < len(l.Text); {
		c, width := l.Text[l.at], l.width(l.at)
		switch {
		case c == quote && l.byteAt(l.at+1) != quote:
			l.at++
			text := string(value)
			return Token{Kind: kind, Text: text, Bytes: text}
		case c == quote:
			value, width = append(value, c), 2
		case c == '\\' && kind == String && !l.NoBackslashes:
			if escape, ok := escapes[l.byteAt(l.at+1)]; ok {
				value = append(value, escape...)
			} else {
				value = append(value, l.byteAt(l.at+1))
			}
			width = 2
		default:
			value = append(value, l.Text[l.at:l.at+width]...)
		}
		l.at += width
	}
	return Token{Kind: Bad, Text: "a quote has no end"}
}

// width is 2 for a character whose second byte could pass for ASCII.
func (l *Lexer) width(at int) int {
	c, next := l.Text[at], l.byteAt(at+1)
	if c <= 0x80 || next < 0x40 || next == 0x7F || next == 0xFF {
		return 1
	}
	switch l.Charset {
	case "gbk", "gb18030":
		return 2
	case "big5":
		if c >= 0xA1 && c <= 0xF9 {
			return 2
		}
	case "sjis", "cp932":
		if c <= 0x9F || c >= 0xE0 && c <= 0xFC {
			return 2
		}
	}
	return 1
}

func (l *Lexer) skip(at int, class func(byte) bool) int {
	for class(l.byteAt(at)) {
		at++
	}
	return at
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
func isHex(c byte) bool   { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }
func isWordByte(c byte) bool {
	return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c == '$' || c >= utf8.RuneSelf
}

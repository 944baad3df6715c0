package ddl

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/ddl/internal/sqltext"
)

var (
	// constants are the bare words that stand for a value, and not for a column.
	constants = sqltext.Words("null true false maxvalue default current_timestamp current_date current_time localtime localtimestamp " +
		"utc_timestamp utc_date utc_time current_user current_role")
	// unitFirst are the functions whose first argument is a keyword.
	unitFirst = sqltext.Words("extract timestampadd timestampdiff get_format")
)

// expression reads an expression in brackets, and returns it without them.
func (p *parser) expression() string { return p.normalise(p.group()) }

// normalise spells an expression so that it means the same under any sql_mode and
// client character set. Keywords are in lower case, and the quoted names are
// exactly the columns. An || that stays is a concatenation too tangled to rewrite.
func (p *parser) normalise(tokens []sqltext.Token) string {
	for len(tokens) > 2 && tokens[0].Is("(") && mate(tokens, 0, 1) == len(tokens)-1 {
		tokens = tokens[1 : len(tokens)-1]
	}
	var out []sqltext.Token
	var calls []string // the function of each open bracket
	operand := true    // whether a value comes next
	for i, t := range tokens {
		var before, after sqltext.Token
		if len(out) > 0 {
			before = out[len(out)-1]
		}
		if i+1 < len(tokens) {
			after = tokens[i+1]
		}
		word := t.Keyword()
		switch {
		case t.Is(".") || after.Is("."): // a column's table
		case t.Kind == sqltext.String:
			out, operand = p.appendString(out, t), false
		case t.Kind == sqltext.Symbol:
			out, calls, operand = append(out, p.symbol(t)), openCalls(calls, before, t), !t.Is(")") && !t.Is("@")
			if t.Is("(") && unitFirst[before.Keyword()] || t.Is(",") && len(calls) > 0 && calls[len(calls)-1] == "convert" {
				operand = false
			}
		case word == "not" && operand && p.mode(modeHighNot):
			out = append(out, sqltext.Token{Kind: sqltext.Symbol, Text: "!"})
		case t.Kind == sqltext.Word:
			literal := after.Kind == sqltext.String || after.Kind == sqltext.Binary || word == "unknown" && before.Is("not")
			keyword := sqltext.Operators[word] && word != "escape" || constants[word] || literal || after.Is("(")
			if operand && !keyword {
				t.Kind = sqltext.Name
			} else {
				t.Text = word
			}
			out, operand = append(out, t), t.Kind == sqltext.Word && sqltext.Operators[word]
		default:
			if t.Kind == sqltext.Name && (before.Is("collate") || before.Is("using")) && p.dialect.Collations.ByName(t.Text) != nil {
				t.Kind = sqltext.Word
			}
			out, operand = append(out, t), false
		}
	}
	return sqltext.Join(concatenate(out))
}

func openCalls(calls []string, before, t sqltext.Token) []string {
	if t.Is("(") {
		return append(calls, before.Keyword())
	}
	if t.Is(")") && len(calls) > 0 {
		return calls[:len(calls)-1]
	}
	return calls
}

func (p *parser) symbol(t sqltext.Token) sqltext.Token {
	if t.Is("||") && !p.mode(modePipesAsConcat) {
		return sqltext.Token{Kind: sqltext.Word, Text: "or"}
	}
	return t
}

// appendString adds a literal. One that is not the same bytes in UTF-8 might
// compute otherwise on a target, and one that a server spelled may be damaged.
func (p *parser) appendString(out []sqltext.Token, t sqltext.Token) []sqltext.Token {
	encoding := p.lexer.Charset
	if last := len(out) - 1; last >= 0 && out[last].Is("n") {
		out[last].Text = "_utf8mb3"
	} else if last >= 0 && strings.HasPrefix(out[last].Keyword(), "_") {
		encoding = encodingOf(out[last].Text[1:])
	}
	if p.shown && strings.Contains(t.Bytes, "?") || !utf8.ValidString(t.Bytes) || encoding != "" && !sqltext.ASCII(t.Bytes) {
		return append(out, sqltext.Token{Kind: sqltext.Word, Text: sqltext.Unreadable})
	}
	return append(out, sqltext.Token{Kind: sqltext.String, Text: t.Bytes})
}

func hexLiteral(data string) string { return "x'" + hex.EncodeToString([]byte(data)) + "'" }

// mate finds the bracket that pairs with the one at i, in the direction of step.
func mate(tokens []sqltext.Token, i, step int) int {
	for depth := 0; i >= 0 && i < len(tokens); i += step {
		if tokens[i].Is("(") {
			depth++
		} else if tokens[i].Is(")") {
			depth--
		}
		if depth == 0 {
			return i
		}
	}
	return -1
}

// concatenate rewrites a || b as concat(a, b) where both sides are simple, so
// that no operator's precedence matters.
func concatenate(tokens []sqltext.Token) []sqltext.Token {
	const most = 200 // bounds the cost
	symbol := func(text string) []sqltext.Token { return []sqltext.Token{{Kind: sqltext.Symbol, Text: text}} }
	for range most {
		i := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("||") })
		if i < 1 || i+1 == len(tokens) {
			break
		}
		start, stop := i-1, i+1
		if tokens[start].Is(")") {
			start = mate(tokens, start, -1)
		}
		if start > 0 && prefixes(tokens[start-1], tokens[start]) {
			start--
		}
		if stop+1 < len(tokens) && prefixes(tokens[stop], tokens[stop+1]) {
			stop++
		}
		if tokens[stop].Is("(") {
			stop = mate(tokens, stop, 1)
		}
		if start < 0 || stop < 0 || tokens[i-1].Kind == sqltext.Word || tokens[stop].Kind == sqltext.Word || !bounds(tokens, start-1) || !bounds(tokens, stop+1) {
			break
		}
		tokens = slices.Concat(tokens[:start], []sqltext.Token{{Kind: sqltext.Word, Text: "concat"}}, symbol("("),
			tokens[start:i], symbol(","), tokens[i+1:stop+1], symbol(")"), tokens[stop+1:])
	}
	return tokens
}

// prefixes reports whether word is the function or the introducer of next.
func prefixes(word, next sqltext.Token) bool {
	return word.Kind == sqltext.Word && !sqltext.Operators[word.Text] && (next.Is("(") || next.Kind == sqltext.String || next.Kind == sqltext.Binary)
}

var looserThanConcat = sqltext.Words("( ) , || = <> != < > <= >= and or like in is when then else end")

func bounds(tokens []sqltext.Token, i int) bool {
	return i < 0 || i >= len(tokens) || tokens[i].Is(tokens[i].Text) && looserThanConcat[tokens[i].Text]
}

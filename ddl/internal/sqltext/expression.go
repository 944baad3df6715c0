package sqltext

import (
	"slices"
	"strings"

	"millrace/internal/dialect"
)

// Set is a set of lower-case words.
type Set map[string]bool

// Words makes a set from a list with spaces between.
func Words(list string) Set {
	set := Set{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// Operators are the keywords that an operand follows.
var Operators = Words("and or xor not like between in case when then else div mod regexp rlike escape from for interval binary leading trailing both")

// Unreadable stands for a literal that cannot be given to another server.
const Unreadable = "unreadable"

// Join spells tokens as normalised text.
func Join(tokens []Token) string {
	var text strings.Builder
	for i, t := range tokens {
		if i > 0 && spaced(tokens[i-1], t) {
			text.WriteByte(' ')
		}
		switch t.Kind {
		case Name:
			text.WriteString(dialect.Name(t.Text))
		case String:
			text.WriteString(dialect.Text(t.Text))
		default:
			text.WriteString(t.Text)
		}
	}
	return text.String()
}

func spaced(left, right Token) bool {
	call := right.Is("(") && left.Kind == Word && !Operators[left.Keyword()]
	return !call && !left.Is("(") && !left.Is("@") && !right.Is(")") && !right.Is(",")
}

// Columns lists the columns that a normalised expression reads, each once.
func Columns(expression string) []string {
	var names []string
	for _, t := range Tokens(expression) {
		if t.Kind == Name && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, t.Text) }) {
			names = append(names, t.Text)
		}
	}
	return names
}

// Rename returns a normalised expression with its columns under other names.
func Rename(expression string, rename func(string) string) string {
	var text strings.Builder
	done := 0
	for _, t := range Tokens(expression) {
		if t.Kind == Name {
			text.WriteString(expression[done:t.Start] + dialect.Name(rename(t.Text)))
			done = t.Stop
		}
	}
	return text.String() + expression[done:]
}

// Partitioning is a normalised PARTITION BY clause.
type Partitioning struct {
	// Scheme is the clause up to the list of partitions. Its names are columns.
	Scheme string
	// Partitions is the list of a RANGE or LIST table.
	Partitions []Partition
}

// Partition is a name and its VALUES clause, or DEFAULT.
type Partition struct{ Name, Values string }

// SplitPartitioning reads what Partitioning.String wrote.
func SplitPartitioning(clause string) Partitioning {
	p := Partitioning{Scheme: clause}
	tokens := Tokens(clause)
	var starts []int
	for i := 1; i+2 < len(tokens); i++ {
		if tokens[i].Is("partition") && tokens[i+1].Kind == Name {
			starts = append(starts, i)
		}
	}
	for n, i := range starts {
		stop := tokens[len(tokens)-1].Start
		if n+1 < len(starts) {
			stop = tokens[starts[n+1]-1].Start
		}
		if n == 0 {
			p.Scheme = strings.TrimSpace(clause[:tokens[i-1].Start])
		}
		p.Partitions = append(p.Partitions, Partition{tokens[i+1].Text, strings.TrimSpace(clause[min(tokens[i+1].Stop, stop):stop])})
	}
	return p
}

func (p Partitioning) String() string {
	if len(p.Partitions) == 0 {
		return p.Scheme
	}
	return p.Scheme + " " + PartitionList(p.Partitions)
}

// PartitionList spells partitions, in brackets.
func PartitionList(partitions []Partition) string {
	list := make([]string, len(partitions))
	for i, p := range partitions {
		list[i] = "PARTITION " + dialect.Name(p.Name) + " " + p.Values
	}
	return "(" + strings.Join(list, ", ") + ")"
}

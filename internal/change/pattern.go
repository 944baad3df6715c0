package change

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Pattern matches table names: "shop.orders_*". A star stands for any run of
// characters and all else for itself. A leading "!" makes it an exclusion.
type Pattern struct {
	text           string
	exclude        bool
	database, name *regexp.Regexp
}

// UnmarshalText reads a pattern. One without a dot matches topics, and tables of
// that name in any database.
func (p *Pattern) UnmarshalText(text []byte) error {
	body, exclude := strings.CutPrefix(strings.TrimSpace(string(text)), "!")
	table := ParseTableName(body)
	if table.Name == "" {
		return errors.New(`a table pattern looks like "shop.orders" or "shop.*"`)
	}
	if !strings.Contains(body, ".") {
		table.Database = "*"
	}
	database, databaseErr := glob(table.Database)
	name, nameErr := glob(table.Name)
	if err := errors.Join(databaseErr, nameErr); err != nil {
		return fmt.Errorf("table pattern %q: %w", text, err)
	}
	*p = Pattern{string(text), exclude, database, name}
	return nil
}

func glob(text string) (*regexp.Regexp, error) {
	return regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, "(.*)") + "$")
}

// MarshalText returns the pattern as it was written.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

func (p Pattern) String() string { return p.text }

// Excludes reports whether the pattern starts with "!".
func (p Pattern) Excludes() bool { return p.exclude }

// Matches reports whether the name fits the pattern, exclusion or not.
func (p Pattern) Matches(table TableName) bool {
	return p.database.MatchString(table.Database) && p.name.MatchString(table.Name)
}

// Stars returns what each star stood for in a name that Matches.
func (p Pattern) Stars(table TableName) (inDatabase, inName []string) {
	return p.database.FindStringSubmatch(table.Database)[1:], p.name.FindStringSubmatch(table.Name)[1:]
}

// Patterns select the tables that match an inclusion and no exclusion. With no
// inclusion they start from every table.
type Patterns []Pattern

// Selects reports whether the table is selected.
func (ps Patterns) Selects(table TableName) bool {
	included, inclusions := false, false
	for _, p := range ps {
		if p.exclude && p.Matches(table) {
			return false
		}
		inclusions = inclusions || !p.exclude
		included = included || p.Matches(table)
	}
	return included || !inclusions
}

// Reaches reports whether any table of the database could be selected.
func (ps Patterns) Reaches(database string) bool {
	inclusions := false
	for _, p := range ps {
		if !p.exclude && p.database.MatchString(database) {
			return true
		}
		inclusions = inclusions || !p.exclude
	}
	return !inclusions
}

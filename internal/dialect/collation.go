package dialect

import (
	"context"
	"strconv"

	"millrace/internal/mysqlconn"
)

// Collation is one of a server's collations.
type Collation struct {
	ID            int
	Name, Charset string
	// Default marks the collation that its character set has when none is named.
	Default bool
	// MaxBytes is the length of the character set's longest character.
	MaxBytes int
}

// Collations are those that one server has. A lookup that misses returns nil.
type Collations struct {
	byID      map[int]*Collation
	byName    map[string]*Collation
	byCharset map[string]*Collation
}

// NewCollations indexes a list.
func NewCollations(list []Collation) *Collations {
	c := &Collations{map[int]*Collation{}, map[string]*Collation{}, map[string]*Collation{}}
	for i := range list {
		collation := &list[i]
		c.byID[collation.ID], c.byName[collation.Name] = collation, collation
		if collation.Default {
			c.byCharset[collation.Charset] = collation
		}
	}
	return c
}

// ByID finds the collation that a binlog event names.
func (c *Collations) ByID(id int) *Collation { return c.byID[id] }

// ByName finds a collation by its full, lower-case name.
func (c *Collations) ByName(name string) *Collation { return c.byName[name] }

// DefaultOf finds a character set's default collation.
func (c *Collations) DefaultOf(charset string) *Collation { return c.byCharset[charset] }

func loadCollations(ctx context.Context, conn *mysqlconn.Conn, d *Dialect) (*Collations, error) {
	name, table := "COLLATION_NAME", "COLLATIONS"
	if d.Flavor == MariaDB && d.Version >= 101001 { // the uca1400 family is listed in full only here
		name, table = "FULL_COLLATION_NAME", "COLLATION_CHARACTER_SET_APPLICABILITY"
	}
	rows, err := conn.Rows(ctx, "SELECT c.ID, c."+name+", c.CHARACTER_SET_NAME, c.IS_DEFAULT, s.MAXLEN FROM information_schema."+table+
		" c JOIN information_schema.CHARACTER_SETS s USING (CHARACTER_SET_NAME)")
	list := make([]Collation, len(rows))
	for i, row := range rows {
		id, _ := strconv.Atoi(row[0])
		maxBytes, _ := strconv.Atoi(row[4])
		list[i] = Collation{id, row[1], row[2], row[3] == "Yes", maxBytes}
	}
	return NewCollations(list), err
}

package dialect

// Grammar is how a server reads DDL, and which definitions it can hold.
type Grammar struct {
	// DisplayWidths says that every integer column keeps one, as in INT(11).
	DisplayWidths bool
	// JSONIsText says that JSON is a LONGTEXT with a check.
	JSONIsText bool
	// AddressTypes are UUID, INET4 and INET6.
	AddressTypes bool
	Vectors      bool
	SRIDs        bool
	// BareDefaults says that TEXT and BLOB take a literal default with no brackets.
	BareDefaults      bool
	CompressedColumns bool
	InvisibleColumns  bool
	// InvisibleNeedsDefault says that an invisible NOT NULL column must have one.
	InvisibleNeedsDefault bool
	// GeneratedNotNull says that a generated column may be NOT NULL.
	GeneratedNotNull bool
	// HiddenIndex and ShownIndex are the words that hide an index from the
	// optimizer and show it again. They are empty if the server has none.
	HiddenIndex, ShownIndex string
	FunctionalIndexes       bool
	FulltextParsers         bool
	// HashedUniques says that a unique index of any length is kept on a hash.
	HashedUniques bool
	// TableScopedChecks says that a check's name is unique in its table, not in its
	// database, and that a column's check is part of the column.
	TableScopedChecks bool
	// InlineReferences says that REFERENCES on a column makes a foreign key.
	InlineReferences bool
	// IndexNamesForeignKey says that FOREIGN KEY name (...) names the constraint.
	IndexNamesForeignKey bool
	// ForeignModes says that sql_mode ORACLE, MAXDB and MSSQL change the syntax.
	ForeignModes bool
	// AnchoredVariables says that a block may declare a variable TYPE OF a column.
	AnchoredVariables bool
	// GeneratedKeys says that the server may add a primary key that SHOW can hide.
	GeneratedKeys bool
	// LongFractions says that a DECIMAL may have over 30 digits after the point.
	LongFractions bool
	// ZeroLengthIsNone says that TEXT(0) is a TEXT, not a TINYTEXT.
	ZeroLengthIsNone bool
	// MaxVarchar is the length in bytes past which a VARCHAR becomes a TEXT.
	MaxVarchar int
}

// Grammar returns the server's rules for DDL.
func (d *Dialect) Grammar() Grammar {
	if d.Flavor == MariaDB {
		g := Grammar{
			DisplayWidths: true, JSONIsText: true, AddressTypes: d.Version >= 101000, Vectors: d.Version >= 110700,
			BareDefaults: true, CompressedColumns: true, InvisibleColumns: true, InvisibleNeedsDefault: true,
			HashedUniques: true, TableScopedChecks: true, InlineReferences: true, IndexNamesForeignKey: true,
			ForeignModes: true, AnchoredVariables: true, LongFractions: true, ZeroLengthIsNone: true, MaxVarchar: 65532,
		}
		if d.Version >= 100600 {
			g.HiddenIndex, g.ShownIndex = "IGNORED", "NOT IGNORED"
		}
		return g
	}
	g := Grammar{
		DisplayWidths: d.Version < 80019, Vectors: d.Version >= 90000, SRIDs: d.Version >= 80003,
		InvisibleColumns: d.Version >= 80023, GeneratedNotNull: true, FunctionalIndexes: d.Version >= 80013,
		GeneratedKeys: d.Version >= 80030 && !d.IsCluster(), FulltextParsers: true,
		InlineReferences: d.Version >= 90000, IndexNamesForeignKey: d.Version < 80000, MaxVarchar: 65535,
	}
	if d.Version >= 80000 {
		g.HiddenIndex, g.ShownIndex = "INVISIBLE", "VISIBLE"
	}
	return g
}

// RunsComment reports whether the server executes a versioned comment. Version
// is 0 if the comment names none, and marked says that it opens with /*M!.
func (d *Dialect) RunsComment(version int, marked bool) bool {
	if d.Flavor != MariaDB {
		return !marked && (version <= d.Version || d.Shards()) // whose data nodes may be newer than it says
	}
	forMySQL := !marked && version >= 50700 && version <= 99999
	return !forMySQL && version <= d.Version
}

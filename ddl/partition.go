package ddl

import (
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

const countWord = " PARTITIONS "

// partitioning reads what follows PARTITION BY. It keeps what decides whether a
// row has a place: the scheme, and the names and values of a RANGE or LIST. Where
// those cannot be told it returns "", as an unpartitioned table takes any row.
func (p *parser) partitioning() string {
	scheme, listed, known := p.partitionScheme()
	count, subcount, subscheme := 1, 1, ""
	if p.accept("partitions") {
		count = p.integer()
	}
	if p.accept("subpartition by") {
		var subknown bool
		subscheme, _, subknown = p.partitionScheme()
		known = known && subknown
		if p.accept("subpartitions") {
			subcount = p.integer()
		}
	}
	var partitions []sqltext.Partition
	if p.is("(") {
		var named int
		partitions, named = p.partitionList()
		count, subcount = len(partitions), max(subcount, named)
	}
	scheme = "PARTITION BY " + scheme
	switch {
	case !known || !listed && subscheme != "":
		return ""
	case !listed:
		return scheme + countWord + strconv.Itoa(count)
	case subscheme != "":
		scheme += " SUBPARTITION BY " + subscheme + " SUBPARTITIONS " + strconv.Itoa(subcount)
	}
	return spellPartitions(scheme, partitions)
}

func (p *parser) partitionScheme() (scheme string, listed, known bool) {
	if p.accept("linear") {
		scheme = "LINEAR "
	}
	kind := strings.ToUpper(p.name())
	scheme += kind
	listed = kind == "RANGE" || kind == "LIST"
	if p.accept("algorithm") {
		scheme += " ALGORITHM = " + p.setting()
	}
	switch {
	case kind == "KEY" && p.accept("( )"):
		return scheme + " ()", false, true
	case kind == "KEY" || listed && p.accept("columns", "fields"):
		if listed {
			scheme += " COLUMNS"
		}
		names := p.names()
		for i, name := range names {
			names[i] = dialect.Name(name)
		}
		return scheme + " (" + strings.Join(names, ", ") + ")", listed, true
	case listed || kind == "HASH":
		return scheme + " (" + p.expression() + ")", listed, true
	}
	for !p.done() && !p.is("( partition", "partitions", "subpartition") { // SYSTEM_TIME, or one of PolarDB-X's
		p.skip()
	}
	return scheme, false, false
}

// partitionList also returns how many subpartitions each partition names.
func (p *parser) partitionList() (partitions []sqltext.Partition, subpartitions int) {
	p.bracketed(func() {
		var partition sqltext.Partition
		partition, subpartitions = p.partition()
		partitions = append(partitions, partition)
	})
	return partitions, subpartitions
}

func (p *parser) partition() (partition sqltext.Partition, subpartitions int) {
	p.accept("partition")
	partition.Name = p.name()
	switch {
	case p.accept("values less than maxvalue", "values less than ( maxvalue )"):
		partition.Values = "VALUES LESS THAN (MAXVALUE)"
	case p.accept("values less than"):
		partition.Values = p.partitionValues("VALUES LESS THAN")
	case p.accept("values in ( default )", "default"):
		partition.Values = "DEFAULT"
	case p.accept("values in"):
		partition.Values = p.partitionValues("VALUES IN")
	}
	for !p.done() && !p.is(",", ")", "( subpartition") {
		p.skip()
	}
	if p.is("(") {
		p.bracketed(func() { p.skipItem(); subpartitions++ })
	}
	return partition, subpartitions
}

// partitionValues returns "" for values that depend on the session's time zone.
func (p *parser) partitionValues(keywords string) string {
	var values []string
	zoned := false
	p.bracketed(func() {
		tokens := p.skipItem()
		value := p.normalise(tokens)
		if len(tokens) > 0 && tokens[0].Is("(") && mate(tokens, 0, 1) == len(tokens)-1 {
			value = "(" + value + ")"
		}
		zoned = zoned || slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Is("unix_timestamp") })
		values = append(values, value)
	})
	if zoned {
		return ""
	}
	return keywords + " (" + strings.Join(values, ", ") + ")"
}

func spellPartitions(scheme string, partitions []sqltext.Partition) string {
	if len(partitions) == 0 || slices.ContainsFunc(partitions, func(p sqltext.Partition) bool { return p.Values == "" }) {
		return ""
	}
	return sqltext.Partitioning{Scheme: scheme, Partitions: partitions}.String()
}

// partitionClause reads an ALTER TABLE clause about partitions, if one comes next.
func (p *parser) partitionClause(e *edit) bool {
	t := &e.table
	switch {
	case p.accept("partition by"):
		p.partitionBy(t)
	case p.accept("remove partitioning"):
		t.Partitioning = ""
	case p.accept("add partition"):
		p.accept("if not exists")
		p.skipLogging()
		if p.accept("partitions") {
			resize(t, p.integer())
		} else if p.is("(") {
			added, _ := p.partitionList()
			replacePartitions(t, nil, added)
		}
	case p.accept("coalesce partition"):
		p.skipLogging()
		resize(t, -p.integer())
	case p.accept("reorganize partition"):
		if p.skipLogging(); !p.done() {
			names := p.partitionNames()
			p.expect("into")
			added, _ := p.partitionList()
			replacePartitions(t, names, added)
		}
	case p.accept("drop partition"):
		p.accept("if exists")
		replacePartitions(t, p.partitionNames(), nil)
		e.movesRows = true
	case p.accept("truncate partition", "truncate subpartition", "drop subpartition", "discard partition", "import partition"):
		p.partitionNames()
		p.accept("tablespace")
		e.movesRows = true
	case p.accept("analyze partition", "check partition", "optimize partition", "rebuild partition", "repair partition"):
		for !p.done() {
			p.skip()
		}
	default:
		return p.partnerClause(e)
	}
	return true
}

// partnerClause reads a clause that moves rows between a partition and a table.
func (p *parser) partnerClause(e *edit) bool {
	switch {
	case p.accept("exchange partition"):
		p.name()
		p.expect("with table")
		e.partner, e.partnerAction = p.tableName(), change.Alter
	case p.accept("convert partition"):
		replacePartitions(&e.table, []string{p.name()}, nil)
		p.expect("to table")
		e.partner, e.partnerAction = p.tableName(), change.Create
	case p.accept("convert table"):
		e.partner, e.partnerAction = p.tableName(), change.Drop
		p.expect("to")
		partition, _ := p.partition()
		replacePartitions(&e.table, nil, []sqltext.Partition{partition})
	default:
		return false
	}
	p.accept("with validation", "without validation")
	e.movesRows = true
	return true
}

func (p *parser) skipLogging() { p.accept("no_write_to_binlog", "local") }

func (p *parser) partitionNames() (names []string) {
	p.list(func() { names = append(names, p.name()) })
	return names
}

// resize changes the number of partitions of a HASH or KEY table.
func resize(t *change.SQLTable, by int) {
	at := strings.LastIndex(t.Partitioning, countWord) + len(countWord)
	count, err := strconv.Atoi(t.Partitioning[min(at, len(t.Partitioning)):])
	if err != nil || count+by < 1 {
		t.Partitioning = ""
		return
	}
	t.Partitioning = t.Partitioning[:at] + strconv.Itoa(count+by)
}

// replacePartitions puts added where the last of the named partitions was, or at the end.
func replacePartitions(t *change.SQLTable, names []string, added []sqltext.Partition) {
	old := sqltext.SplitPartitioning(t.Partitioning)
	if len(old.Partitions) == 0 {
		resize(t, len(added)-len(names))
		return
	}
	var rest []sqltext.Partition
	at := len(old.Partitions)
	for _, partition := range old.Partitions {
		same := func(name string) bool { return strings.EqualFold(name, partition.Name) }
		if slices.ContainsFunc(names, same) {
			at = len(rest)
			continue
		}
		rest = append(rest, partition)
		if slices.ContainsFunc(added, func(p sqltext.Partition) bool { return same(p.Name) }) {
			return // IF NOT EXISTS
		}
	}
	t.Partitioning = spellPartitions(old.Scheme, slices.Insert(rest, at, added...))
}

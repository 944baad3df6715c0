package render

import (
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// carrySharding fits a sharding clause to the target. It gives nothing if the target
// cannot split by it, or lacks one of its columns.
func (t *table) carrySharding(clause string) sqltext.Partitioning {
	p := sqltext.SplitPartitioning(clause)
	e, ok := t.carry(p.Scheme)
	if !ok || clause == "" || !t.dialect.Holds(clause) {
		return sqltext.Partitioning{}
	}
	return sqltext.Partitioning{Scheme: e.text, Partitions: p.Partitions}
}

// alterSharding returns the statement's body that splits a table anew, if one is needed.
// Partitions that the source dropped stay, as they are in no row's way.
func (t *table) alterSharding(old *table) string {
	was, now := old.sharding, t.sharding
	if now.Scheme == "" {
		return ""
	}
	if old.identity(was.Scheme) != t.identity(now.Scheme) {
		return now.String()
	}
	switch kept := min(len(was.Partitions), len(now.Partitions)); {
	case !slices.ContainsFunc(now.Partitions, func(p sqltext.Partition) bool { return !slices.Contains(was.Partitions, p) }):
		return ""
	case slices.Equal(was.Partitions, now.Partitions[:kept]):
		return "ADD PARTITION " + sqltext.PartitionList(now.Partitions[kept:])
	}
	return now.String()
}

// setGlobalsApart takes out the clauses that drop and add global indexes, each of which
// must be a statement of its own.
func (t *table) setGlobalsApart(old *table, clauses []string) (drops, rest, adds []string) {
	for _, clause := range clauses {
		switch {
		case slices.ContainsFunc(old.indexes, func(index change.Index) bool { return index.Global && clause == "DROP INDEX "+dialect.Name(index.Name) }):
			drops = append(drops, clause)
		case slices.ContainsFunc(t.indexes, func(index change.Index) bool { return index.Global && clause == "ADD "+t.indexDefinition(&index) }):
			adds = append(adds, clause)
		default:
			rest = append(rest, clause)
		}
	}
	return drops, rest, adds
}

// statements returns an ALTER TABLE for each body that is not empty.
func (t *table) statements(bodies []string) (statements []string) {
	for _, body := range bodies {
		if body != "" {
			statements = append(statements, "ALTER TABLE "+dialect.Table(t.schema.Table)+" "+strings.TrimSpace(body))
		}
	}
	return statements
}

package ddl

import (
	"cmp"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/dialect"
)

const innoDB = "InnoDB"

var engines = map[string]string{
	"innodb": innoDB, "innobase": innoDB, "myisam": "MyISAM", "memory": "MEMORY", "heap": "MEMORY", "aria": "Aria", "maria": "Aria",
	"merge": "MRG_MYISAM", "ndb": "ndbcluster", "ndbcluster": "ndbcluster",
}

// storesRows holds the engines whose tables keep their own rows.
var storesRows = sqltext.Words("innodb myisam memory aria archive csv rocksdb tokudb ndbcluster")

// idleOptions do not bear on a table's columns or rows.
var idleOptions = sqltext.Words("auto_increment avg_row_length checksum table_checksum compression connection delay_key_write encryption " +
	"engine_attribute secondary_engine secondary_engine_attribute insert_method key_block_size max_rows min_rows pack_keys password " +
	"stats_auto_recalc stats_persistent stats_sample_pages tablespace storage autoextend_size page_checksum transactional")

// tableOption reads one option of a table, if one comes next.
func (p *parser) tableOption(e *edit) bool {
	t := &e.table
	if p.is("default character", "default char", "default charset", "default collate") {
		p.next()
	}
	switch {
	case p.charsetOption(&e.charset):
	case p.accept("engine", "storage engine"):
		name := p.setting()
		engine := cmp.Or(engines[strings.ToLower(name)], strings.ToUpper(name))
		e.movesRows = e.movesRows || engine != t.Engine && (!storesRows[strings.ToLower(engine)] || !storesRows[strings.ToLower(t.Engine)])
		t.Engine = engine
	case p.accept("row_format"):
		if t.RowFormat = strings.ToUpper(p.setting()); t.RowFormat == "DEFAULT" {
			t.RowFormat = ""
		}
	case p.accept("comment"):
		t.Comment = p.comment()
	case p.accept("with system versioning"):
		t.Versioned = true
	case p.accept("union"):
		p.accept("=")
		p.group()
		e.movesRows = true
	case p.accept("data directory", "index directory"):
		p.setting()
	case idleOptions[p.peek(0).Keyword()]:
		p.next()
		p.setting()
	case p.is("dbpartition by", "tbpartition by", "broadcast", "single"):
		t.Sharding = p.sharding()
	case p.placementOption():
	default:
		return p.engineOption()
	}
	return true
}

// tableCollation resolves a table's options. DEFAULT stands for its database's.
func (p *parser) tableCollation(e *edit, spec charsetSpec) *dialect.Collation {
	if spec.name == "default" || e.old.SQL.Collation == "" {
		return p.collate(spec, e.databaseCollation)
	}
	return p.collate(spec, e.old.SQL.Collation)
}

// databaseOptions reads the rest of a CREATE or ALTER DATABASE.
func (p *parser) databaseOptions() (spec charsetSpec) {
	for !p.done() {
		p.accept("default")
		switch {
		case p.charsetOption(&spec), p.accept("upgrade data directory name", ","):
		case p.accept("encryption", "read only", "comment"):
			p.setting()
		case !p.engineOption():
			p.unexpected("an option of a database")
		}
	}
	return spec
}

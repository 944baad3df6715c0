package polardbx

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// A table with a sharding clause is a partitioned table of the backend, so each shard
// is a tablespace of its own. Its primary key also has the sharding column, which
// makes the declared key unique within a shard only. Any other table with a primary
// key is split by a hash of that, as in AUTO mode.
const shards = 3

// private is what only PolarDB-X knows of a table. It is kept as the table's comment,
// and so follows a RENAME and a LIKE.
type private struct {
	Clause  string
	Widened string            // the column that was added to the primary key
	Global  map[string]string // the clause of each global index
	ByGroup bool
}

var (
	clause        = regexp.MustCompile(`(?is)\s(DBPARTITION BY|PARTITION BY|BROADCAST$|SINGLE$).*`)
	firstColumn   = regexp.MustCompile("\\(`?(\\w+)")
	listed        = regexp.MustCompile(`(?i)^PARTITION BY (RANGE|LIST)`)
	primaryKey    = regexp.MustCompile(`(?i)PRIMARY KEY \(([^)]*)\)`)
	globalIndex   = regexp.MustCompile("(?i)GLOBAL (?:INDEX|KEY) `?(\\w+)`? ?(\\([^)]*\\))((?: COVERING ?\\([^)]*\\))?(?: (?:DB)?PARTITION BY \\w+ ?\\([^)]*\\)(?: PARTITIONS \\d+)?)?)")
	byGroup       = regexp.MustCompile(`(?i) BY GROUP\b`)
	mode          = regexp.MustCompile(`(?i) MODE ?= ?'(\w+)'`)
	foreignKey    = regexp.MustCompile(`(?i),\s*FOREIGN KEY \(\w+\) REFERENCES \w+ \(\w+\)( ON (DELETE|UPDATE) (CASCADE|SET NULL|RESTRICT))*`)
	generated     = regexp.MustCompile(`(?i) AS \([^)]*\) (VIRTUAL|STORED)`)
	createTable   = regexp.MustCompile(`(?i)^CREATE TABLE (?:IF NOT EXISTS )?(\S+) \(`)
	createSchema  = regexp.MustCompile("(?i)^CREATE DATABASE (?:IF NOT EXISTS )?`?(\\w+)")
	onlyPartition = regexp.MustCompile(`(?is)^ALTER TABLE \S+\s+(ADD|DROP|TRUNCATE|REORGANIZE) PARTITION`)
	onlyNative    = regexp.MustCompile(`(?is)^(CREATE|DROP) (SEQUENCE|TABLEGROUP)|^ALTER TABLE \S+ (SPLIT|MOVE) PARTITION`)
	noMySQLForm   = regexp.MustCompile(`(?i)^(CREATE|DROP) (VIEW|USER)`)
	qualifier     = regexp.MustCompile("`[^`]+`\\.")
	stored        = regexp.MustCompile(` COMMENT='pxc:([^']*)'`)
	backendParts  = regexp.MustCompile(`(?s)\n/\*!50[15]00 (PARTITION BY .*) \*/$`)
)

// logged goes through the backend's binlog, in a comment before the statement.
type logged struct{ Native, MySQL string }

func encode[T any](value T) string {
	text, _ := json.Marshal(value)
	return base64.StdEncoding.EncodeToString(text)
}

func decode[T any](text string) (value T) {
	data, _ := base64.StdEncoding.DecodeString(text)
	_ = json.Unmarshal(data, &value)
	return value
}

func (s *session) define(match []string) (*mysql.Result, error) {
	native := match[0]
	p := private{Global: map[string]string{}, ByGroup: byGroup.MatchString(native)}
	plain := globalIndex.ReplaceAllStringFunc(byGroup.ReplaceAllString(native, ""), func(index string) string {
		m := globalIndex.FindStringSubmatch(index)
		p.Global[m[1]] = m[3]
		return "INDEX `" + m[1] + "` " + m[2]
	})
	if !s.keepsForeignKeys { // they are parsed and ignored
		plain = foreignKey.ReplaceAllString(plain, "")
	}
	if m := createSchema.FindStringSubmatch(plain); m != nil {
		s.mu.Lock()
		s.autoMode[m[1]] = s.autoMode[m[1]] || strings.Contains(strings.ToLower(mode.FindString(plain)), "auto")
		s.mu.Unlock()
		plain = mode.ReplaceAllString(plain, "")
	}
	if databases := qualifier.FindAllString(plain, -1); strings.HasPrefix(plain, "RENAME") && len(slices.Compact(databases)) > 1 {
		return nil, mysql.NewError(3009, "Target database must be the same as source database")
	}
	run := plain
	switch m := createTable.FindStringSubmatch(plain); {
	case m != nil:
		p.Clause, plain = strings.TrimSpace(clause.FindString(plain)), clause.ReplaceAllString(plain, "")
		if err := s.checkMode(m[1], p.Clause); err != nil {
			return nil, err
		}
		run = p.backendTable(plain)
	case onlyNative.MatchString(plain):
		run, plain = "CREATE DATABASE IF NOT EXISTS polardbx", ""
	case onlyPartition.MatchString(plain) || noMySQLForm.MatchString(plain):
		plain = ""
	}
	return s.back.Execute("/*pxc:" + encode(logged{native, generated.ReplaceAllString(plain, "")}) + "*/ " + run)
}

func (s *session) checkMode(name, clause string) error {
	database, _ := s.resolve(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	clause = strings.ToUpper(clause)
	if auto := s.autoMode[database]; auto && strings.HasPrefix(clause, "DBPARTITION") || !auto && strings.HasPrefix(clause, "PARTITION") {
		return s.coded(4998, "ERR_NOT_SUPPORT", "this partitioning does not fit the mode of the database")
	}
	return nil
}

func (p private) backendTable(plain string) string {
	partitions := ""
	if m := firstColumn.FindStringSubmatch(p.Clause); m != nil {
		if partitions = fmt.Sprintf(" PARTITION BY KEY (`%s`) PARTITIONS %d", m[1], shards); listed.MatchString(p.Clause) {
			partitions = " " + p.Clause
		}
		if key := primaryKey.FindStringSubmatch(plain); key != nil && !regexp.MustCompile(`\b`+m[1]+`\b`).MatchString(key[1]) {
			p.Widened, plain = m[1], strings.Replace(plain, key[0], "PRIMARY KEY ("+key[1]+", `"+m[1]+"`)", 1)
		}
	}
	if p.Clause == "" && len(p.Global) == 0 && !p.ByGroup {
		return plain
	}
	return plain + " COMMENT='pxc:" + encode(p) + "'" + partitions
}

func (s *session) resolve(name string) (database, table string) {
	database, table, qualified := strings.Cut(strings.ReplaceAll(name, "`", ""), ".")
	if !qualified {
		return s.database, database
	}
	return database, table
}

// shown returns the backend's definition of a table, and its private part.
func (s *session) shown(name string) (text string, p private, err error) {
	result, err := s.back.Execute("SHOW CREATE TABLE " + name)
	if err != nil {
		return "", p, err
	}
	text, err = result.GetString(0, 1)
	if m := stored.FindStringSubmatch(text); m != nil {
		p = decode[private](m[1])
	}
	return stored.ReplaceAllString(text, ""), p, err
}

func (s *session) showCreate(match []string) (*mysql.Result, error) {
	text, p, err := s.shown(match[1])
	if err != nil {
		return nil, err
	}
	if m := backendParts.FindStringSubmatch(text); m != nil {
		if text = strings.TrimSuffix(text, m[0]); listed.MatchString(p.Clause) {
			p.Clause = m[1]
		}
	}
	if p.Widened != "" {
		text = primaryKey.ReplaceAllStringFunc(text, func(key string) string { return strings.Replace(key, ",`"+p.Widened+"`", "", 1) })
	}
	if p.ByGroup {
		text = strings.Replace(text, " AUTO_INCREMENT,", " AUTO_INCREMENT BY GROUP,", 1)
	}
	for name, rest := range p.Global {
		text = regexp.MustCompile("KEY (`"+name+"` \\([^)]*\\))").ReplaceAllString(text, "GLOBAL INDEX ${1}"+rest)
	}
	_, name := s.resolve(match[1])
	return table("Table Create_Table", []any{name, strings.TrimSpace(text + "\n" + p.Clause)})
}

// shard is a physical table, with the query that stands for it.
type shard struct{ group, name, partition, rows string }

func (s *session) shardsOf(name string) ([]shard, error) {
	text, p, err := s.shown(name)
	if err != nil {
		return nil, err
	}
	database, logical := s.resolve(name)
	partitions, err := s.back.Execute(fmt.Sprintf("SELECT PARTITION_NAME FROM information_schema.PARTITIONS WHERE TABLE_SCHEMA = '%s' AND TABLE_NAME = '%s' "+
		"AND PARTITION_NAME IS NOT NULL ORDER BY PARTITION_ORDINAL_POSITION", database, logical))
	if err != nil {
		return nil, err
	}
	var list []shard
	add := func(partition, rows string) {
		group := fmt.Sprintf("%s_P%05d_GROUP", strings.ToUpper(database), len(list)%shards)
		list = append(list, shard{group, logical + "_x7Qa_" + partition, partition, rows})
	}
	for i := range partitions.RowNumber() {
		partition, _ := partitions.GetString(i, 0)
		add(partition, name+" PARTITION ("+partition+")")
	}
	switch key := primaryKey.FindString(text); {
	case len(list) > 0:
	case strings.EqualFold(p.Clause, "BROADCAST"):
		for range shards {
			add("all", name)
		}
	case key != "" && p.Clause == "":
		for i := range shards {
			add(fmt.Sprint("p", i), fmt.Sprintf("(SELECT %s FROM %s WHERE CRC32(`%s`) %% %d = %d) `%s`",
				columnsOf(text), name, firstColumn.FindStringSubmatch(key)[1], shards, i, logical))
		}
	default:
		add("p0", name)
	}
	return list, nil
}

var columnLine = regexp.MustCompile("(?m)^  (`[^`]+`) ")

// columnsOf lists the columns of a definition, the invisible ones too.
func columnsOf(definition string) string {
	var names []string
	for _, m := range columnLine.FindAllStringSubmatch(definition, -1) {
		names = append(names, m[1])
	}
	return strings.Join(names, ", ")
}

func (s *session) showTopology(match []string) (*mysql.Result, error) {
	list, err := s.shardsOf(match[1])
	columns := "ID GROUP_NAME TABLE_NAME PARTITION_NAME SUBPARTITION_NAME PHY_DB_NAME DN_ID"
	if s.options.System == DRDS {
		columns = "ID GROUP_NAME TABLE_NAME"
	}
	var rows [][]any
	for i, one := range list {
		rows = append(rows, []any{i, one.group, one.name, one.partition, "", strings.ToLower(one.group), "dn-0"}[:len(strings.Fields(columns))])
	}
	if err != nil {
		return nil, err
	}
	return table(columns, rows...)
}

func (s *session) showRule(match []string) (*mysql.Result, error) {
	_, p, err := s.shown(match[1])
	if err != nil {
		return nil, err
	}
	broadcast := 0
	if strings.EqualFold(p.Clause, "BROADCAST") {
		broadcast = 1
	}
	return table("ID TABLE_NAME BROADCAST DB_PARTITION_KEY", []any{0, match[1], broadcast, ""})
}

// readShard answers a hinted query. Hints know only the session's database.
func (s *session) readShard(match []string) (*mysql.Result, error) {
	physical, group, before, name, after := match[1], match[2], match[3], match[4], match[5]
	if s.database == "" {
		return nil, mysql.NewDefaultError(mysql.ER_NO_DB_ERROR)
	}
	list, err := s.shardsOf(name)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(list, func(one shard) bool { return one.name == physical && one.group == group })
	if at < 0 {
		return nil, s.coded(4614, "ERR_EXECUTE_ON_MYSQL", "Table '"+physical+"' doesn't exist")
	}
	return s.back.Execute(before + list[at].rows + after)
}

package replication

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/test/testenv"
)

// A lakeRig is a rig whose target is Iceberg, judged by PyIceberg.
type lakeRig struct {
	*rig
	warehouse string
	env       []string       // for PyIceberg
	minio     *testenv.MinIO // if set, ClickHouse judges too
	// find, if set, says where a catalog has a table.
	find func(table string) string
}

func newLakeRig(t *testing.T, p pair) *lakeRig {
	testenv.PyIceberg.Need(t)
	source := p.sharedSource(t)
	r := &lakeRig{rig: newRig(t, source, source), warehouse: t.TempDir()}
	r.to = settings{"type": "iceberg", "warehouse": r.warehouse, "commit_every": "20ms"}
	return r
}

func (r *lakeRig) use(s *testenv.MinIO) {
	r.warehouse, r.env = "s3://"+s.Bucket, s.Env()
	r.to["warehouse"] = r.warehouse
	r.to["s3"] = fmt.Sprintf("{endpoint: %q, region: %s, access_key_id: %s, secret_access_key: %s}", s.Endpoint, s.Region, s.AccessKey, s.SecretKey)
}

var escapedInPath = regexp.MustCompile(`[^\pL\pN_$-]`)

func (r *lakeRig) location(table string) string {
	if r.find != nil {
		return r.find(table)
	}
	return r.warehouse + "/" + r.db + "/" + escapedInPath.ReplaceAllStringFunc(table, func(c string) string { return fmt.Sprintf("@%04x", []rune(c)[0]) })
}

// inLake is the SQL for a column as the manual says that a lake holds it, spelled as
// testenv.LakeTable spells it.
func (c column) inLake(length string) string {
	name := quote(c.name)
	switch c.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit":
		return name + " + 0"
	case "float", "double":
		return name + " + 0e0"
	case "decimal":
		if length == "long" {
			return "HEX(CONCAT(" + name + " + 0))"
		}
		return name + " + 0"
	case "date":
		return "NULLIF(CONCAT(" + name + "), '0000-00-00')"
	case "datetime", "timestamp":
		return "NULLIF(DATE_FORMAT(" + name + ", '%Y-%m-%d %H:%i:%s.%f'), '0000-00-00 00:00:00.000000')"
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "geometry", "point":
		return "HEX(" + name + ")"
	}
	return "HEX(CONVERT(" + name + " USING utf8mb4))"
}

// equal requires each reader to find exactly the source's columns and rows.
func (r *lakeRig) equal() {
	r.t.Helper()
	columns, expressions := map[string][]column{}, map[string][]string{}
	for _, row := range r.source.Query(r.t, "SELECT table_name, column_name, data_type, IF(numeric_precision > 38, 'long', '') "+ofColumns+" ORDER BY ordinal_position", r.db, r.db) {
		c := column{row[1], row[2]}
		columns[row[0]], expressions[row[0]] = append(columns[row[0]], c), append(expressions[row[0]], c.inLake(row[3]))
	}
	tables := slices.Sorted(maps.Keys(columns))
	var names, functions []string
	for _, table := range tables {
		names = append(names, r.location(table))
		if s := r.minio; s != nil {
			functions = append(functions, fmt.Sprintf("icebergS3('%s/%s', '%s', '%s')", s.Endpoint, strings.TrimPrefix(r.location(table), "s3://"), s.AccessKey, s.SecretKey))
		}
	}
	readers := map[string][]testenv.LakeTable{"PyIceberg": testenv.PyIcebergTables(r.t, r.env, names...)}
	if r.minio != nil {
		readers["ClickHouse"] = testenv.ClickHouseTables(r.t, functions...)
	}
	for i, table := range tables {
		lines := func(header []string, rows [][]string) []string {
			all := []string{strings.Join(header, " ")}
			for _, row := range rows {
				row = slices.Clone(row)
				for j := range min(len(row), len(columns[table])) {
					if c := columns[table][j]; c.dataType != "json" {
						row[j] = c.canonical(row[j])
					}
				}
				all = append(all, strings.Join(row, " "))
			}
			return all
		}
		var header []string
		for _, c := range columns[table] {
			header = append(header, c.name)
		}
		want := lines(header, r.source.Query(r.t, "SELECT "+strings.Join(expressions[table], ", ")+" FROM "+quote(r.db)+"."+quote(table)))
		for reader, found := range readers {
			if diff := difference(want, lines(found[i].Columns, found[i].Rows)); diff != "" {
				r.t.Errorf("%s reads other rows of %s %v:\n%.3000s", reader, table, columns[table], diff)
			}
		}
	}
	if r.t.Failed() {
		r.t.FailNow()
	}
}

func (r *lakeRig) replicate(statements ...string) {
	r.t.Helper()
	r.exec(statements...)
	r.catchUp()
	r.equal()
}

// want requires PyIceberg to find these rows, such as "1|2", in the given columns.
func (r *lakeRig) want(table, columns string, rows ...string) {
	r.t.Helper()
	found := testenv.PyIcebergTables(r.t, r.env, r.location(table))[0]
	var got []string
	for _, row := range found.Rows {
		var values []string
		for _, name := range strings.Fields(columns) {
			values = append(values, row[slices.Index(found.Columns, name)])
		}
		got = append(got, strings.Join(values, "|"))
	}
	if diff := difference(rows, got); diff != "" {
		r.t.Fatalf("%s has other rows than wanted:\n%s", table, diff)
	}
}

// notInALake matches the values that are dirty records there: days that do not
// exist, and two spellings of one character, which become one key.
var notInALake = regexp.MustCompile(`^'2021-(07-00|00-15)|^'2023-02-31|^X'8790'`)

func lakeTypes(p pair) []columnType {
	types := typesFor(p)
	for i := range types {
		types[i].values = slices.DeleteFunc(slices.Clone(types[i].values), notInALake.MatchString)
	}
	return types
}

func TestLakeRandomWorkloads(t *testing.T) {
	t.Parallel()
	first := setting(t, "MILLRACE_TEST_SEED", 1)
	for seed := first; seed < first+setting(t, "MILLRACE_TEST_SEEDS", 4); seed++ {
		p := eachSource[(seed-1)%len(eachSource)]
		kind := []string{"format 3", "MinIO", "REST", "SeaweedFS"}[seed%4]
		t.Run(fmt.Sprintf("seed %d %s %s", seed, p.source, kind), func(t *testing.T) {
			r := newLakeRig(t, p)
			switch kind {
			case "format 3":
				r.to["format_version"], r.to["partition_by"] = "3", "n"
			case "MinIO":
				r.minio = testenv.StartMinIO(t)
				r.use(r.minio)
			case "REST": // which places the tables, and vends the keys to them
				catalog := testenv.StartCatalog(t, testenv.StartMinIO(t))
				r.to["catalog"] = fmt.Sprintf("{type: rest, uri: %q, client_id: %s, client_secret: %s}", catalog.URI, testenv.User, testenv.Password)
				r.env, r.find = catalog.Env(), func(table string) string { return r.db + "." + table }
				delete(r.to, "warehouse")
			case "SeaweedFS":
				uri, store := testenv.StartSeaweedFS(t)
				r.use(store)
				r.to["catalog"] = fmt.Sprintf("{type: rest, uri: %q}", uri)
				r.env, r.find = append(r.env, "ICEBERG_REST_URI="+uri), func(table string) string { return r.db + "." + table }
				delete(r.to, "warehouse")
			}
			r.runSeed(p, seed)
		})
	}
}

func (r *lakeRig) runSeed(p pair, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var history []string
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("repeat with MILLRACE_TEST_SEED=%d MILLRACE_TEST_SEEDS=1; the source ran:\n%s", seed, strings.Join(history, "\n"))
		}
	})
	w := &workload{Rand: random, types: lakeTypes(p), run: func(statement string) bool {
		_, err := r.session.ExecContext(r.t.Context(), statement)
		if err == nil {
			history = append(history, fmt.Sprintf("%.1000s;", statement))
		}
		return err == nil
	}}
	w.run(laxMode)
	w.begin()
	for round := range 12 {
		daemon := r.start("run")
		for range 10 {
			w.step()
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		}
		r.crash(daemon)
		if round%4 == 1 { // so that changes also come by binlog, however slow the machine
			r.catchUp()
		}
	}
	r.replicate()
	r.succeeds("verify")
}

// Each type arrives as a value, as what identifies a keyless row, as a key, and as
// the default of a new column.
func TestLakeHoldsEveryType(t *testing.T) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		r := newLakeRig(t, p)
		r.exec(laxMode, "CREATE TABLE defaults (id INT PRIMARY KEY) ROW_FORMAT = DYNAMIC; INSERT INTO defaults VALUES (1), (2)")
		var load, update, remove, add []string
		for i, c := range lakeTypes(p) {
			if p == mariaDB && c.traits&onlyMariaDB == 0 {
				continue
			}
			table, key := fmt.Sprint("t", i), ""
			if c.traits&keyable != 0 && i%2 == 0 {
				key = " NOT NULL PRIMARY KEY"
			} else {
				key = " NULL"
			}
			r.exec(fmt.Sprintf("CREATE TABLE %s (v %s%s, n INT)", table, c.sql, key))
			load = append(load, fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%s, 0)", table, strings.Join(c.values, ", 0), (")))
			update, remove = append(update, "UPDATE "+table+" SET n = n + 1"), append(remove, "DELETE FROM "+table+" LIMIT 1")
			if c.traits&keyable != 0 && !strings.HasPrefix(c.sql, "TIMESTAMP") && c.traits&onlyMariaDB == 0 {
				add = append(add, fmt.Sprintf("ADD a%d %s NOT NULL, ADD b%[1]d %[2]s DEFAULT %s", i, c.sql, c.values[min(2, len(c.values)-1)]))
			}
		}
		r.exec(load...)
		r.catchUp()
		if len(add) > 0 {
			r.exec("ALTER TABLE defaults " + strings.Join(add, ", "))
		}
		r.replicate(slices.Concat(update, remove, load)...)
		r.succeeds("verify")
	})
}

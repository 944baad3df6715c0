package binlog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source"
	"millrace/source/scan"
)

// Check implements source.Source.
func (s *Source) Check(ctx context.Context) (report source.Report) {
	from, err := s.connect(ctx, func(*server) error { return nil })
	if err != nil {
		return source.Report{Problems: []error{err}}
	}
	defer from.Close()
	_ = from.findTarget(ctx) // the sink's own check reports what is wrong with it
	report.Problems = from.checkSettings()
	if s.config.Mode != CopyOnly && from.variables["log_bin"] == "ON" {
		report.Problems = append(report.Problems, from.checkBinlog(ctx), from.checkReplica(ctx))
	}
	report.Problems = append(report.Problems, from.checkTables(ctx, &report))
	report.Problems = slices.DeleteFunc(report.Problems, func(err error) bool { return err == nil })
	return report
}

func (s *server) binlogOff() error {
	return fault.Fix(fmt.Errorf("the binlog of %s is off", s.Name), "start the server with log_bin set, and binlog_format = ROW")
}

// longestHiding bounds the wait before each read of a copy without GTIDs.
const longestHiding = time.Minute

func (s *server) checkSettings() (problems []error) {
	if s.config.Mode == CopyOnly {
		return nil
	}
	if s.variables["log_bin"] != "ON" {
		return []error{s.binlogOff()}
	}
	for _, setting := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}} {
		if name, want := setting[0], setting[1]; !strings.HasPrefix(s.variables[name], want) {
			problems = append(problems, fault.Fix(fmt.Errorf("%s has %s = %s", s.Name, name, s.variables[name]),
				"SET GLOBAL %s = %s, set it in the server's configuration too, and reconnect the applications", name, want))
		}
	}
	if timeout := s.semiSyncTimeout(); timeout > longestHiding && !s.hasGTIDs() {
		problems = append(problems, fault.Fix(fmt.Errorf("%s may hide a logged transaction for %s, and without GTIDs a copy cannot tell when", s.Name, timeout),
			"set gtid_mode = ON, or lower the semi-synchronous timeout to %s", longestHiding))
	}
	return problems
}

// checkBinlog tests both replication rights, and the server's filters.
func (s *server) checkBinlog(ctx context.Context) error {
	rows, err := s.Rows(ctx, s.dialect.HeadQuery)
	if err != nil || len(rows) == 0 {
		return s.explainRights(err, "REPLICATION CLIENT, REPLICATION SLAVE ON *.*")
	}
	file := rows[0][0]
	if s.config.StreamGroup != "" {
		ends, err := s.streamEnds(ctx)
		if err != nil {
			return err
		}
		file = ends[0].File
	}
	if _, err := s.created(ctx, file); err != nil {
		return err
	}
	databases, _, err := s.list(ctx)
	only, ignored := rows[0][2], strings.Split(rows[0][3], ",")
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		if only != "" && !slices.Contains(strings.Split(only, ","), name) || slices.Contains(ignored, name) {
			return fault.Fix(fmt.Errorf("%s leaves the database %s out of its binlog", s.Name, name), "change binlog_do_db and binlog_ignore_db, or source.tables")
		}
	}
	if mysqlconn.Code(err) != 0 {
		return nil // checkTables reports it
	}
	return err
}

// checkReplica refuses a replica that does not log what it replicates.
func (s *server) checkReplica(ctx context.Context) error {
	if s.variables["log_slave_updates"] != "OFF" {
		return nil
	}
	// The account may not be allowed to ask. The position of a replica tells as well.
	channels, err := s.Rows(ctx, s.dialect.ReplicaQuery())
	if mysqlconn.Code(err) != 0 {
		channels, err = s.Rows(ctx, "SHOW GLOBAL STATUS WHERE Variable_name = 'Slave_running' AND Value = 'ON'")
	}
	if len(channels) == 0 {
		return err
	}
	return fault.Fix(fmt.Errorf("%s is a replica, and does not log the changes that it replicates", s.Name), "start it with log_slave_updates = ON, or read from its primary")
}

func (s *server) checkTables(ctx context.Context, report *source.Report) error {
	_, names, err := s.list(ctx)
	if err != nil {
		return err
	}
	for _, pattern := range s.config.Tables {
		if !pattern.Excludes() && !slices.ContainsFunc(names, pattern.Matches) {
			report.Doubts = append(report.Doubts, fault.Fix(fmt.Errorf("%q matches no table that %q can see on %s", pattern, s.config.User, s.Name),
				"correct the pattern, whose case counts, or GRANT SELECT on the tables"))
		}
	}
	selected := map[change.TableName]bool{}
	for _, name := range names {
		selected[name] = true
	}
	var keyless []string
	for _, name := range names {
		if err := s.checkLoop(name); err != nil {
			return err
		}
		schema, err := s.readTable(ctx, name)
		if err == nil && schema != nil {
			err = s.checkTable(ctx, schema, selected)
			report.Tables = append(report.Tables, schema)
		}
		if fault.IsTransient(err) {
			return err
		}
		if report.Problems = append(report.Problems, err); schema != nil && len(schema.Key) == 0 {
			keyless = append(keyless, name.String())
		}
	}
	if len(keyless) > 0 && s.config.Mode != StreamOnly && s.config.Mode != CopyOnly {
		const most = 10
		if len(keyless) > most {
			keyless = append(keyless[:most], fmt.Sprintf("%d more", len(keyless)-most))
		}
		if s.dialect.Stamped() {
			report.Doubts = append(report.Doubts, noExactCut(strings.Join(keyless, ", ")))
			return nil
		}
		report.Notes = append(report.Notes, "tables without a key are copied in one read each, during which the stream waits; one that is being written, "+
			"or is not InnoDB, takes a brief lock and the LOCK TABLES right: "+strings.Join(keyless, ", "))
	}
	return nil
}

func (s *server) checkTable(ctx context.Context, table *change.Schema, selected map[change.TableName]bool) error {
	if _, err := s.Rows(ctx, "SELECT * FROM "+dialect.Table(table.Table)+" LIMIT 0"); slices.Contains(denials, mysqlconn.Code(err)) {
		return s.explainRights(err, "SELECT ON "+dialect.Table(table.Table))
	}
	if len(table.Key) > 0 || table.SQL.Sharding != "" {
		// A table may be gone by now, which is for the stream to tell.
		if _, err := scan.Hints(ctx, s.Conn, table.Table); err != nil && mysqlconn.Code(err) == 0 {
			return err
		}
	}
	if err := s.checkCascades(table); err != nil || s.config.Mode == CopyOnly {
		return err
	}
	for _, name := range actingParents(table) {
		if selected[name] {
			continue
		}
		parent, err := s.readTable(ctx, name)
		if err == nil && parent != nil {
			err = checkChain(parent, table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

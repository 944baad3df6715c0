package scan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/internal/mysqlrow"
)

// mostLanes is how many shards of one table are read at once.
const mostLanes = 4

// Hints returns, for each physical table behind a table, the hint that reads it. A table
// that is read under its own name has one empty hint: so a broadcast table, of which
// every node has a full copy, is read once.
func Hints(ctx context.Context, conn *mysqlconn.Conn, table change.TableName) ([]string, error) {
	traits, whole := dialect.TraitsOf(conn.System), []string{""}
	if !traits.Shards() {
		return whole, nil
	}
	topology, err := conn.Rows(ctx, "SHOW TOPOLOGY FROM "+dialect.Table(table))
	if err != nil {
		return nil, err
	}
	if len(topology) == 0 {
		return nil, fault.Fix(fmt.Errorf("%s shows no shards of %s, as it does to an account without the right to read them", conn.Name, table),
			"on the source: GRANT SELECT ON %s.* TO %s", dialect.Name(table.Database), dialect.Text(conn.User()))
	}
	rule, err := conn.Rows(ctx, "SHOW RULE FROM "+dialect.Table(table))
	if err != nil {
		return nil, err
	}
	if len(topology) == 1 || len(rule) > 0 && (rule[0][2] == "1" || rule[0][2] == "true") {
		return whole, nil
	}
	var hints []string
	for _, shard := range topology {
		if strings.ContainsAny(table.Name+shard[1]+shard[2], `"'\*, `) { // a hint has no escapes
			return whole, nil
		}
		hints = append(hints, fmt.Sprintf(traits.ShardHint, table.Name, shard[1], shard[2]))
	}
	slices.Sort(hints)
	return hints, nil
}

// onShard returns the session that reads one shard, and its name for the table. Hints
// know only the session's own database.
func onShard(ctx context.Context, conn *mysqlconn.Conn, table change.TableName, hint string) (*mysqlconn.Conn, string, error) {
	if hint == "" {
		return conn, dialect.Table(table), nil
	}
	return conn.WithHint(hint), dialect.Name(table.Name), conn.Exec(ctx, "USE "+dialect.Name(table.Database))
}

// Whole reads a table in one query for each shard.
func Whole(ctx context.Context, conn *mysqlconn.Conn, schema *change.Schema, emit func(*change.Batch) error) error {
	hints := []string{""}
	var err error
	if schema.SQL.Sharding != "" { // a view has no topology
		hints, err = Hints(ctx, conn, schema.Table)
	}
	for _, hint := range hints {
		shard, name, err := onShard(ctx, conn, schema.Table, hint)
		if err == nil {
			err = mysqlrow.ReadBatches(ctx, shard, schema, name, emit)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// lane reads every mostLanes-th shard, one after another. The cursor of a sharded table
// holds one entry for each lane.
type lane struct {
	Topology string `json:"topology"`
	Shard    int    `json:"shard"`
	After    Cursor `json:"after,omitempty"`

	rows int
	conn *mysqlconn.Conn
}

// nextOfShards reads a range of one shard in each lane, all at once, as one chunk.
func (s *Scanner) nextOfShards(ctx context.Context, conn *mysqlconn.Conn) (chunk *change.Batch, last bool, err error) {
	chunk = change.NewBatch()
	if s.lanes == nil {
		if _, err := s.survey(ctx, conn); err != nil {
			return chunk, false, err
		}
	}
	parts, failures := make([]*change.Batch, len(s.lanes)), make([]error, len(s.lanes))
	var reading sync.WaitGroup
	for i, l := range s.lanes {
		if i == 0 {
			l.conn = conn
		}
		if l.Shard < len(s.hints) {
			reading.Go(func() { parts[i], failures[i] = s.advance(ctx, l) })
		}
	}
	reading.Wait()
	s.Cursor, last = nil, true
	for i, l := range s.lanes {
		if parts[i] != nil { // its memory now lives as long as the chunk
			chunk.Changes = append(chunk.Changes, parts[i].Changes...)
			chunk.Hold(parts[i].Size())
		}
		s.Cursor, last = append(s.Cursor, checkpoint.Encode(l)), last && l.Shard >= len(s.hints)
	}
	if err = errors.Join(failures...); err == nil && !last {
		return chunk, false, nil
	}
	// A split or a move takes rows to other shards, and logs none of them.
	moved, surveyErr := s.survey(ctx, conn)
	if moved && !fault.IsTransient(err) {
		s.Cursor = nil
		return change.NewBatch(), false, nil
	}
	return chunk, last, cmp.Or(err, surveyErr)
}

// survey reads the topology, and starts from nothing if the cursor is of another.
func (s *Scanner) survey(ctx context.Context, conn *mysqlconn.Conn) (moved bool, err error) {
	if s.hints, err = Hints(ctx, conn, s.Schema.Table); err != nil {
		return false, err
	}
	s.Close()
	topology := fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(s.hints, ""))))
	for i := range min(mostLanes, len(s.hints)) {
		l := lane{Topology: topology, Shard: i}
		if i < len(s.Cursor) {
			stored, err := checkpoint.Decode[lane]("the cursor of "+s.Schema.Table.String(), s.Cursor[i])
			if err != nil {
				return false, err
			}
			if moved = stored.Topology != topology; !moved {
				l = stored
			}
		}
		l.rows = s.Rows
		s.lanes = append(s.lanes, &l)
	}
	return moved, nil
}

func (s *Scanner) advance(ctx context.Context, l *lane) (part *change.Batch, err error) {
	if l.conn == nil {
		if l.conn, err = s.Dial(ctx); err != nil {
			return nil, err
		}
	}
	shard := Scanner{Schema: s.Schema, Cursor: l.After, Rows: l.rows}
	conn, name, err := onShard(ctx, l.conn, s.Schema.Table, s.hints[l.Shard])
	if err != nil {
		return nil, err
	}
	part, last, err := shard.nextRange(ctx, conn, name)
	if l.After = shard.Cursor; last {
		l.Shard, l.After = l.Shard+mostLanes, nil
	} else {
		l.rows = shard.Rows
	}
	return part, err
}

// Close ends the sessions that the scanner has opened.
func (s *Scanner) Close() {
	for i, l := range s.lanes {
		if i > 0 && l.conn != nil {
			l.conn.Close()
		}
	}
	s.lanes = nil
}

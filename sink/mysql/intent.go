package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// A DDL statement commits by itself, apart from the checkpoint. So the session first
// commits what it is about to run, with a fingerprint of a table that the statement
// changes. After a crash, a different fingerprint means that the statement ran.
const (
	intentKey   = "sink/intent"
	progressKey = "sink/progress"
)

// intent is a DDL that has begun, with the update to commit at its end.
type intent struct {
	At     string               `json:"at"`
	Tables []change.TableChange `json:"tables"`
	Update checkpoint.Entries   `json:"update"`
}

// progress is how far an intent has come.
type progress struct {
	// Planned counts the table changes that have been turned into steps.
	Planned int `json:"planned"`
	// Steps are still to run. Fingerprint is that of the first one's table.
	Steps       []step `json:"steps"`
	Fingerprint string `json:"fingerprint"`
	// Started says that some step has run.
	Started bool `json:"started"`
	// Rebuilds are the sink's own entries, for the last commit.
	Rebuilds checkpoint.Entries `json:"rebuilds"`
}

// step is one statement.
type step struct {
	SQL string `json:"sql"`
	// Watch is a table that the statement changes. It is left out if the statement
	// can be run twice.
	Watch change.TableName `json:"watch,omitzero"`
	// Strict makes the statement fail rather than cut values.
	Strict bool `json:"strict,omitempty"`
}

// Alter implements sink.Session.
func (s *session) Alter(ctx context.Context, statement *change.DDL, update checkpoint.Entries) error {
	in := &intent{At: statement.At, Update: update}
	for _, c := range statement.Tables {
		if c.Action != change.Declare {
			in.Tables = append(in.Tables, c)
		}
	}
	locks := s.seen != nil && len(in.Tables) > 0
	if locks {
		// If another member has made the change, the next attempt finds it made.
		if err := s.awaitLock(ctx, s.version.Epoch); err != nil {
			return err
		}
		if err := s.checkSeen(ctx, update); err != nil {
			return err
		}
	}
	if err := s.carryOut(ctx, in, &progress{Rebuilds: checkpoint.Entries{}}, false); err != nil || !locks {
		return err
	}
	return s.unlock(ctx)
}

func (s *session) recoverDDL(ctx context.Context, stored checkpoint.Entries) error {
	in, err := checkpoint.Decode[intent](intentKey, stored[intentKey])
	if err != nil {
		return err
	}
	p, err := checkpoint.Decode[progress](progressKey, stored[progressKey])
	if err != nil {
		return err
	}
	entries := maps.Clone(stored)
	entries.Apply(p.Rebuilds)
	if s.rebuilds, err = loadRebuilds(entries); err != nil {
		return err
	}
	now, err := s.fingerprint(ctx, p.Steps[0].Watch)
	if err != nil {
		return err
	}
	if now != p.Fingerprint {
		p.Steps, p.Started = p.Steps[1:], true
	}
	return s.carryOut(ctx, &in, &p, true)
}

// carryOut runs the rest of an intent. stored says whether that is in the state.
func (s *session) carryOut(ctx context.Context, in *intent, p *progress, stored bool) error {
	for len(p.Steps) > 0 || p.Planned < len(in.Tables) {
		if len(p.Steps) == 0 {
			if err := s.plan(ctx, in.Tables, p); err != nil {
				return err
			}
			continue
		}
		var err error
		if p.Fingerprint, err = s.fingerprint(ctx, p.Steps[0].Watch); err != nil {
			return err
		}
		update := checkpoint.Entries{progressKey: checkpoint.Encode(p)}
		if !stored {
			update[intentKey], stored = checkpoint.Encode(in), true
		}
		// This commit checks the epoch, on the connection that holds the named lock.
		if err := s.Commit(ctx, update); err != nil {
			return err
		}
		if err := s.run(ctx, in, p); err != nil {
			return err
		}
		p.Steps, p.Started = p.Steps[1:], true
	}
	update := p.Rebuilds
	maps.Copy(update, in.Update)
	if stored {
		update[intentKey], update[progressKey] = "", ""
	}
	return s.Commit(ctx, update)
}

func (s *session) run(ctx context.Context, in *intent, p *progress) error {
	next := p.Steps[0]
	s.log.Debug("target ddl", "statement", next.SQL)
	sql := next.SQL
	if next.Strict {
		sql = "SET sql_mode = 'STRICT_ALL_TABLES," + sqlMode + "';" + sql
	}
	err := s.Exec(ctx, sql)
	refused, ok := errors.AsType[*mysql.MyError](err)
	if err != nil && (!ok || fault.IsTransient(err)) {
		return err
	}
	if next.Strict {
		if err := s.Exec(ctx, "SET sql_mode = '"+sqlMode+"'"); err != nil {
			return err
		}
	}
	if refused == nil {
		return nil
	}
	at := cmp.Or(in.At, "target "+s.store.digest(next.SQL))
	state, err := s.store.load(ctx, s.server, "")
	if err != nil {
		return err
	}
	if state.Entries.Skips(at) {
		s.log.Warn("passed a statement that the target refused", "statement", next.SQL)
		return nil
	}
	if !p.Started { // nothing has changed, so an edited file may plan otherwise
		if err := s.Commit(ctx, checkpoint.Entries{intentKey: "", progressKey: ""}); err != nil {
			return err
		}
	}
	message := refused.Message
	if strings.HasPrefix(refused.State, "2") || strings.HasPrefix(refused.State, "01") || strings.Contains(message, " value") {
		message = mysqlconn.Redact(message)
	}
	failure := fmt.Errorf("%s refused %s: %w", s.Name, next.SQL, &mysql.MyError{Code: refused.Code, State: refused.State, Message: message})
	if explained := s.explainRights(failure, cmp.Or(next.Watch.Database, s.store.database)); !errors.Is(failure, explained) {
		return explained
	}
	return checkpoint.Skippable(fault.Fix(failure, "remove the cause and run again, or make the change on the target yourself and run `millrace skip-ddl`"), at)
}

var autoIncrement = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

func (s *session) fingerprint(ctx context.Context, table change.TableName) (string, error) {
	if table.Name == "" {
		return "", nil
	}
	rows, err := s.Rows(ctx, "SHOW CREATE TABLE "+dialect.Table(table))
	if isMissing(err) {
		return "absent", nil
	}
	if err != nil {
		return "", s.explainRights(err, table.Database)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(autoIncrement.ReplaceAllString(rows[0][1], "")))), nil
}

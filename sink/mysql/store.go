package mysql

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/sink"
)

// store keeps one pipeline's checkpoint in two tables: a row with its version, and
// a row for each entry.
type store struct {
	database, pipeline string
	// beside says that no table can be renamed into another database.
	beside bool
}

func (s store) ownerTable() change.TableName { return s.table("owner") }
func (s store) entryTable() change.TableName { return s.table("state") }

func (s store) table(role string) change.TableName {
	return change.TableName{Database: s.database, Name: change.OwnTablePrefix + role}
}

// scratch names a table that serves the pipeline's work on another.
func (s store) scratch(role string, table change.TableName) change.TableName {
	name := s.table(role + "_" + s.digest(table.Key()))
	if s.beside {
		name.Database = table.Database
	}
	return name
}

func (s store) digest(subject string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(s.database+"\x00"+s.pipeline+"\x00"+subject)))
}

func (s store) lock() string { return dialect.Text("millrace." + s.digest("")) }

func (s store) where() string { return " WHERE pipeline = " + dialect.Text(s.pipeline) }

func isMissing(err error) bool {
	code := mysqlconn.Code(err)
	return code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR
}

// version reads the stored version, which is zero before the first run.
func (s store) version(ctx context.Context, to *server, locking string) (v checkpoint.Version, err error) {
	rows, err := to.Rows(ctx, "SELECT format, epoch, counter FROM "+dialect.Table(s.ownerTable())+s.where()+locking)
	if isMissing(err) {
		return v, nil
	}
	if err != nil || len(rows) == 0 {
		return v, err
	}
	format, _ := strconv.Atoi(rows[0][0])
	v.Epoch, _ = strconv.ParseInt(rows[0][1], 10, 64)
	v.Counter, _ = strconv.ParseInt(rows[0][2], 10, 64)
	return v, checkpoint.CheckFormat(format)
}

func (s store) load(ctx context.Context, to *server, locking string) (state checkpoint.State, err error) {
	state.Entries = checkpoint.Entries{}
	if state.Version, err = s.version(ctx, to, locking); err != nil || state.Epoch == 0 {
		return state, err
	}
	state.Entries, err = s.entries(ctx, to, "")
	return state, err
}

func (s store) entries(ctx context.Context, to *server, locking string) (checkpoint.Entries, error) {
	return to.Pairs(ctx, "SELECT name, value FROM "+dialect.Table(s.entryTable())+s.where()+locking)
}

func (s store) create(ctx context.Context, to *server) error {
	const pipeline = "pipeline VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL"
	if err := to.createDatabase(ctx, s.database, nil); err != nil {
		return err
	}
	return to.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+dialect.Table(s.entryTable())+" ("+pipeline+
		", name VARBINARY(1024) NOT NULL, value LONGBLOB NOT NULL, PRIMARY KEY (pipeline, name)) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;"+
		"CREATE TABLE IF NOT EXISTS "+dialect.Table(s.ownerTable())+" ("+pipeline+
		" PRIMARY KEY, format INT NOT NULL, epoch BIGINT NOT NULL, counter BIGINT NOT NULL) ENGINE = InnoDB;"+
		"INSERT IGNORE INTO "+dialect.Table(s.ownerTable())+" VALUES ("+dialect.Text(s.pipeline)+", "+strconv.Itoa(checkpoint.Format)+", 0, 0)")
}

// claim makes this session the owner, and returns the state.
//
// The owner's session holds a named lock for as long as it lives. A successor ends
// that session, which may be frozen inside a transaction or still running a DDL,
// and goes on only once the server has released the lock.
func (s store) claim(ctx context.Context, to *server, claim sink.Claim) (checkpoint.State, error) {
	held := claim.Epoch
	for locked := false; !locked; {
		version, err := s.version(ctx, to, "")
		if err == nil {
			_, err = version.Claim(held) // a loser must not end the winner's session
		}
		if err == nil && version.Epoch == 0 {
			err = s.create(ctx, to)
		}
		if err == nil {
			locked, err = takeLock(ctx, to, s.lock())
		}
		if err != nil {
			return checkpoint.State{}, err
		}
	}
	for n := range loaders {
		if err := endHolder(ctx, to, s.loaderLock(n+1)); err != nil {
			return checkpoint.State{}, err
		}
	}
	if err := to.Exec(ctx, "START TRANSACTION"); err != nil {
		return checkpoint.State{}, err
	}
	state, err := s.load(ctx, to, " FOR UPDATE")
	if err != nil {
		return state, err
	}
	stored := state.Version
	if claim.Shared && isShared(state) { // another member was first
		return state, to.Exec(ctx, "COMMIT")
	}
	if state.Version, err = stored.Claim(held); err != nil {
		return state, err
	}
	update := checkpoint.Entries{}
	if claim.Shared {
		update[sharedKey] = strconv.FormatInt(state.Epoch, 10)
	}
	return state, s.commit(ctx, to, stored, state.Version, update)
}

// endHolder ends the session that holds a named lock, if one does.
func endHolder(ctx context.Context, to *server, lock string) error {
	holder, err := to.Value(ctx, "SELECT IS_USED_LOCK("+lock+")")
	if holder = dialect.LockHolder(holder); err == nil && holder != "" {
		switch err = to.Exec(ctx, "KILL CONNECTION "+holder); mysqlconn.Code(err) {
		case mysql.ER_NO_SUCH_THREAD:
			err = nil
		case mysql.ER_KILL_DENIED_ERROR:
			err = fault.Fix(fmt.Errorf("session %s on %s runs this pipeline under another account", holder, to.Name), "stop that process, or end the session with KILL %s", holder)
		}
	}
	return err
}

func takeLock(ctx context.Context, to *server, lock string) (bool, error) {
	if err := endHolder(ctx, to, lock); err != nil {
		return false, err
	}
	got, err := to.Value(ctx, "SELECT GET_LOCK("+lock+", 2)")
	return got == "1", err
}

// commit swaps the version, writes the update and ends the open transaction.
func (s store) commit(ctx context.Context, to *server, from, next checkpoint.Version, update checkpoint.Entries) error {
	script := fmt.Appendf(nil, "UPDATE %s SET format = %d, epoch = %d, counter = %d%s AND epoch = %d AND counter = %d",
		dialect.Table(s.ownerTable()), checkpoint.Format, next.Epoch, next.Counter, s.where(), from.Epoch, from.Counter)
	swapped := false
	send := func() error {
		outcomes, err := to.Script(ctx, script)
		if script = script[:0]; err != nil || swapped {
			return err
		}
		if swapped = outcomes[0].Affected == 1; swapped {
			return nil
		}
		stored, err := s.version(ctx, to, " FOR UPDATE")
		return errors.Join(err, from.Expect(stored))
	}
	for _, key := range slices.Sorted(maps.Keys(update)) {
		if len(script) > statementBytes {
			if err := send(); err != nil {
				return err
			}
		} else {
			script = append(script, ';')
		}
		script = s.appendEntry(to.dialect, script, key, update[key])
	}
	if err := send(); err != nil {
		return err
	}
	return to.Exec(ctx, "COMMIT")
}

func (s store) appendEntry(d *dialect.Dialect, script []byte, key, value string) []byte {
	table := dialect.Table(s.entryTable())
	if value == "" {
		return fmt.Appendf(script, "DELETE FROM %s%s AND name = %s", table, s.where(), dialect.Text(key))
	}
	return fmt.Appendf(script, "INSERT INTO %s VALUES (%s, %s, %s)%svalue = %s", table, dialect.Text(s.pipeline), dialect.Text(key), dialect.Text(value),
		d.OnDuplicateKey(), d.Inserted("value"))
}

package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// A row that the server refuses shows only when the buffer is flushed, long after its
// batch is gone. So the first one ends the session, and the next is careful: it sends
// each batch under a savepoint, and halves one that fails until the row is alone.

// carefulFor is how long after the last rejection a session stays careful.
const carefulFor = time.Minute

// suspicion outlasts sessions.
type suspicion struct {
	// unfound says that some row ahead was refused.
	unfound atomic.Bool
	last    time.Time
}

func (s *suspicion) holds() bool { return s.unfound.Load() || time.Since(s.last) < carefulFor }

// rowError is the error of a statement that one of its rows is to blame for.
type rowError struct{ error }

func (r rowError) Unwrap() error { return r.error }

// blameRow marks an error as a row's.
func (s *session) blameRow(err error) error {
	if s.careful {
		return rowError{err}
	}
	s.suspicion.unfound.Store(true)
	return fault.Transient(err)
}

// isAboutRow tells the errors that a row's values cause from those of a table or server.
func isAboutRow(err *mysql.MyError) bool {
	const failedCheck, tooDeepJSON = 3819, 3157
	return strings.HasPrefix(err.State, "2") || strings.HasPrefix(err.State, "01") || err.State == "45000" ||
		slices.Contains([]uint16{failedCheck, tooDeepJSON, mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, mysql.ER_TOO_BIG_ROWSIZE, mysql.ER_NO_PARTITION_FOR_GIVEN_VALUE}, err.Code)
}

func (s *session) writeCarefully(ctx context.Context, batch *change.Batch, changes []change.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := errors.Join(s.ensureOpen(ctx), s.Exec(ctx, "SAVEPOINT millrace")); err != nil {
		return err
	}
	rejected := len(batch.Rejected)
	err := s.write(ctx, batch, changes)
	if err == nil {
		err = s.flush(ctx)
	}
	if !errors.As(err, new(rowError)) || len(changes) == 1 && changes[0].Op == change.Cascade {
		return err
	}
	for _, t := range s.dirty {
		t.rows, t.listed = t.rows[:0], false
		clear(t.byKey)
	}
	s.dirty, s.buffer, s.buffered, batch.Rejected = s.dirty[:0], s.buffer[:0], 0, batch.Rejected[:rejected]
	if err := s.Exec(ctx, "ROLLBACK TO SAVEPOINT millrace"); err != nil {
		return err
	}
	if len(changes) == 1 {
		batch.Rejected = append(batch.Rejected, change.Rejected{Change: changes[0], Reason: err})
		s.suspicion.last = time.Now()
		s.suspicion.unfound.Store(false)
		return nil
	}
	if err := s.writeCarefully(ctx, batch, changes[:len(changes)/2]); err != nil {
		return err
	}
	return s.writeCarefully(ctx, batch, changes[len(changes)/2:])
}

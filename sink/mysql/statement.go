package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// anyWarnings is for statements that store no value.
const anyWarnings = math.MaxInt

// mostKeys keeps a list of keys within the memory that the range optimizer allows
// itself. Past that, it would scan the whole table.
const mostKeys = 2000

func (s *session) start(verb string, t *table) {
	s.script = append(append(s.script[:0], verb...), t.name...)
}

func (s *session) full() bool { return len(s.script) >= min(statementBytes, s.maxPacket/4) }

func (s *session) deleteKeys(ctx context.Context, t *table) error {
	l := t.layout
	for rest := t.rows; len(rest) > 0; {
		s.start("DELETE FROM ", t)
		s.script = append(s.script, l.keysOpen...)
		keys := 0
		for ; len(rest) > 0 && keys*len(l.schema.Key) < mostKeys && !s.full(); rest = rest[1:] {
			if match := s.text(rest[0].match); len(match) > 0 {
				if keys++; keys > 1 {
					s.script = append(s.script, l.keysBetween...)
				}
				s.script = append(s.script, match...)
			}
		}
		if s.script = append(s.script, ')'); keys > 0 {
			if err := s.send(ctx, t, anyWarnings); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) insert(ctx context.Context, t *table, rows []pendingRow) error {
	for len(rows) > 0 {
		s.start("INSERT INTO ", t)
		s.script = append(s.script, t.layout.insertOpen...)
		empty, warnings := len(s.script), 0
		for ; len(rows) > 0 && (!s.full() || len(s.script) == empty); rows = rows[1:] {
			if tuple := s.text(rows[0].tuple); len(tuple) > 0 {
				s.script = append(append(s.script, tuple...), ',')
				warnings += int(rows[0].warnings)
			}
		}
		if len(s.script) > empty {
			s.script = append(s.script[:len(s.script)-1], t.layout.insertClose...)
			if err := s.send(ctx, t, warnings); err != nil {
				return err
			}
		}
	}
	return nil
}

// cascade acts on rows that only the server knows, so all before it must be there.
func (s *session) cascade(ctx context.Context, t *table, c *change.Change) error {
	if err := errors.Join(s.flushTable(ctx, t), s.ensureOpen(ctx)); err != nil {
		return err
	}
	l := t.layout
	if c.After == nil {
		s.start("DELETE FROM ", t)
	} else {
		changed := changedColumns(c)
		if len(changed) == 0 {
			return nil
		}
		s.start("UPDATE ", t)
		separator := " SET "
		for _, i := range changed {
			s.script = l.appendValue(fmt.Appendf(s.script, "%s%s = ", separator, l.names[i]), i, c.After[i])
			separator = ", "
		}
		for _, column := range t.actual.Columns { // a cascade sets off no ON UPDATE
			at := c.Schema.Find(column.Name)
			if name := dialect.Name(column.Name); column.SQL.OnUpdate != "" && !slices.Contains(changed, at) {
				s.script = fmt.Appendf(s.script, ", %s = %s", name, name)
			}
		}
	}
	s.script = l.appendMatch(s.script, c)
	s.written += len(s.script) + pendingOverhead
	return errors.Join(l.takeError(), s.send(ctx, t, 0))
}

func changedColumns(cascade *change.Change) (columns []int) {
	for i, value := range cascade.After {
		if !value.Equal(cascade.Before[i]) {
			columns = append(columns, i)
		}
	}
	return columns
}

// addLarge applies a row that might not fit a packet once it is quoted. Its long
// values go ahead in pieces, into user variables.
func (s *session) addLarge(ctx context.Context, t *table, c *change.Change) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	l := t.layout
	defer func() { l.uploaded = nil }()
	l.uploaded = map[*byte]string{}
	piece := min(s.maxPacket/4, bufferBytes/8)
	rows := []change.Row{c.After}
	if len(l.schema.Key) == 0 {
		rows = append(rows, c.Before)
	}
	release := "DO 0"
	for _, row := range rows {
		for i, value := range row {
			data := value.Bytes()
			size, fragile := len(data), l.isFragileJSON(i, value)
			if fragile { // it goes as an expression, in one piece
				size = len(l.appendValue(nil, i, value))
			}
			if size > s.maxPacket {
				return s.blameRow(fault.Fix(fmt.Errorf("a value of %s.%s takes %d bytes, and %s accepts %d", l.schema.Table, l.schema.Columns[i].Name, size, s.Name, s.maxPacket),
					"raise max_allowed_packet on the sink"))
			}
			if fragile || len(data) <= piece/len(row) || slices.Contains(l.schema.Key, i) {
				continue
			}
			variable := "@millrace_" + strconv.Itoa(len(l.uploaded))
			l.uploaded[&data[0]], release = variable, release+", "+variable+" := NULL"
			previous := "_binary''"
			for part := range slices.Chunk(data, piece) {
				s.script = append(dialect.AppendQuoted(fmt.Appendf(s.script[:0], "SET %s = CONCAT(%s, _binary", variable, previous), part), ')')
				if _, err := s.Script(ctx, s.script); err != nil {
					return s.refusal(t, err)
				}
				previous = variable
			}
			s.written += len(data)
		}
	}
	s.enqueue(t, c.Before, c.After)
	if err := errors.Join(l.takeError(), s.flush(ctx)); err != nil {
		return err
	}
	return s.Exec(ctx, release)
}

// send runs the script, which start began, and allows it that many warnings.
func (s *session) send(ctx context.Context, t *table, warnings int) error {
	outcomes, err := s.Script(ctx, s.script)
	if err != nil {
		return s.refusal(t, err)
	}
	s.affected = outcomes[0].Affected
	// The count has 16 bits, so a full one proves nothing.
	if got := outcomes[0].Warnings; got > warnings || got == math.MaxUint16 && warnings != anyWarnings {
		if err := s.judgeWarnings(ctx, t, warnings); err != nil {
			return err
		}
	}
	if t.mirror == "" {
		return nil
	}
	verb, rest, _ := bytes.Cut(s.script, []byte(" "))
	_, err = s.Script(ctx, slices.Concat(verb, []byte(" IGNORE "), bytes.Replace(rest, []byte(t.name), []byte(t.mirror), 1)))
	return s.refusal(t, err)
}

// judgeWarnings fails if the server stored a value other than the one it was given.
func (s *session) judgeWarnings(ctx context.Context, t *table, emptyEnums int) error {
	warnings, err := s.Rows(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	// A literal with bytes that its character set leaves unassigned is noted, and
	// kept whole. If the column cannot hold it, there is another warning.
	const deprecatedSyntax, unsafeForStatementLog, unassignedBytes = "1287", "1592", "1300"
	for _, warning := range warnings {
		code, message := warning[1], warning[2]
		about := slices.IndexFunc(t.layout.written, func(i int) bool {
			name := t.layout.stored[i].Name
			return strings.Contains(message, "'"+name+"'") || strings.Contains(message, "`"+name+"`")
		})
		switch {
		case code == deprecatedSyntax || code == unsafeForStatementLog || code == unassignedBytes && t.layout.hasEncoded():
		case about < 0 && t.layout.computes: // an expression met the same on the source
		case about >= 0 && t.layout.stored[t.layout.written[about]].SQL.Type == "enum" && emptyEnums > 0:
			emptyEnums--
		default:
			return s.blameRow(misfit(t, s.Name, "warning "+code, message))
		}
	}
	return nil
}

// refusal explains the error of a statement that held rows, without quoting them.
func (s *session) refusal(t *table, err error) error {
	server, ok := errors.AsType[*mysql.MyError](err)
	if !ok || fault.IsTransient(err) {
		return err
	}
	switch server.Code {
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR:
		return s.explainRights(err, t.layout.schema.Table.Database)
	case mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_RECORD_FILE_FULL, mysql.ER_DISK_FULL:
		return fault.Transient(fault.Fix(err, "make the sink writable again: check read_only and its disk"))
	case mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_FIELD_ERROR:
		return fault.Fix(err, "undo what was changed on the target, or run `millrace recopy` on its source table")
	}
	if err = misfit(t, s.Name, "error "+strconv.Itoa(int(server.Code)), server.Message); isAboutRow(server) {
		return s.blameRow(err)
	}
	return err
}

func misfit(t *table, server, code, message string) error {
	return fault.Fix(fmt.Errorf("%s cannot store a row of %s as it is: %s: %s", server, t.layout.schema.Table, code, mysqlconn.Redact(message)),
		"alter the target table so that it takes the source's rows, or run `millrace recopy` on its source table")
}

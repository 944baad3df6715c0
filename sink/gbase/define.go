package gbase

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlrow"
	"millrace/sink/lake"
)

const (
	definitionPrefix = "sink/table/"
	intentKey        = "sink/intent"
	tableOptions     = " DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin"
	// commitColumn holds the number of the commit that added a keyless row.
	commitColumn = change.OwnTablePrefix + "commit"
)

// typeOf maps a column to a type that holds all its values. GBase 8a has no unsigned
// integers and keeps each signed minimum for itself, so integers go one size up.
func typeOf(c *change.Column) string {
	const longestVarchar = 8191 // characters of utf8mb4
	switch c.Type {
	case change.Boolean:
		return "TINYINT"
	case change.Int:
		return "BIGINT"
	case change.Long, change.ULong:
		return "DECIMAL(20,0)"
	case change.Float, change.Double:
		return "DOUBLE"
	case change.Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", c.Precision, c.Scale)
	case change.Date:
		return "DATE"
	case change.DateTime, change.Timestamp:
		return "DATETIME(6)"
	case change.Time:
		return "VARCHAR(17)"
	case change.Bytes:
		return "LONGBLOB"
	}
	if sql := c.SQL; sql != nil && strings.HasSuffix(sql.Type, "char") && sql.Length <= longestVarchar/32 { // a row has 64 KB for them all
		return fmt.Sprintf("VARCHAR(%d)", max(sql.Length, 1))
	}
	return "LONGTEXT"
}

func createDatabase(table change.TableName) string {
	return "CREATE DATABASE IF NOT EXISTS " + dialect.Name(table.Database)
}

func dropTable(table change.TableName) string { return "DROP TABLE IF EXISTS " + dialect.Table(table) }

func columnList(table *change.Schema) string {
	var columns []string
	for i := range table.Columns {
		columns = append(columns, dialect.Name(table.Columns[i].Name)+" "+typeOf(&table.Columns[i]))
	}
	if len(table.Key) == 0 {
		columns = append(columns, dialect.Name(commitColumn)+" BIGINT")
	}
	return " (" + strings.Join(columns, ", ") + ")"
}

func createAnew(name change.TableName, like *change.Schema) []string {
	return []string{createDatabase(name), dropTable(name), "CREATE TABLE " + dialect.Table(name) + columnList(like) + tableOptions}
}

// definition returns the schema that a table was last given, or nil if it is not ours.
func (j *journal) definition(table change.TableName) (*change.Schema, error) {
	key := definitionPrefix + table.Key()
	if j.state.Entries[key] == "" {
		return nil, nil
	}
	return checkpoint.Decode[*change.Schema](key, j.state.Entries[key])
}

func (j *journal) exists(ctx context.Context, table change.TableName) (bool, error) {
	_, err := j.Rows(ctx, "SELECT 1 FROM "+dialect.Table(table)+" LIMIT 0")
	if isMissing(err) {
		return false, nil
	}
	return err == nil, j.explain(err, table)
}

// checkVacant refuses to take the name of somebody else's table.
func (j *journal) checkVacant(ctx context.Context, table change.TableName) error {
	exists, err := j.exists(ctx, table)
	if exists {
		return fault.Fix(fmt.Errorf("%s already has a table %s", j.Name, table), "drop it and let Millrace create it, or route to another name; if the pipeline was renamed, give it its old name back")
	}
	return err
}

// intent is what is left of a DDL, with the update to commit at its end.
type intent struct {
	Steps  []step             `json:"steps"`
	Update checkpoint.Entries `json:"update"`
}

// step is statements that may be run again. A rename is over once its table is gone.
type step struct {
	Table   change.TableName `json:"table"`
	SQL     []string         `json:"sql"`
	Renames bool             `json:"renames,omitempty"`
}

func rename(from, to change.TableName) step {
	return step{from, []string{createDatabase(to), "RENAME TABLE " + dialect.Table(from) + " TO " + dialect.Table(to)}, true}
}

// Alter implements sink.Session.
func (s *session) Alter(ctx context.Context, ddl *change.DDL, update checkpoint.Entries) error {
	in := intent{Update: checkpoint.Entries{}}
	in.Update.Merge(update)
	for _, c := range ddl.Tables {
		if c.Action == change.Declare || c.Action == change.EndCopy {
			continue
		}
		if c.Before != nil {
			in.Update[definitionPrefix+c.Before.Table.Key()] = ""
		}
		if c.After != nil {
			key := definitionPrefix + c.After.Table.Key()
			if _, planned := in.Update[key]; !planned && s.state.Entries[key] == "" {
				if err := s.checkVacant(ctx, c.After.Table); err != nil {
					return err
				}
			}
			in.Update[key] = checkpoint.Encode(c.After)
		}
		steps, err := s.plan(c)
		if in.Steps = append(in.Steps, steps...); err != nil {
			return err
		}
	}
	return s.carryOut(ctx, in)
}

func (s *session) plan(c change.TableChange) ([]step, error) {
	switch {
	case c.Action == change.Drop:
		return []step{{Table: c.Before.Table, SQL: []string{dropTable(c.Before.Table)}}}, nil
	case c.Action != change.Alter:
		return []step{{Table: c.After.Table, SQL: createAnew(c.After.Table, c.After)}}, nil
	}
	from, to := c.Before.Table, c.After.Table
	values, err := carriedValues(c.Before, c.After)
	if same, _ := carriedValues(c.Before, c.Before); columnList(c.Before) == columnList(c.After) && slices.Equal(values, same) {
		if from == to {
			return nil, err
		}
		return []step{rename(from, to)}, err
	}
	// ALTER TABLE cannot change a type there, so the table is written anew.
	aside := change.TableName{Database: to.Database, Name: fmt.Sprintf("%saltered_%.8x", change.OwnTablePrefix, sha256.Sum256([]byte(s.pipeline)))}
	fill := "INSERT INTO " + dialect.Table(aside) + " SELECT " + strings.Join(values, ", ") + " FROM " + dialect.Table(from)
	return []step{{Table: to, SQL: append(createAnew(aside, c.After), fill)}, {Table: from, SQL: []string{dropTable(from)}}, rename(aside, to)}, err
}

// carriedValues returns what each column of after holds for a row of before.
func carriedValues(before, after *change.Schema) (values []string, err error) {
	for _, c := range after.Columns {
		at := before.FindID(c.ID)
		if at < 0 {
			value, err := defaultOf(c)
			if err != nil {
				return nil, fmt.Errorf("column %s of %s: %w", c.Name, after.Table, err)
			}
			values = append(values, value)
			continue
		}
		old := before.Columns[at]
		value := dialect.Name(old.Name)
		if c.Type == change.Time && c.Scale > old.Scale { // text, which needs its new digits
			zeros := strings.Repeat("0", c.Scale-old.Scale)
			if old.Scale == 0 {
				zeros = "." + zeros
			}
			value = "CONCAT(" + value + ", '" + zeros + "')"
		}
		values = append(values, value)
	}
	if len(after.Key) == 0 {
		values = append(values, "0")
	}
	return values, nil
}

// defaultOf spells the value that old rows have in a new column.
func defaultOf(c change.Column) (string, error) {
	value, err := lake.DefaultOf(&c)
	if dated := c.Type == change.Date || c.Type == change.DateTime || c.Type == change.Timestamp; dated && c.SQL != nil && (value.IsNull() || err != nil) {
		if c.SQL.Default != "" || c.Nullable { // a date that no lake has
			return cmp.Or(c.SQL.Default, "NULL"), nil
		}
		return "'0000-00-00'", nil
	}
	c.Encoding = ""
	return string(mysqlrow.AppendLiteral(nil, &c, value)), err
}

// carryOut stores what is left to do before each step, so only that step is in doubt.
func (s *session) carryOut(ctx context.Context, in intent) error {
	for ; len(in.Steps) > 0; in.Steps = in.Steps[1:] {
		if err := s.append(ctx, s.state.Next(), checkpoint.Entries{intentKey: checkpoint.Encode(in)}); err != nil {
			return err
		}
		next := in.Steps[0]
		if next.Renames {
			if exists, err := s.exists(ctx, next.Table); err != nil {
				return err
			} else if !exists {
				continue
			}
		}
		for _, statement := range next.SQL {
			if err := s.Exec(ctx, statement); err != nil {
				return s.explain(err, next.Table)
			}
		}
	}
	in.Update[intentKey] = ""
	return s.append(ctx, s.state.Next(), in.Update)
}

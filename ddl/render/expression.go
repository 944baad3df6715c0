package render

import (
	"cmp"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
)

// expression is one of the origin's, over the target's columns.
type expression struct {
	text    string
	columns []*change.Column
	tokens  []sqltext.Token
}

var (
	// unsteady holds what an expression may not use on any target: it depends on the
	// session, or on objects that are not copied, or was not understood in full.
	unsteady = sqltext.Words("|| @ nextval lastval setval " + sqltext.Unreadable)
	// volatile holds what may give another value for the same row.
	volatile = sqltext.Words("now current_timestamp current_date current_time curdate curtime sysdate localtime localtimestamp utc_date utc_time " +
		"utc_timestamp unix_timestamp from_unixtime convert_tz rand uuid uuid_short sys_guid random_bytes user current_user current_role " +
		"session_user system_user database schema version connection_id dayname monthname date_format week yearweek aes_encrypt aes_decrypt")
	// portableConditions and portableDefaults mean the same in both flavours.
	portableConditions = sqltext.Words("( ) , = <> != < > <= >= + - * and or not is null true false in between char_length length octet_length abs coalesce ifnull")
	portableDefaults   = sqltext.Words("( ) , + - * interval year month day hour minute second uuid rand now current_timestamp current_date curdate " +
		"current_time curtime utc_timestamp utc_date json_array json_object concat _utf8mb4")
	portablePartitions = sqltext.Words("( ) , = + - * partition subpartition by range list columns linear hash key algorithm partitions subpartitions " +
		"values less than in maxvalue null div mod % abs floor ceiling year month day dayofmonth dayofweek dayofyear weekday quarter hour " +
		"to_days to_seconds unix_timestamp yearweek _utf8mb4")
)

// source finds the column that the origin's expressions mean by a name, unless it
// is gone or no longer holds the origin's values.
func (t *table) source(name string) *change.Column {
	for i := range t.schema.Columns {
		if c := &t.schema.Columns[i]; c.SQL != nil && !c.Computed && strings.EqualFold(cmp.Or(c.SQL.Name, c.Name), name) {
			return c
		}
	}
	return nil
}

// carry fails if the expression reads what the target does not have.
func (t *table) carry(text string) (e expression, ok bool) {
	for _, name := range sqltext.Columns(text) {
		c := t.source(name)
		if c == nil {
			return e, false
		}
		e.columns = append(e.columns, c)
	}
	e.tokens = sqltext.Tokens(text)
	e.text = sqltext.Rename(text, func(name string) string { return t.source(name).Name })
	return e, !e.uses(unsteady)
}

func isSyntax(t sqltext.Token) bool { return t.Kind == sqltext.Word || t.Kind == sqltext.Symbol }

func (e *expression) uses(words sqltext.Set) bool {
	return slices.ContainsFunc(e.tokens, func(t sqltext.Token) bool { return isSyntax(t) && words[strings.ToLower(t.Text)] })
}

func (e *expression) only(words sqltext.Set) bool {
	return !slices.ContainsFunc(e.tokens, func(t sqltext.Token) bool { return isSyntax(t) && !words[strings.ToLower(t.Text)] })
}

// typedAlike reports whether the target's columns compare as the origin's do.
func (t *table) typedAlike(e *expression) bool {
	return !slices.ContainsFunc(e.columns, func(c *change.Column) bool {
		special := c.Type == change.JSON || c.SQL.Type == "vector" || sqltext.Addresses[c.SQL.Type]
		return special && !t.native || c.SQL.Collation != "" && t.firstOf(c.SQL.Collation) == nil
	})
}

// steady reports whether the target gets the origin's value for every row.
func (t *table) steady(e *expression) bool {
	zoned := slices.ContainsFunc(e.columns, func(c *change.Column) bool { return c.Type == change.Timestamp })
	return !zoned && !e.uses(volatile) && t.typedAlike(e)
}

// generation returns the expression of a column that the target computes, or "".
func (t *table) generation(c *change.Column) string {
	if c.SQL == nil || c.SQL.Generated == "" || c.Computed || !t.native || c.Type == change.Timestamp {
		return ""
	}
	keys := slices.Contains(t.schema.Key, t.schema.FindID(c.ID))
	if e, ok := t.carry(c.SQL.Generated); ok && t.steady(&e) && (!keys || c.SQL.Stored && t.grammar.GeneratedNotNull) {
		return e.text
	}
	return ""
}

// identity spells an expression of the target with its columns by identity.
func (t *table) identity(text string) string {
	return sqltext.Rename(text, func(name string) string {
		if at := t.schema.Find(name); at >= 0 {
			return t.columns[at].identity()
		}
		return name
	})
}

package rows

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/change"
)

// tableMap builds the event for d.t with columns that have no metadata.
func tableMap(t *testing.T, optional string, kinds ...byte) *TableMap {
	t.Helper()
	m, err := ParseTableMap(slices.Concat(make([]byte, 8), []byte("\x01d\x00\x01t\x00"), []byte{byte(len(kinds))}, kinds, []byte{0, 0}, []byte(optional)))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

var twoInts = &change.Schema{SQL: &change.SQLTable{}, Columns: []change.Column{
	{Name: "a", Type: change.Int, SQL: &change.SQLColumn{Type: "int"}}, {Name: "b", Type: change.Long, SQL: &change.SQLColumn{Type: "int", Unsigned: true}},
}}

func TestAlibabasHiddenRowIDIsLeftOut(t *testing.T) {
	m := tableMap(t, "\x04\x1d\x01a\x01b\x18__#alibaba_rds_row_id#__", mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG)
	d, err := NewDecoder(m, twoInts, 0, m.NamesHiddenKey())
	if err != nil {
		t.Fatal(err)
	}
	body := slices.Concat(make([]byte, 8), []byte{3, 0b111, 0}, []byte("\xff\xff\xff\xff\xff\xff\xff\xff"), make([]byte, 8))
	var got change.Row
	err = d.Decode(change.NewBatch(), EventOf(replication.WRITE_ROWS_EVENTv1), body, func(_ change.Op, _, after change.Row) { got = after })
	if err != nil || len(got) != 2 || got[0].Int() != -1 || got[1].Int() != 1<<32-1 {
		t.Errorf("got %v, %v", got, err)
	}
	body[9] = 0b101
	if err := d.Decode(change.NewBatch(), EventOf(replication.WRITE_ROWS_EVENTv1), body, nil); !errors.Is(err, ErrPartialImage) {
		t.Errorf("a partial image gave %v", err)
	}
}

func TestATableMapOfAnotherDefinitionIsRefused(t *testing.T) {
	for want, kinds := range map[string][]byte{
		"3 columns": {mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG},
		"column b":  {mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_SHORT},
	} {
		m := tableMap(t, "", kinds...)
		if _, err := NewDecoder(m, twoInts, 0, m.NamesHiddenKey()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPartialJSONUpdates(t *testing.T) {
	edit := func(operation byte, path string) []byte {
		bytes := append([]byte{operation, byte(len(path))}, path...)
		if operation == jsonRemove {
			return bytes
		}
		return append(bytes, 3, jsonInt16, 7, 0)
	}
	const document = `{"a": [1, 2.50], "b c": {}}`
	for want, edits := range map[string][]byte{
		`{"a": [1, 7], "b c": {}}`:            edit(jsonReplace, "$.a[last]"),
		`{"a": [7, 1, 2.50, 7], "b c": {}}`:   append(edit(jsonInsert, "$.a[0]"), edit(jsonInsert, "$.a[9]")...),
		`{"a": [1, 2.50], "z": 7, "b c": {}}`: edit(jsonInsert, "$.z"),
		`{"b c": {"k": 7}}`:                   append(edit(jsonRemove, "$.a"), edit(jsonInsert, `$."b c".k`)...),
		errJSONPath.Error():                   edit(jsonReplace, "$.missing"),
	} {
		got, err := patchJSON([]byte(document), edits)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDamagedValuesNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	batch, refused := change.NewBatch(), 0
	for range 200_000 {
		data := make([]byte, random.IntN(40))
		for i := range data {
			data[i] = byte(random.IntN(1 << (1 + random.IntN(8))))
		}
		kind := byte(random.IntN(20))
		if random.IntN(2) == 0 {
			kind = byte(240 + random.IntN(16))
		}
		in := input{data: data}
		c := column{parseColumn(kind, &in), hiddenColumn}
		if _, err := c.value(batch, &in); err != nil || in.short {
			refused++
		}
		_, _ = ParseTableMap(data)
		_, _ = appendJSON(nil, data)
		_, _ = patchJSON([]byte(`{"a": [1]}`), data)
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

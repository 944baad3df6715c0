package kafka

import (
	"encoding/json"
	"strings"
	"testing"

	"millrace/test/testenv"
)

func (r *rig) dirtyIDs() (ids []string) {
	for line := range strings.Lines(r.output("dirty list", "--format", "json")) {
		var record struct{ ID string }
		must(0, json.Unmarshal([]byte(line), &record))
		ids = append(ids, record.ID)
	}
	return ids
}

func TestReplayAppendsOnce(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]string{"folder": "to: ./dirty", "topic": "topic: rejects"} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "mysql", "format: csv, csv: {columns: [id, n]}", "transforms: [parse_json: {fields: {id: long, n: int}}]\ndirty: {limit: 2, "+place+"}", "")
			r.produce(0, "1,1", "2,3000000000", "3;3", "4,x")
			r.stops("the limit of 2 dirty records")
			r.edit("limit: 2", "limit: 3")
			r.catchUp()
			r.contains(r.output("dirty list"), topic+"/0:1", "does not fit the type int", "line 1 has 1 values")

			r.edit("n: int", "n: long")
			r.refused("--accept-change", "dirty replay")
			r.contains(r.refused("2 records could not be written", "dirty replay", "--accept-change"), "1 record written")
			r.edit("[id, n]", "[id, n], delimiter: ;")
			r.contains(r.refused("1 record could not be written", "dirty replay"), "1 record written")
			r.output("dirty drop", r.dirtyIDs()...)
			r.output("dirty replay")
			r.catchUp()
			r.expect("1|1", "2|3000000000", "3|3")
		})
	}
}

func TestReplayLeavesNewerRows(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "", "transforms: [parse_json: {fields: {id: long, n: int}}]\ndirty: {limit: 9, to: ./dirty}", "primary_key: id")
		const large = "3000000000"
		r.produce(0, `{"id":1,"n":1}`, `{"id":1,"n":`+large+`}`, `{"id":2,"n":`+large+`}`, `{"id":2,"n":2}`, `{"id":3,"n":`+large+`}`, `{"id":3}`+"\t", `{"id":4,"n":`+large+`}`)
		r.produce(1, `{"id":4,"n":4}`)
		r.catchUp()
		r.edit("n: int", "n: long")
		r.contains(r.output("dirty replay", "--accept-change"), "1 record written", "3 records dropped")
		if r.expect("1|"+large, "2|2", "4|4"); r.dirtyIDs() != nil {
			t.Error("records are left")
		}
	})
}

func TestOneRejectedRowLeavesItsBatch(t *testing.T) {
	r := start(t, "mysql", "", `transforms: [parse_json: {explode: items, fields: {id: long, v: {type: string, path: "items[*]", default: ""}}}]`, "")
	r.server.Exec(t, "CREATE TABLE "+r.db+".events (id BIGINT NOT NULL CHECK (id <> 7), v VARCHAR(3))")
	records, rows := ids(10, 2000)
	for i := range rows {
		rows[i] += "|"
	}
	records[500] = `{"id":510,"items":["","too long"]}`
	r.produce(0, append(records, `{"id":7}`, `{}`)...)
	r.stops("offset 500")
	r.edit("sink:", "dirty: {limit: 3, to: ./dirty}\nsink:")
	r.catchUp()
	r.expect(rows...)

	testenv.Exec(t, r.server.DB, "ALTER TABLE "+r.db+".events MODIFY v TEXT")
	r.contains(r.refused("2 records could not be written", "dirty replay"), "1 record written")
	r.expect(append(rows, "510|too long")...)
}

// The limit stops the run with a record set aside that the checkpoint has not passed.
func TestARecordThatIsReadAgainIsNotReplayed(t *testing.T) {
	r := start(t, "mysql", "", "transforms: [parse_json: {fields: {id: int}}]\ndirty: {limit: 1, to: ./dirty}", "")
	r.produce(0, `{"id":3000000000}`, `{"id":3000000001}`)
	r.stops("the limit")
	r.edit("id: int", "id: long")
	r.refused("left for the next run", "dirty replay", "--accept-change")
	r.catchUp()
	if r.expect("3000000000", "3000000001"); r.dirtyIDs() != nil {
		t.Error("the record is both written and set aside")
	}
}

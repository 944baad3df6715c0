package transform

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/change"
	"millrace/internal/config"
)

func load(t testing.TB, transforms string) (*Chain, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.yaml")
	if err := os.WriteFile(path, []byte(transforms), 0o600); err != nil {
		t.Fatal(err)
	}
	var specs []Spec
	if err := config.Load(path, &specs); err != nil {
		return nil, err
	}
	return New(specs)
}

func bind(t testing.TB, transforms string, schema *change.Schema) (*Chain, *Bound) {
	t.Helper()
	chain, err := load(t, transforms)
	if err != nil {
		t.Fatal(err)
	}
	bound, err := chain.Bind(schema)
	if err != nil {
		t.Fatal(err)
	}
	return chain, bound
}

// run returns a line for each change that comes out, and then for each rejected one.
func run(t *testing.T, transforms string, changes ...change.Change) string {
	t.Helper()
	chain, _ := bind(t, transforms, changes[0].Schema)
	return apply(t, chain, changes...)
}

func apply(t *testing.T, chain *Chain, changes ...change.Change) string {
	t.Helper()
	batch := &change.Batch{Changes: changes}
	if err := chain.Apply(batch); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, c := range batch.Changes {
		cells := []string{c.Op.String()}
		for i, v := range c.Image() {
			if cells = append(cells, "NULL"); !v.IsNull() {
				cells[i+1] = string(c.Schema.Columns[i].AppendText(nil, v))
			}
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	for _, r := range batch.Rejected {
		reason, _, _ := strings.Cut(r.Reason.Error(), "\n")
		lines = append(lines, reason)
	}
	return strings.Join(lines, "\n")
}

var topic = &change.Schema{Table: change.TableName{Name: "events"}, Columns: []change.Column{{ID: 1, Name: "__value__", Type: change.String, Nullable: true}}}

func record(value string) change.Change {
	return change.Change{Op: change.Insert, Schema: topic, After: change.Row{change.TextValue(value)}}
}

var people = &change.Schema{
	Table: change.TableName{Database: "shop", Name: "people"}, Key: []int{0},
	SQL: &change.SQLTable{Indexes: []change.Index{{Kind: change.UniqueIndex, Parts: []change.IndexPart{{Column: 2}}}}},
	Columns: []change.Column{
		{ID: 1, Name: "id", Type: change.ULong},
		{ID: 2, Name: "mail", Type: change.String, Encoding: "latin1", SQL: &change.SQLColumn{Type: "varchar", Length: 9, Charset: "latin1"}},
		{ID: 3, Name: "age", Type: change.Int, Nullable: true},
	},
}

func person(age int64) change.Row {
	return change.Row{change.UintValue(math.MaxUint64), change.TextValue("caf\xe9"), change.IntValue(age)}
}

const (
	example = `
- parse_json:
    fields:
      id: long
      ts: {type: timestamp, format: unix_ms}
      kind: string
      email: {path: user.email, type: string}
      phone: {path: user.phone, type: string}
      amount: double
      url: string
- filter: kind != "ping"
- mask: {field: email, method: sha256, salt: pepper}
- mask: {field: phone, method: stars, keep_first: 3, keep_last: 4}
- replace: {field: url, find: "http://", with: "https://"}
- assign: {set: {cents: {expr: round(amount * 100), type: long}}}
`
	event = `{"id":9007199254740993,"ts":1798761600003,"kind":"view","user":{"id":7,"email":"a@b.c","phone":"13812345678"},"amount":0.29,"url":"http://x/http://","tags":["a","bb"]}`
)

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s\n got %s\nwant %s", what, got, want)
	}
}

func TestExample(t *testing.T) {
	got := run(t, example, record(event), record(`{"kind":"ping"}`), record(`{}`), record(`{"kind":"k","phone":1,"user":{"phone":"北京4567"}}`))
	expect(t, "example", got, fmt.Sprintf("insert|9007199254740993|2027-01-01 00:00:00.003000|view|%x|138****5678|0.29|https://x/https://|29\n", sha256.Sum256([]byte("peppera@b.c")))+
		"insert|NULL|NULL|k|NULL|******|NULL|NULL|NULL")
}

func TestParseJSON(t *testing.T) {
	const bad = "does not fit"
	for _, c := range []struct{ field, document, want string }{
		{`long`, `{"v": 1e3 }`, "1000"},
		{`long`, `{"v":"-9223372036854775808"}`, "-9223372036854775808"},
		{`long`, `{"v":9223372036854775808}`, bad},
		{`long`, `{"v":1.5}`, bad},
		{`long`, `{"v":1,"v":null}`, "NULL"},
		{`int`, `{"v":2147483648}`, bad},
		{`int`, `{"v":" 7 "}`, "7"},
		{`date`, `{"v":"2024/02/13"}`, "2024-02-13"},
		{`boolean`, `{"v":true}`, "1"},
		{`float`, `{"v":0.1}`, "0.1"},
		{`double`, `{"v":"NaN"}`, bad},
		{`"decimal(30,2)"`, `{"v":123456789012345678901234}`, "123456789012345678901234.00"},
		{`"decimal(3,3)"`, `{"v":-5e-3}`, "-0.005"},
		{`"decimal(3,1)"`, `{"v":-0.00}`, "0.0"},
		{`"decimal(3,1)"`, `{"v":1.25}`, bad},
		{`"decimal(3,1)"`, `{"v":100}`, bad},
		{`string`, "\uFEFF" + `{"\u0076":"\ud83d\ude00\n"}` + "\r\n", "😀\n"},
		{`string`, `{"v":1.10}`, "1.10"},
		{`bytes`, `{"v":"aGk="}`, "hi"},
		{`json`, `{"v": "a\"b"}`, `"a\"b"`},
		{`date`, `{"v":"2024-02-30"}`, bad},
		{`datetime`, `{"v":"2024-02-29 10:00:00.5"}`, "2024-02-29 10:00:00.500000"},
		{`timestamp`, `{"v":"2024-02-29T10:00:00+08:00"}`, "2024-02-29 02:00:00.000000"},
		{`{type: timestamp, format: unix}`, `{"v":-0.25}`, "1969-12-31 23:59:59.750000"},
		{`{type: timestamp, format: unix}`, `{"v":1798761600003}`, "not a time in the format"},
		{`{type: long, path: '$.a[1]["b.c"]'}`, `{"a":[{"b.c":1},{"b.c":2}]}`, "2"},
		{`long`, `{"v":1} x`, "not valid JSON"},
		{`long`, `{"v":1} {`, "not valid JSON"},
		{`long`, `{"v":1}{}`, "not valid JSON"},
		{`long`, `{"v":1,"w":[1,]}`, "not valid JSON"},
		{`long`, ``, "not valid JSON"},
		{`long`, `{"w":` + strings.Repeat("[", 1<<20), "not valid JSON"},
		{`long`, `[{"v":1}]`, "not a JSON object"},
	} {
		got := run(t, `- parse_json: {fields: {v: `+c.field+`}}`, record(c.document))
		if got != "insert|"+c.want && (strings.HasPrefix(got, "insert") || !strings.Contains(c.want, " ") || !strings.Contains(got, c.want)) {
			t.Errorf("%s from %.60s: got %q, want %q", c.field, c.document, got, c.want)
		}
	}
}

func TestExpressions(t *testing.T) {
	const fields = `- parse_json: {fields: {big: long, none: long, price: "decimal(6,2)", f: float, d: double, s: string, day: date}}`
	row := `{"big":9007199254740993,"price":10.5,"f":0.1,"d":9007199254740992,"s":" Żó ","day":"2024-02-29"}`
	for source, want := range map[string]string{
		`big == 9007199254740992`: "0", `big > d`: "1", `d == big`: "0", `big < 18446744073709551615`: "1",
		`price > 9`: "1", `price == 10.500`: "1", `-price < -9`: "1", `f == 0.1`: "1", `0.1 + 0.2 == 0.3`: "1",
		`none != 1`: "NULL", `none not in [1, 2]`: "NULL", `none == nil`: "1", `s != null`: "1", `!(none > 1)`: "NULL",
		`none > 1 || true`: "1", `none > 1 && true`: "NULL", `none > 1 && false`: "0", `none ?? 2.5`: "2.5",
		`big + 1`: "9007199254740994", `big / 2`: "4503599627370496.5000000000000000", `big % 0`: "NULL", `price / 0`: "NULL",
		`price * 3`: "31.50", `round(price)`: "11", `floor(-price)`: "-11", `round(f, 1)`: "0.1", `abs(1 - price)`: "9.50",
		`upper(trim(s)) + "!"`: "ŻÓ!", `len(s)`: "4", `s matches "ó $" && s contains "Ż"`: "1", `$env["s"] in ["a", " Żó "]`: "1",
		`"é" == "é" ? 1.25 : none`: "1.25", `string(big > 0)`: "true",
		`day < "2024-02-29 00:00:01"`: "1", `day + duration("25h")`: "2024-03-01 01:00:00.000000", `day < now()`: "1",
	} {
		expect(t, source, run(t, fields+"\n- assign: {select: x, set: {x: '"+source+"'}}", record(row)), "insert|"+want)
	}
	expect(t, "overflow", run(t, fields+"\n- filter: big * big > 0", record(row)), "filter on line 2: the result is out of range")
}

func TestUpdatesCrossFilters(t *testing.T) {
	update := func(from, to int64) change.Change {
		return change.Change{Op: change.Update, Schema: people, Before: person(from), After: person(to)}
	}
	cascade := change.Change{Op: change.Cascade, Schema: people, Before: change.Row{change.Null, change.TextValue("x"), change.Null}}
	got := run(t, "- filter: AGE >= 18 && id == 18446744073709551615 && mail == 'café'\n- assign: {select: [id, age]}",
		update(17, 18), update(18, 19), update(19, 1), update(1, 2), cascade)
	expect(t, "updates", strings.ReplaceAll(got, "18446744073709551615", "max"), "insert|max|18\nupdate|max|19\ndelete|max|19\ncascade|NULL|NULL")
}

func TestOutputSchema(t *testing.T) {
	_, bound := bind(t, "- filter: age > 1\n- mask: {field: mail, method: sha256, salt: a}\n- assign: {set: {n: age + id}, rename: {id: age, age: id}, select: [n, mail, age]}", people)
	out := bound.Output
	if n := out.Columns[0]; n.ID < change.FirstComputedID || !slices.Equal(n.Inputs, []int{1, 3}) || !slices.Equal(out.Key, []int{2}) || !slices.Equal(bound.FilterInputs, []int{3}) {
		t.Errorf("got %+v with filter inputs %v", out, bound.FilterInputs)
	}
	if mail := out.Columns[1]; mail.ID != 2 || mail.Encoding != "" || !mail.Computed || mail.Nullable || mail.SQL.Length != 64 {
		t.Errorf("the masked column is %+v", mail)
	}
	if _, other := bind(t, "- {tables: shop.other, filter: x}", people); other.Output != people || other.Fingerprint != "" {
		t.Errorf("a processor for another table applied: %+v", other)
	}
}

func TestFingerprint(t *testing.T) {
	of := func(transforms string) string { _, bound := bind(t, transforms, people); return bound.Fingerprint }
	const mask = "- mask: {field: mail, method: sha256, salt: a}"
	expect(t, "moved", of("\n- {tables: other, filter: x}\n"+mask), of(mask))
	if of(mask) == of(strings.Replace(mask, "salt: a", "salt: b", 1)) || of("- filter: age > 1") == of("- filter: age > 2") {
		t.Error("other settings have the same fingerprint")
	}
}

func TestRefusals(t *testing.T) {
	const maskPhone = "\n- mask: {field: phone, method: stars}"
	for transforms, want := range map[string]string{
		"- mask: {field: mial, method: stars}":                                                              `did you mean "mail"`,
		"- mask: {field: mail, method: stars}":                                                              "key or unique",
		"- mask: {field: age, method: sha256}":                                                              "needs a salt",
		"- {tables: shop.peple, filter: age > 1}":                                                           "matches no table",
		"- {filter: age > 1, assign: {drop: age}}":                                                          "its own dash",
		"- mask: {field: mail, method: pseudonym, salt: a}":                                                 "key or unique",
		"- mask: {field: id, method: null}":                                                                 "key or unique",
		"- mask: {field: age, method: stars, from: 2, keep_last: 1}":                                        "two ways",
		"- mask: {field: age, method: stars}\n- assign: {set: {mail: age}}":                                 "key or unique",
		"- assign: {set: {id: $event_time}}":                                                                "does not follow from the row",
		"- assign: {set: {x: $table}}":                                                                      "no variable",
		"- replace: {field: mail, regex: true, find: a, with: $1}":                                          "no group $1",
		"- replace: {field: mail, regex: true, find: '(?=a)', with: b}":                                     "RE2",
		"- parse_json: {field: mail, keep: true, explode: a, fields: {b: int}}":                             "several rows with one key",
		"- parse_json: {field: mail, fields: {b: {type: int, path: 'a[*]'}}}":                               "not the array of",
		"- parse_json: {field: mail, fields: {b: {type: int, default: x}}}":                                 "does not fit",
		"- assign: {drop: id}":                                                                              "key column",
		"- assign: {set: {t: now(), mail: string(t)}}":                                                      "does not follow from the row",
		"- assign: {rename: {age: MAIL}}":                                                                   "two fields",
		"- assign: {set: {x: {value: soon, type: date}}}":                                                   "does not fit",
		"- filter: age == '1'":                                                                              "do not go together",
		"- filter: mail":                                                                                    "not a condition",
		"- filter: age = 1":                                                                                 "unexpected token",
		"- parse_json: {field: mail, keep: true, fields: {phone: string}}" + maskPhone:                      "holds the JSON",
		"- parse_json: {field: mail, fields: {u: json, phone: {path: u.p, type: string}}}" + maskPhone:      "holds the JSON",
		"- assign: {set: {c: upper(mail)}}\n- parse_json: {field: mail, fields: {phone: long}}" + maskPhone: "holds the JSON",
	} {
		chain, err := load(t, transforms)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(chain.Check([]*change.Schema{people}))
		}
		if !strings.Contains(got, want) || !strings.Contains(got, "fix:") {
			t.Errorf("%s\n got %s\nwant %s", transforms, got, want)
		}
	}
}

func BenchmarkExample(b *testing.B) { benchmark(b, example) }

// benchmark runs processors over batches of 1,000 events.
func benchmark(b *testing.B, transforms string) {
	chain, _ := bind(b, transforms, topic)
	in := slices.Repeat([]change.Change{record(event)}, 1000)
	for b.Loop() {
		batch := change.NewBatch()
		batch.Changes = append(batch.Changes, in...)
		if err := chain.Apply(batch); err != nil || len(batch.Changes) < len(in) {
			b.Fatal(err, batch.Rejected)
		}
		batch.Release()
	}
}

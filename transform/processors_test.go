package transform

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/change"
)

const parseV = "- parse_json: {fields: {v: string}}\n"

func TestMasks(t *testing.T) {
	// The digests of "abc" are the standards' own examples, and the HMAC is from RFC 4231.
	for _, c := range []struct{ settings, value, want string }{
		{"md5, salt: a", "bc", "900150983cd24fb0d6963f7d28e17f72"},
		{"sm3, salt: a", "bc", "66c7f0f462eeedd9d1f2d46bdc10e4e24167c4875cf2f7a2297da02b8f4ba8e0"},
		{"sha512, salt: a", "bc", "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f"},
		{"hmac-sha256, salt: Jefe", "what do ya want for nothing?", "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"},
		{"stars, from: 2, to: 3", "张三丰先生", "张**先生"},
		{"stars, from: 9", "short", "*****"},
		{"stars, before: '@', keep_first: 1", "żółw@x.pl", "ż***@x.pl"},
		{"stars, before: '@'", "no address", "**********"},
		{"stars, after: '.'", "a.b.c", "a.***"},
		{"null", "x", "NULL"},
		{`"null"`, "x", "NULL"},
	} {
		expect(t, c.settings, run(t, parseV+"- mask: {field: v, method: "+c.settings+"}", record(`{"v":"`+c.value+`"}`)), "insert|"+c.want)
	}
	pseudonym := func(salt string) string {
		return run(t, parseV+"- mask: {field: v, method: pseudonym, salt: "+salt+"}", record(`{"v":"Żoe 张-138@ex.io"}`))
	}
	if got := pseudonym("a"); !regexp.MustCompile(`^insert\|[A-Z][a-z]{2} \p{Han}-\d{3}@[a-z]{2}\.[a-z]{2}$`).MatchString(got) || got != pseudonym("a") || got == pseudonym("b") {
		t.Errorf("got the pseudonyms %s, %s and %s", got, pseudonym("a"), pseudonym("b"))
	}
	if _, bound := bind(t, "- mask: {field: mail, method: sha512, salt: a}", people); bound.Output.Columns[1].SQL.Length != 128 {
		t.Errorf("the column is not widened: %+v", bound.Output.Columns[1].SQL)
	}
}

func TestReplace(t *testing.T) {
	for settings, want := range map[string]string{
		`find: a., with: $1`:                                 "$1 A. ab",
		`find: a., with: $1, ignore_case: true`:              "$1 $1 ab",
		`find: '(a)(?P<x>.)', with: '$x$1z$$', regex: true`:  ".az$ A. baz$",
		`find: a., with: '', regex: true, ignore_case: true`: "  ",
	} {
		expect(t, settings, run(t, parseV+"- replace: {field: v, "+settings+"}", record(`{"v":"a. A. ab"}`)), "insert|"+want)
	}
}

func TestVariables(t *testing.T) {
	chain, _ := load(t, `- assign: {set: {s: $source_database + "." + $source_table, t: $target_table, op: $operation, at: $event_time, again: id}, drop: [mail, age]}`)
	chain = chain.In(Setting{Target: func(change.TableName) change.TableName { return change.TableName{Name: "all"} }})
	expect(t, "variables", apply(t, chain, change.Change{Op: change.Delete, Schema: people, Before: person(1), Time: 1e6}),
		"delete|18446744073709551615|shop.people|all|delete|1970-01-01 00:00:01.000000|18446744073709551615")
}

func TestExplodeAndDefaults(t *testing.T) {
	const transforms = `
- parse_json: {explode: items, fields: {id: long, sku: {path: "items[*].sku", type: string}, n: {path: "items[*].n", type: int, default: 1}}}
- filter: (sku ?? "") != "gift"`
	got := run(t, transforms, record(`{"items":[{"sku":"a","n":2},{"sku":"gift"},{"sku":"b"},{}],"id":1}`), record(`{"id":2,"items":[ ]}`), record(`{"id":3}`),
		record(`{"id":4,"items":[{"sku":"c"},{"n":"x"}]}`), record(`{"id":5,"items":7}`), record(`{"items":[`+strings.Repeat("1,", mostRows)+`1]}`))
	expect(t, "explode", got, `insert|1|a|2
insert|1|b|1
insert|1|NULL|1
insert|2|NULL|1
insert|3|NULL|1
parse_json on line 2: field "n": the value does not fit the type int
parse_json on line 2: field "items": the value is not an array
parse_json on line 2: field "items": the record makes more than 50,000 rows`)
}

func TestLearning(t *testing.T) {
	chain, _ := load(t, "- parse_json: {max_fields: 6}\n- mask: {field: mail, method: stars}")
	sample := []change.Change{record(`{"n":1,"none":null,"mail":"a@b"}`), record(`{"n":1.5,"big":123456789012345678901234,"o":{"a":[1]},"ok":true}`)}
	stored := chain.Learn(sample).Update(nil)
	learned, err := LearnedIn(stored)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "types", fmt.Sprint(learned), "map[1:[{n double} {mail string} {big decimal(38,0)} {o json} {ok boolean}]]")
	chain = chain.In(Setting{Learned: learned})
	expect(t, "rows", apply(t, chain, append(sample, record(`{"MAIL":"x"}`), record(`{"":1}`), record(`{"n":9007199254740993}`))...), `insert|1|***|NULL|NULL|NULL
insert|1.5|NULL|123456789012345678901234|{"a":[1]}|1
parse_json on line 1: the new key "MAIL" has the name of another field
parse_json on line 1: the new key "" cannot name a column
parse_json on line 1: field "n": the value does not fit the inferred type double`)

	found, _ := errors.AsType[*Discovery](chain.Apply(&change.Batch{Changes: []change.Change{record(`{"x":1,"y":2}`)}}))
	learned = learned.Plus(found.Fields)
	expect(t, "limit", apply(t, chain.In(Setting{Learned: learned}), record(`{"x":1,"y":2}`)), `parse_json on line 1: the new key "y" would be added past the limit of 6 fields`)
	found, _ = errors.AsType[*Discovery](chain.In(Setting{Learned: learned}).Apply(&change.Batch{Changes: []change.Change{record(`{"x":1.5}`)}}))
	expect(t, "widened", fmt.Sprint(learned.Plus(found.Fields)[1][5]), "{x decimal(38,18)}")
	if update := learned.Update(stored); len(update) != 1 || len(learned.Update(update)) != 0 {
		t.Errorf("got the update %v", update)
	}
}

func TestNewKeys(t *testing.T) {
	document := record(`{"id":1,"props":{"a":1,"b":2,"me@x.io":3}}`)
	with := func(policy string) string {
		return "- parse_json: {keys_at: props, new_keys: " + policy + ", fields: {a: {path: props.a, type: int}}}"
	}
	expect(t, "ignore", run(t, with("ignore"), document), "insert|1")
	expect(t, "fail", run(t, with("fail"), document), "parse_json on line 1: the new key \"b\" is not under `fields`")
	var log bytes.Buffer
	chain, _ := load(t, with("alert"))
	expect(t, "alert", apply(t, chain.In(Setting{Log: slog.New(slog.NewTextHandler(&log, nil))}), document, document), "insert|1\ninsert|1")
	if strings.Count(log.String(), "json alert") != 2 || strings.Contains(log.String(), "x.io") {
		t.Errorf("got the log %s", &log)
	}
	chain, _ = load(t, "- parse_json: {new_keys: add, fields: {mail: {path: user.mail, type: string}}}\n- mask: {field: mail, method: stars}")
	expect(t, "around a mask", fmt.Sprint(chain.Learn([]change.Change{record(`{"id":1,"user":{"mail":"a"}}`)})), "map[1:[{id long}]]")
}

func TestKeyOfTheSink(t *testing.T) {
	const parse = "- parse_json: {fields: {id: long, kind: string}}\n"
	keyed := func(transforms string) *Chain {
		chain, _ := load(t, parse+transforms)
		return chain.In(Setting{Key: []string{"id"}})
	}
	tombstone := change.Change{Op: change.Delete, Sparse: true, Schema: topic, Before: change.Row{change.TextValue(`{"id":1}`)}}
	expect(t, "key", apply(t, keyed("- filter: kind != nil"), tombstone, record(`{"kind":"a"}`)), "delete|1|NULL\nprimary_key: field \"id\": the key is NULL")
	for _, transforms := range []string{"- mask: {field: kind, method: stars}\n- assign: {set: {id: upper(kind)}}", "- assign: {set: {id: now()}}"} {
		if _, err := keyed(transforms).Bind(topic); !strings.Contains(fmt.Sprint(err), "sink.primary_key") {
			t.Errorf("%s: got %v", transforms, err)
		}
	}
}

func TestTraceKnowsWhatIsSecret(t *testing.T) {
	secrets := func(transforms string) string {
		chain, _ := load(t, transforms)
		var places []string
		for _, point := range chain.Trace(topic) {
			var names []string
			for i, secret := range point.Secret {
				if secret {
					names = append(names, point.Schema.Columns[i].Name)
				}
			}
			places = append(places, strings.Join(names, ","))
		}
		return strings.Join(places, " ")
	}
	expect(t, "lineage", secrets(`
- parse_json: {fields: {id: long, user: json, phone: {path: user.phone, type: string}}}
- assign: {set: {n: int(phone), next: n + 1}, drop: [user]}
- assign: {drop: [phone, next]}
- mask: {field: n, method: stars}`), "__value__ user,phone phone,n,next n ")
	expect(t, "misspelt", secrets("- mask: {field: typo, method: stars}"), "__value__")
}

func BenchmarkProcessors(b *testing.B) {
	for _, c := range [][2]string{
		{"parse_json", `- parse_json: {fields: {id: long, email: {path: user.email, type: string}, amount: double}}`},
		{"explode", `- parse_json: {explode: tags, fields: {id: long}}` + "\n- filter: id > 0"},
		{"filter", `- filter: __value__ startsWith "{"`},
		{"sha256", `- mask: {field: __value__, method: sha256, salt: a}`},
		{"hmac", `- mask: {field: __value__, method: hmac-sha256, salt: a}`},
		{"stars", `- mask: {field: __value__, method: stars, keep_first: 3}`},
		{"pseudonym", `- mask: {field: __value__, method: pseudonym, salt: a}`},
		{"replace", `- replace: {field: __value__, find: "http:", with: "https:"}`},
		{"regex", `- replace: {field: __value__, find: 'http:(/+)', with: "https:$1", regex: true}`},
		{"assign", `- assign: {set: {n: len(__value__) * 2, op: $operation}}`},
	} {
		b.Run(c[0], func(b *testing.B) { benchmark(b, c[1]) })
	}
}

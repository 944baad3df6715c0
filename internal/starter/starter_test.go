package starter

import "testing"

func TestFields(t *testing.T) {
	fields, others := Fields([][]byte{
		[]byte(`{"id":1,"ts":1798761600003,"user":{"mail":"a@b.io","tel":"+49 30 1234567"},"pan":"4111 1111 1111 1111","n":1,"a.b":null,"user_tel":true}`),
		[]byte(`{"id":1798761600003,"n":2.5,"at":"2027-01-01T00:00:00Z","seen":{"c@d.io":1},"tags":["x"]}`),
		[]byte(`not JSON`),
	})
	const want = `transforms:
  - parse_json:
      new_keys: alert         # or add, ignore, fail
      fields:
        id: long
        ts: {type: timestamp, format: unix_ms}
        user_mail: {type: string, path: user.mail}   # looks like an e-mail address
        user_tel: {type: string, path: user.tel}   # looks like a phone number
        pan: string   # looks like a card number
        n: double
        a_b: {type: string, path: "[\"a.b\"]"}
        user_tel_2: {type: boolean, path: user_tel}
        at: timestamp
        seen: json   # looks like an e-mail address
        tags: json
  # These fields reach the sink as they are until their masks are switched on:
  # - mask: {field: user_mail, method: sha256, salt: "${SALT}"}
  # - mask: {field: user_tel, method: sha256, salt: "${SALT}"}
  # - mask: {field: pan, method: sha256, salt: "${SALT}"}
  # - mask: {field: seen, method: sha256, salt: "${SALT}"}
`
	if got := transforms(fields); got != want || others != 1 {
		t.Errorf("got %d others and\n%s", others, got)
	}
}

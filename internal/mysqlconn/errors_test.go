package mysqlconn

import "testing"

func TestRedactKeepsNamesAndDropsValues(t *testing.T) {
	for message, want := range map[string]string{
		"Duplicate entry 'secret' for key 't.u'":                              "Duplicate entry ... for key 't.u'",
		"Incorrect integer value: 'a' for column 'b' for column 'n' at row 3": "Incorrect integer value: ... for column 'n' at row 3",
		"Data too long for column 'phone' at row 1":                           "Data too long for column 'phone' at row 1",
		"Column 'id' cannot be null":                                          "Column 'id' cannot be null",
		"Truncated incorrect DOUBLE value: 'secret'":                          "Truncated incorrect DOUBLE value: ...",
	} {
		if got := Redact(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

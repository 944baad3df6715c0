package charset

import "testing"

func TestDecoder(t *testing.T) {
	for _, c := range []struct{ name, in, want string }{
		{"latin1", "caf\xe9 \x80\x81\x9d", "café €\u0081\u009d"},
		{"gbk", "\xb1\xb1\xbe\xa9", "北京"},
		{"gbk", "\xb1", ""},
		{"utf16", "\xfe\xff\xff\xfd\xd8\x3d\xde\x00", "\ufeff\ufffd😀"},
		{"utf16", "\xd8\x3d", ""},
		{"", "\xff", ""},
	} {
		decode, err := Decoder(c.name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := decode([]byte(">"), []byte(c.in))
		if string(got) != ">"+c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s %q: got %q, %v; want %q", c.name, c.in, got, err, c.want)
		}
	}
	if _, err := Decoder("swe7"); err == nil {
		t.Error("a character set without a table was accepted")
	}
}

package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"millrace/internal/fault"
)

type testField struct {
	Name string `yaml:",key"`
	Type string `yaml:"type,shorthand" choices:"long,string"`
}

type testFile struct {
	Name     string        `yaml:"name,required"`
	Password string        `yaml:"password"`
	Tables   []string      `yaml:"tables"`
	Every    time.Duration `yaml:"every"`
	Folder   string        `yaml:"folder,path"`
	Fields   []testField   `yaml:"fields"`
	More     []testField   `yaml:"more"`
	Sink     Section       `yaml:"sink"`
}

func load(t *testing.T, text string) (testFile, string, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "p.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var file testFile
	err := Load(path, &file)
	return file, dir, err
}

func TestAFileIsReadAsItWasTyped(t *testing.T) {
	t.Setenv("SECRET", "a: ${b} #c")
	got, dir, err := load(t, "\ufeffname: 0123\r\npassword: ${SECRET}$${X}\r\ntables: no\r\nevery: 1m\r\nfolder: lake\r\n"+
		"fields: &f\r\n  z: long\r\n  a: {type: string}\r\nmore: {<<: *f, z: string}\r\n---\r\n")
	if err != nil {
		t.Fatal(err)
	}
	want := testFile{
		Name: "0123", Password: "a: ${b} #c${X}", Tables: []string{"no"}, Every: time.Minute, Folder: filepath.Join(dir, "lake"),
		Fields: []testField{{"z", "long"}, {"a", "string"}}, More: []testField{{"a", "string"}, {"z", "string"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEveryMistakeNamesItsLineAndItsFix(t *testing.T) {
	for text, want := range map[string][]string{
		"name: a\ntabels: [x]\nevery: 10": {`p.yaml:2: unknown key "tabels"`, `did you mean "tables"`, "p.yaml:3: every", "unit"},
		"password: x":                     {`"name" is missing`},
		"name: a\nname: b":                {"p.yaml:2", "already set on line 1"},
		"name: ${MILLRACE_UNSET}":         {"MILLRACE_UNSET is not set"},
		"name: a\nfields: {id: lnog}":     {"fields.id", `did you mean "long"`},
		"name: a\ntables:\n  - !shop.tmp": {"p.yaml:3", "quotes"},
		"name: a\ntables: [*.orders]":     {"not valid YAML", "start with *"},
		"name: a\n\tevery: 1s":            {"not valid YAML", "spaces"},
		"name: a\n---\nname: b":           {"second document"},
		"# nothing":                       {"is empty"},
		"name: [a]":                       {"single value"},
		strings.Repeat("#", 9<<20):        {"larger than 8 MiB"},
	} {
		_, _, err := load(t, text)
		if !fault.IsInvalid(err) {
			t.Fatalf("%.40q: got %v", text, err)
		}
		for _, part := range append(want, "\n  fix: ") {
			if !strings.Contains(err.Error(), part) {
				t.Errorf("%.40q: no %q in %v", text, part, err)
			}
		}
	}
}

func TestASectionIsReadByItsType(t *testing.T) {
	file, _, err := load(t, "name: a\nsink:\n  type: mysq\n  user: u\n  pasword: p")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.Sink.Type([]string{"iceberg", "mysql"}); err == nil || !strings.Contains(err.Error(), `did you mean "mysql"`) {
		t.Errorf("got %v", err)
	}
	var settings struct {
		User     string `yaml:"user"`
		Password string `yaml:"password"`
	}
	if err := Decode(file.Sink, &settings); err == nil || !strings.Contains(err.Error(), `p.yaml:5: sink: unknown key "pasword"`) || settings.User != "u" {
		t.Errorf("got %+v, %v", settings, err)
	}
}

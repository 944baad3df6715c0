package testenv

import (
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var (
	//go:embed lake.py
	lakeScript string

	node = &Tool{name: "node", probe: []string{"node", "--version"}, version: `^v[2-9]\d\.`, conda: []string{"nodejs"}}
)

// LakeTable is a table as an independent reader found it. Values are text: Null,
// bytes in hex, floats in their shortest form, and times in UTC with six digits.
type LakeTable struct {
	Columns []string
	Rows    [][]string
}

// PyIcebergTables reads tables with PyIceberg. Each is a location, or database.table
// if env sets ICEBERG_REST_URI.
func PyIcebergTables(t testing.TB, env []string, tables ...string) []LakeTable {
	t.Helper()
	cmd := PyIceberg.Command(t, "python3", append([]string{"-c", lakeScript}, tables...)...)
	cmd.Env = append(cmd.Environ(), env...)
	var found []LakeTable
	must(t, json.Unmarshal([]byte(Start(t, cmd).Succeed(t).Stdout()), &found))
	return found
}

// ClickHouseTables reads table functions, such as icebergLocal('/path'), with the
// ClickHouse that chdb embeds.
func ClickHouseTables(t testing.TB, functions ...string) []LakeTable {
	t.Helper()
	node.Need(t)
	dir, err := cached("chdb-3.4", func(dir string) error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		_, err := setUp(dir, filepath.Join(node.bin, "npm"), "install", "--ignore-scripts", "--prefix", dir, "chdb@3.4")
		return err
	})
	if err != nil && os.Getenv("CI") != "true" {
		must(t, (&Tool{name: "chdb", err: err}).recordSkip())
		t.Skipf("chdb cannot be had: %v", err)
	}
	must(t, err)
	var queries, files []string
	for _, function := range functions {
		file := filepath.Join(t.TempDir(), "rows.arrow")
		files = append(files, file)
		queries = append(queries, "SELECT * FROM "+function+" INTO OUTFILE '"+strings.ReplaceAll(file, "'", `\'`)+
			"' FORMAT Arrow SETTINGS output_format_arrow_string_as_string = 0")
	}
	const script = `const session = new (require("chdb").Session)(); for (const query of process.argv.slice(1)) session.query(query); session.cleanup()`
	cmd := exec.Command(filepath.Join(node.bin, "node"), append([]string{"-e", script}, queries...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	Start(t, cmd).Succeed(t)
	return PyIcebergTables(t, nil, files...)
}

package main

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryExampleLoads(t *testing.T) {
	for _, name := range []string{"SOURCE_PASSWORD", "SINK_PASSWORD", "SALT", "CATALOG_TOKEN"} {
		t.Setenv(name, "example")
	}
	examples, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range examples {
		if _, err := load(path, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	}
}

func TestAWrongCommandLineExitsWith2(t *testing.T) {
	for _, line := range []string{"rnu x.yaml", "run", "run missing.yaml", "run x.yaml --recopy --accept-change", "check x.yaml --format xml", "position set x.yaml"} {
		var stdout, stderr strings.Builder
		if status := execute(t.Context(), strings.Fields(line), &stdout, &stderr); status != exitInvalid || !strings.Contains(stderr.String(), "  fix: ") || stdout.Len() > 0 {
			t.Errorf("%s: status %d, output %q, errors %q", line, status, &stdout, &stderr)
		}
	}
}

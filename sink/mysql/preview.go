package mysql

import (
	"context"

	"millrace/ddl/render"
	"millrace/internal/change"
)

// Definition implements sink.Previewer.
func (s *Sink) Definition(ctx context.Context, table *change.Schema) (string, error) {
	to, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	defer to.Close()
	return render.CreateTable(to.dialect, table)
}

// Sandbox returns a sink on the same server that keeps its state in the given
// database, and takes over no table that holds rows.
func (s *Sink) Sandbox(pipeline, database string) *Sink {
	config := s.config
	config.StateSchema, config.Existing = database, ""
	return New(pipeline, config, s.log)
}

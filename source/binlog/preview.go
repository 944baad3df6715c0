package binlog

import (
	"time"

	"millrace/internal/change"
	"millrace/source"
)

// Preview implements source.Previewer: the binlog from a time, or else the tables.
func (s *Source) Preview(from time.Time, only change.Patterns) source.Source {
	config := s.config
	if config.Mode, config.Start = CopyOnly, nil; !from.IsZero() {
		config.Mode, config.Start = StreamOnly, &source.Start{Time: from}
	}
	if len(only) > 0 {
		config.Tables = only
		for _, pattern := range s.config.Tables {
			if pattern.Excludes() {
				config.Tables = append(config.Tables, pattern)
			}
		}
	}
	return New(config, s.log)
}

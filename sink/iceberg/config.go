package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// Config is the `sink` section.
type Config struct {
	Lake    lake.Config `yaml:",inline"`
	Catalog *Catalog    `yaml:"catalog"`
	// Table, if set, is where the one table or topic goes.
	Table         string      `yaml:"table"`
	Settings      Settings    `yaml:",inline"`
	Tables        []TableRule `yaml:"tables"`
	FormatVersion int         `yaml:"format_version"`
	Retention     Retention   `yaml:"retention"`
	StateSchema   string      `yaml:"state_schema"`
}

// Settings shape one table.
type Settings struct {
	PartitionBy []Partition `yaml:"partition_by"`
	// PrimaryKey stands in for the source's key.
	PrimaryKey []string `yaml:"primary_key"`
	// Version names a column: among rows of one key, the greater value wins.
	Version string `yaml:"version"`
}

// TableRule gives some tables partitions of their own.
type TableRule struct {
	Match       change.Patterns `yaml:"match,required"`
	PartitionBy []Partition     `yaml:"partition_by"`
}

// Retention bounds the history of the tables that the sink has created.
type Retention struct {
	Snapshots int           `yaml:"snapshots"`
	Age       time.Duration `yaml:"age"`
	// Orphans is the age at which a file of ours that no snapshot lists is removed.
	Orphans time.Duration `yaml:"orphans"`
}

func (r Retention) withDefaults() Retention {
	return Retention{cmp.Or(r.Snapshots, 360), cmp.Or(r.Age, 5*24*time.Hour), cmp.Or(r.Orphans, 3*24*time.Hour)}
}

var tableName = regexp.MustCompile(`^[\pL\pN_$-]+\.[\pL\pN_$-]+$`)

// Validate checks what can be checked without the store.
func (c *Config) Validate() error {
	switch {
	case c.Lake.Warehouse == "" && (c.Catalog == nil || c.Catalog.Type != "rest"):
		return fault.Fix(errors.New("`warehouse` is missing"), "give a folder, s3://bucket/path or oss://bucket/path")
	case c.Table != "" && !tableName.MatchString(c.Table):
		return fault.Fix(fmt.Errorf("`table` is %q", c.Table), "name it like analytics.events, with letters, digits, _ and -")
	case c.FormatVersion != 0 && c.FormatVersion != 2 && c.FormatVersion != 3:
		return fault.Fix(fmt.Errorf("`format_version` is %d", c.FormatVersion), "write 2, or 3 for deletion vectors")
	case c.Retention.Snapshots < 0:
		return fault.Fix(errors.New("`retention.snapshots` is negative"), "keep at least 1")
	case c.Retention.Orphans != 0 && c.Retention.Orphans < max(time.Hour, 10*c.Lake.CommitEvery):
		return fault.Fix(errors.New("`retention.orphans` could remove the files of a commit that is under way"), "allow at least 1h, and ten times `commit_every`")
	}
	return nil
}

var errOneTable = fault.Invalid(fault.Fix(errors.New("`table` names one table, and the source has several"), "remove `table`; `routes` can rename or merge them"))

// nameOf returns the lake's name for a target.
func (c *Config) nameOf(target change.TableName) (change.TableName, error) {
	switch {
	case c.Table != "":
		return change.ParseTableName(c.Table), nil
	case target.Database == "":
		return target, fault.Invalid(fault.Fix(fmt.Errorf("the sink has no table for %s", target), "set `table`, such as analytics.events"))
	}
	return target, nil
}

// settingsOf returns the sink's settings, with the partitions of the first matching rule.
func (c *Config) settingsOf(name change.TableName) Settings {
	settings := c.Settings
	if at := slices.IndexFunc(c.Tables, func(rule TableRule) bool { return rule.Match.Selects(name) }); at >= 0 {
		settings.PartitionBy = c.Tables[at].PartitionBy
	}
	return settings
}

package ddl

import (
	"cmp"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Rule says what to do with a kind of DDL. Alert is Ignore with a warning.
type Rule string

// The rules.
const (
	Apply  Rule = "apply"
	Ignore Rule = "ignore"
	Alert  Rule = "alert"
	Fail   Rule = "fail"
)

// UnmarshalText reads a rule's name.
func (r *Rule) UnmarshalText(text []byte) error {
	if *r = Rule(text); !slices.Contains([]Rule{Apply, Ignore, Alert, Fail}, *r) {
		return fault.Fix(fmt.Errorf("unknown rule %q", text), "write apply, ignore, alert or fail")
	}
	return nil
}

// KindRules holds a rule for each kind of DDL.
type KindRules struct {
	CreateTable   Rule `yaml:"create_table"`
	DropTable     Rule `yaml:"drop_table"`
	RenameTable   Rule `yaml:"rename_table"`
	TruncateTable Rule `yaml:"truncate_table"`
	AddColumn     Rule `yaml:"add_column"`
	DropColumn    Rule `yaml:"drop_column"`
	RenameColumn  Rule `yaml:"rename_column"`
	ModifyColumn  Rule `yaml:"modify_column"`
	Index         Rule `yaml:"index"`
	Partition     Rule `yaml:"partition"`
}

func (k *KindRules) of(kind Kind) Rule {
	return map[Kind]Rule{
		CreateTable: k.CreateTable, DropTable: k.DropTable, RenameTable: k.RenameTable, TruncateTable: k.TruncateTable,
		AddColumn: k.AddColumn, DropColumn: k.DropColumn, RenameColumn: k.RenameColumn, ModifyColumn: k.ModifyColumn,
		Index: k.Index, Partition: k.Partition,
	}[kind]
}

// Rules is the `ddl` section of a pipeline file.
type Rules struct {
	KindRules `yaml:",inline"`
	Tables    []TableRules `yaml:"tables"`
}

// TableRules overrides rules for the tables that match a pattern.
type TableRules struct {
	Pattern   change.Pattern `yaml:",key"`
	KindRules `yaml:",inline"`
}

// For returns the first rule that is set for the table and the kind.
func (r *Rules) For(table change.TableName, kind Kind) Rule {
	for _, t := range r.Tables {
		if rule := t.of(kind); rule != "" && (change.Patterns{t.Pattern}).Selects(table) {
			return rule
		}
	}
	return cmp.Or(r.of(kind), Apply)
}

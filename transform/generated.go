package transform

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// generatedFrom lists the IDs of the columns that the source computes a column
// from, at any depth.
func generatedFrom(table *change.Schema, id int) []int {
	ids := []int{id}
	for i := 0; i < len(ids); i++ {
		at := table.FindID(ids[i])
		if at < 0 || table.Columns[at].SQL == nil {
			continue
		}
		expression := strings.ToLower(table.Columns[at].SQL.Generated)
		for _, column := range table.Columns {
			quoted := "`" + strings.ReplaceAll(strings.ToLower(column.Name), "`", "``") + "`"
			if strings.Contains(expression, quoted) && !slices.Contains(ids, column.ID) {
				ids = append(ids, column.ID)
			}
		}
	}
	return ids[1:]
}

// checkGenerated refuses an output field that shows a masked one by way of a
// generated column: the source computed that from the value before its mask.
func (b *binder) checkGenerated(output field) error {
	for _, masked := range b.bound.masked {
		for _, secret := range masked.roots {
			for _, shown := range output.roots {
				derived := slices.Contains(generatedFrom(b.in, shown.column), secret.column)
				document := len(shown.path) == 0 && slices.Contains(generatedFrom(b.in, secret.column), shown.column) &&
					b.in.Columns[b.in.FindID(shown.column)].Type == change.JSON
				if derived || document {
					return fault.Fix(fmt.Errorf("%q is masked, but %q reaches the sink, and the source generates one from the other", masked.Name, output.Name),
						"mask %q too, or drop it with `assign`", output.Name)
				}
			}
		}
	}
	return nil
}

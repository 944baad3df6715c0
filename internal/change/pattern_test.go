package change

import "testing"

func TestPatterns(t *testing.T) {
	var patterns Patterns
	for _, text := range []string{"!shop.tmp_*", "shop.*", "log_*.a+b", "users"} {
		var p Pattern
		if err := p.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		patterns = append(patterns, p)
	}
	for table, want := range map[TableName]bool{
		{"shop", "orders"}: true, {"shop", "a.b"}: true, {"shop", "tmp_1"}: false, {"Shop", "orders"}: false, {"shop2", "orders"}: false,
		{"log_1", "a+b"}: true, {"log_1", "aab"}: false, {"any", "users"}: true, {"", "users"}: true,
	} {
		if patterns.Selects(table) != want {
			t.Errorf("%s: selected is %v", table, !want)
		}
	}
	if !patterns[:1].Selects(TableName{"any", "t"}) || patterns[:2].Reaches("other") {
		t.Error("exclusions alone start from every table, and inclusions from none")
	}
}

func TestKeysOfTablesAreDistinct(t *testing.T) {
	if (TableName{"a.b", "c"}).Key() == (TableName{"a", "b.c"}).Key() {
		t.Error("two tables share a key")
	}
}

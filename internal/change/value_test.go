package change

import (
	"bytes"
	"math"
	"testing"
)

func TestValuesOfDifferentKindsDiffer(t *testing.T) {
	values := []Value{Null, IntValue(0), UintValue(0), FloatValue(0), TextValue(""), IntValue(1), TextValue("a"), TextValue("b")}
	for i, a := range values {
		for j, b := range values {
			if a.Equal(b) != (i == j) {
				t.Errorf("values %d and %d: Equal is %v", i, j, a.Equal(b))
			}
		}
	}
	if !TextValue("ab").Equal(BytesValue([]byte("ab"))) || !NoLabel.Equal(TextValue("")) || TextValue("").IsNoLabel() {
		t.Error("text compares by its bytes, and only NoLabel is no label")
	}
}

func TestKeysSortLikeTheirValues(t *testing.T) {
	ascending := []Row{
		{IntValue(math.MinInt64), TextValue("")}, {IntValue(-1), TextValue("z")}, {IntValue(0), TextValue("a")},
		{IntValue(0), TextValue("a\x00")}, {IntValue(0), TextValue("a\x00\x00")}, {IntValue(0), TextValue("a\x01")}, {IntValue(256), TextValue("")},
	}
	for i := range ascending[1:] {
		if a, b := ascending[i].AppendKey(nil, []int{0, 1}), ascending[i+1].AppendKey(nil, []int{0, 1}); bytes.Compare(a, b) >= 0 {
			t.Errorf("key %d does not sort before the next", i)
		}
	}
	split, other := Row{TextValue("a"), TextValue("bc")}, Row{TextValue("ab"), TextValue("c")}
	if bytes.Equal(split.AppendKey(nil, []int{0, 1}), other.AppendKey(nil, []int{0, 1})) {
		t.Error("the boundary between two columns is lost")
	}
}

func TestText(t *testing.T) {
	for want, c := range map[string]struct {
		column Column
		value  Value
	}{
		"2021-07-00":              {Column{Type: Date}, Calendar{Year: 2021, Month: 7}.Value()},
		"9999-12-31 23:59:59.120": {Column{Type: DateTime, Scale: 3}, Calendar{9999, 12, 31, 23, 59, 59, 120000}.Value()},
		"0000-00-00 00:00:00":     {Column{Type: Timestamp}, IntValue(ZeroTimestamp)},
		"1969-12-31 23:59:59.9":   {Column{Type: Timestamp, Scale: 1}, IntValue(-100_000)},
		"-838:59:59.000001":       {Column{Type: Time, Scale: 6}, IntValue(-(838*3600+59*60+59)*1e6 - 1)},
		"18446744073709551615":    {Column{Type: ULong}, UintValue(math.MaxUint64)},
		"0.1":                     {Column{Type: Float}, FloatValue(float64(float32(0.1)))},
	} {
		if got := string(c.column.AppendText(nil, c.value)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestARecycledBatchHandsOutNulls(t *testing.T) {
	for range 3 {
		batch := NewBatch()
		for range 5000 {
			row := batch.NewRow(3)
			if !row[0].IsNull() || !row[2].IsNull() {
				t.Fatal("a new row holds an old value")
			}
			row[0], row[2] = IntValue(1), batch.CopyBytes([]byte("abc"))
		}
		if size := batch.Size(); size != 5000*(3*16+3) || batch.Footprint() < size {
			t.Errorf("size %d, footprint %d", size, batch.Footprint())
		}
		batch.Release()
	}
}

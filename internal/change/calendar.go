package change

import (
	"math"
	"time"
)

// ZeroTimestamp is MySQL's TIMESTAMP '0000-00-00 00:00:00', which is no instant.
const ZeroTimestamp = math.MinInt64

// Calendar is a date and time of day with no zone. Unlike time.Time it holds
// what MySQL holds: zero dates, zero months and the 30th of February.
type Calendar struct {
	Year, Month, Day, Hour, Minute, Second, Micro int
}

// CalendarOf reads t's clock in its own location.
func CalendarOf(t time.Time) Calendar {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return Calendar{year, int(month), day, hour, minute, second, t.Nanosecond() / 1000}
}

// Value packs c the way MySQL does, so that packed values sort by time and the
// zero date is 0.
func (c Calendar) Value() Value {
	date := int64(c.Year*13+c.Month)<<5 | int64(c.Day)
	clock := int64(c.Hour)<<12 | int64(c.Minute)<<6 | int64(c.Second)
	return IntValue((date<<17|clock)<<24 | int64(c.Micro))
}

// Calendar unpacks a Date or DateTime value.
func (v Value) Calendar() Calendar {
	n := v.Int()
	months, clock := int(n>>46), int(n>>24&(1<<17-1))
	return Calendar{months / 13, months % 13, int(n >> 41 & 31), clock >> 12, clock >> 6 & 63, clock & 63, int(n & (1<<24 - 1))}
}

// Time returns c in UTC, and whether that day exists.
func (c Calendar) Time() (time.Time, bool) {
	t := time.Date(c.Year, time.Month(c.Month), c.Day, c.Hour, c.Minute, c.Second, c.Micro*1000, time.UTC)
	_, month, day := t.Date()
	return t, int(month) == c.Month && day == c.Day
}

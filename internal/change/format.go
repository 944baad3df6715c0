package change

import (
	"math"
	"strconv"
	"time"
)

// AppendText appends v, which is not NULL, as MySQL reads it back: timestamps in
// UTC, floats in their shortest exact form, and text and bytes as they are.
func (c *Column) AppendText(dst []byte, v Value) []byte {
	switch c.Type {
	case Boolean, Int, Long:
		return strconv.AppendInt(dst, v.Int(), 10)
	case ULong:
		return strconv.AppendUint(dst, v.Uint(), 10)
	case Float:
		return strconv.AppendFloat(dst, v.Float(), 'g', -1, 32)
	case Double:
		return strconv.AppendFloat(dst, v.Float(), 'g', -1, 64)
	case Date:
		return v.Calendar().appendDate(dst)
	case DateTime:
		return v.Calendar().appendDateTime(dst, c.Scale)
	case Timestamp:
		if v.Int() == ZeroTimestamp {
			return Calendar{}.appendDateTime(dst, c.Scale)
		}
		return CalendarOf(time.UnixMicro(v.Int()).UTC()).appendDateTime(dst, c.Scale)
	case Time:
		micros := v.Int()
		if micros < 0 {
			dst, micros = append(dst, '-'), -micros
		}
		seconds := int(micros / 1e6)
		return Calendar{Hour: seconds / 3600, Minute: seconds / 60 % 60, Second: seconds % 60, Micro: int(micros % 1e6)}.appendClock(dst, c.Scale)
	default:
		return append(dst, v.Bytes()...)
	}
}

func (c Calendar) appendDate(dst []byte) []byte {
	dst = append(AppendDigits(dst, c.Year, 4), '-')
	dst = append(AppendDigits(dst, c.Month, 2), '-')
	return AppendDigits(dst, c.Day, 2)
}

func (c Calendar) appendDateTime(dst []byte, scale int) []byte {
	return c.appendClock(append(c.appendDate(dst), ' '), scale)
}

func (c Calendar) appendClock(dst []byte, scale int) []byte {
	dst = append(AppendDigits(dst, c.Hour, 2), ':')
	dst = append(AppendDigits(dst, c.Minute, 2), ':')
	dst = AppendDigits(dst, c.Second, 2)
	if scale == 0 {
		return dst
	}
	dst = AppendDigits(append(dst, '.'), c.Micro, 6)
	return dst[:len(dst)-6+scale]
}

// AppendDigits appends n, which is not negative, with leading zeros up to width.
func AppendDigits(dst []byte, n, width int) []byte {
	var digits [20]byte
	at := len(digits)
	for ; n > 0 || width > 0; n, width = n/10, width-1 {
		at--
		digits[at] = byte('0' + n%10)
	}
	return append(dst, digits[at:]...)
}

// FloatValue returns a stored float as the column shows it. FLOAT(M,D) rounds each
// value that it is given, but not those that an ALTER TABLE found in place.
func (c *Column) FloatValue(f float64) Value {
	if c.SQL == nil || c.SQL.Length == 0 {
		return FloatValue(f)
	}
	whole, unit := math.Floor(f), math.Pow10(c.SQL.Decimals)
	if f = whole + math.RoundToEven((f-whole)*unit)/unit; c.Type == Float {
		f = float64(float32(f))
	}
	return FloatValue(f)
}

package rows

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
)

func (c *column) temporal(in *input) (change.Value, error) {
	switch c.kind {
	case mysql.MYSQL_TYPE_YEAR:
		if year := in.length(1); year > 0 {
			return change.IntValue(int64(1900 + year)), nil
		}
		return change.IntValue(0), nil
	case mysql.MYSQL_TYPE_DATE:
		n := in.length(3)
		return change.Calendar{Year: n >> 9, Month: n >> 5 & 15, Day: n & 31}.Value(), nil
	case mysql.MYSQL_TYPE_DATETIME2:
		return change.IntValue(c.packed(in, 5)), nil
	case mysql.MYSQL_TYPE_TIME2:
		return change.IntValue(unpackTime(c.packed(in, 3))), nil
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		seconds, width := int64(in.bigEndian(4)), (c.scale+1)/2
		return timestamp(seconds*1e6 + int64(in.bigEndian(width))*fractionUnit[width&3]), nil

	// The formats of MySQL 5.5, which tables keep until they are rebuilt.
	case mysql.MYSQL_TYPE_TIMESTAMP:
		return timestamp(int64(in.littleEndian(4)) * 1e6), nil
	case mysql.MYSQL_TYPE_DATETIME: // YYYYMMDDhhmmss
		n := int(in.littleEndian(8))
		return change.Calendar{Year: n / 1e10, Month: n / 1e8 % 100, Day: n / 1e6 % 100, Hour: n / 1e4 % 100, Minute: n / 100 % 100, Second: n % 100}.Value(), nil
	case mysql.MYSQL_TYPE_TIME: // hhmmss
		n := int64(in.littleEndian(3)<<40) >> 40
		return change.IntValue((n/1e4*3600 + n/100%100*60 + n%100) * 1e6), nil
	}
	return change.Null, fmt.Errorf("the binlog has the unknown type %d", c.kind)
}

// fractionUnit gives the microseconds in one step of a fraction of that many bytes.
var fractionUnit = [4]int64{0, 10_000, 100, 1}

// packed reads a DATETIME or a TIME. With its fraction it is one number, offset by
// its top bit so that it sorts. The result has the microseconds in its low 24 bits.
func (c *column) packed(in *input, wholeWidth int) int64 {
	width := (c.scale + 1) / 2 & 3
	n := int64(in.bigEndian(wholeWidth+width) - 1<<(8*(wholeWidth+width)-1))
	sign := int64(1)
	if n < 0 {
		sign, n = -1, -n
	}
	return sign * (n>>(8*width)<<24 | n&(1<<(8*width)-1)*fractionUnit[width])
}

func unpackTime(packed int64) int64 {
	if packed < 0 {
		return -unpackTime(-packed & (1<<63 - 1))
	}
	clock := packed >> 24
	return (clock>>12*3600+clock>>6&63*60+clock&63)*1e6 + packed&(1<<24-1)
}

func timestamp(micros int64) change.Value {
	if micros == 0 {
		return change.IntValue(change.ZeroTimestamp)
	}
	return change.IntValue(micros)
}

package mysqlrow

import (
	"bytes"
	"strconv"
)

// AppendJSONDouble spells a double as MySQL does inside JSON: the shortest digits
// that read back, with an exponent only beyond 15 places, and never as an integer.
func AppendJSONDouble(dst []byte, f float64) []byte {
	var buffer [32]byte
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(exponentText))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	const places = 15
	if exponent < -places || exponent >= places && len(fraction) <= exponent {
		return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
	}
	if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); len(fraction) <= exponent {
		dst = append(dst, ".0"...)
	}
	return dst
}

package dirty

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"millrace/internal/fault"
)

// Config is the `dirty` section.
type Config struct {
	Limit Limit `yaml:"limit,required"`
	// To is a folder. Topic is on the source's brokers, or else on Brokers.
	To      string   `yaml:"to,path"`
	Topic   string   `yaml:"topic"`
	Brokers []string `yaml:"brokers"`
}

// Validate checks that there is one place.
func (c *Config) Validate() error {
	if (c.To == "") == (c.Topic == "") || strings.Contains(c.To, "://") || c.To != "" && c.Brokers != nil {
		return fault.Fix(errors.New("dirty records need one place"), "give a local folder, as in `to: ./dirty`, or a `topic`")
	}
	return nil
}

// Limit is the most records that the place may hold.
type Limit int64

// UnmarshalText reads a count or "unlimited".
func (l *Limit) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if string(text) == "unlimited" {
		n = math.MaxInt64
	} else if err != nil || n < 0 {
		return fault.Fix(fmt.Errorf("%q is not a limit", text), "write a number of records, or unlimited")
	}
	*l = Limit(n)
	return nil
}

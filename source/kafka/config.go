package kafka

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Config is the `source` section.
type Config struct {
	Connection `yaml:",inline"`
	// Exactly one of these names what is read.
	Topic   string   `yaml:"topic"`
	Topics  []string `yaml:"topics"`
	Pattern string   `yaml:"topic_pattern"`

	Start Start  `yaml:"start"`
	Group string `yaml:"group"`
	// SessionTimeout is how long the group waits for a member that has gone silent.
	SessionTimeout time.Duration `yaml:"session_timeout"`

	Fields     []Field `yaml:"fields"`
	KeyType    string  `yaml:"key_type" choices:"string,bytes"`
	ValueType  string  `yaml:"value_type" choices:"string,bytes"`
	Tombstones string  `yaml:"tombstones" choices:"delete,skip"`

	Format   string    `yaml:"format" choices:"text,json,csv,avro,debezium,canal"`
	CSV      *CSV      `yaml:"csv"`
	Registry *Registry `yaml:"registry"`
	// Tables selects among the envelopes of a topic that carries several tables.
	Tables change.Patterns `yaml:"tables"`

	// Keyed says that the sink has a primary key, and so can update and delete.
	Keyed bool
}

// severalTopics is the table that the records of several topics form.
const severalTopics = "topics"

// Table returns the name under which routes and processors know the records.
func (c *Config) Table() change.TableName {
	if c.Topic == "" {
		return change.TableName{Name: severalTopics}
	}
	return change.TableName{Name: c.Topic}
}

// HasDocuments reports whether __value__ is a JSON document, whatever the format was.
func (c *Config) HasDocuments() bool {
	return c.Format != "" && c.Format != "text" && (len(c.Fields) == 0 || slices.Contains(c.Fields, valueField))
}

func (c *Config) isEnvelope() bool { return c.Format == "debezium" || c.Format == "canal" }

// Reads reports whether a topic is, or would be, among those that are read.
func (c *Config) Reads(topic string) bool {
	pattern, err := regexp.Compile("^(?:" + c.Pattern + ")$")
	return slices.Contains(c.names(), topic) || err == nil && pattern.MatchString(topic)
}

// names lists the topics, or none for a pattern.
func (c *Config) names() []string {
	if c.Topic != "" {
		return []string{c.Topic}
	}
	return c.Topics
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func checkTopic(name string) error {
	if topicName.MatchString(name) {
		return nil
	}
	return fault.Fix(fmt.Errorf("%q is not a topic's name", name), "use letters, digits, dots, dashes and underscores; for several, write `topics: [a, b]` or `topic_pattern`")
}

// Validate checks what can be checked without a broker.
func (c *Config) Validate() error {
	if len(c.Brokers) == 0 {
		return fault.Fix(errors.New("`brokers` is empty"), "give at least one, as host:9092")
	}
	for _, broker := range c.Brokers {
		if _, _, err := net.SplitHostPort(broker); err != nil || strings.ContainsAny(broker, ", /") {
			return fault.Fix(fmt.Errorf("%q is not a broker's address", broker), "write a list such as [one:9092, two:9092]")
		}
	}
	if min(len(c.Topic), 1)+min(len(c.Topics), 1)+min(len(c.Pattern), 1) != 1 {
		return fault.Fix(errors.New("the source must name its topics in one way"), "give one of `topic`, `topics` and `topic_pattern`")
	}
	for _, name := range c.names() {
		if err := checkTopic(name); err != nil {
			return err
		}
	}
	if _, err := regexp.Compile(c.Pattern); err != nil {
		return fault.Fix(fmt.Errorf("topic_pattern: %w", err), `write a regular expression, such as "events-.*"`)
	}
	for i, field := range c.Fields {
		if slices.Index(c.Fields, field) != i {
			return fault.Fix(fmt.Errorf("`fields` lists %s twice", fieldNames[field]), "keep one")
		}
	}
	switch {
	case (c.Format == "csv") != (c.CSV != nil):
		return fault.Fix(errors.New("`format: csv` and `csv` go together"), "write both, as in `csv: {columns: [id, name]}`")
	case (c.Format == "avro") != (c.Registry != nil):
		return fault.Fix(errors.New("`format: avro` and `registry` go together"), "write both, as in `registry: http://host:8081`")
	case len(c.Tables) > 0 && !c.isEnvelope():
		return fault.Fix(errors.New("`tables` selects among envelopes"), "remove it, or set `format` to debezium or canal")
	case !c.Keyed && (c.isEnvelope() || c.Tombstones == "delete"):
		return fault.Fix(errors.New("the topic holds deletes, and the sink has no key to find their rows by"), "add `primary_key` to the sink")
	}
	return nil
}

// Start is where a read begins. The zero value is the earliest record.
type Start struct {
	Latest bool
	Time   time.Time
	// Offsets is by "events/0", or by "0" for that partition of every topic.
	Offsets map[string]int64
}

var givenOffset = regexp.MustCompile(`^((?:[A-Za-z0-9._-]+/)?\d{1,9}) *[:=] *(\d{1,18})$`)

// UnmarshalText reads earliest, latest, a time or a list of offsets.
func (s *Start) UnmarshalText(text []byte) error {
	*s = Start{Latest: string(text) == "latest"}
	if s.Latest || string(text) == "earliest" {
		return nil
	}
	var ok bool
	if s.Time, ok = change.ParseTime(string(text)); ok {
		return nil
	}
	s.Offsets = map[string]int64{}
	for item := range strings.SplitSeq(string(text), ",") {
		match := givenOffset.FindStringSubmatch(strings.TrimSpace(item))
		if match == nil {
			return fault.Fix(fmt.Errorf("%q is not a starting point", text),
				`write earliest, latest, a time such as 2026-05-01T08:00:00+08:00, or offsets such as "events/0:120, events/1:97"`)
		}
		s.Offsets[match[1]], _ = strconv.ParseInt(match[2], 10, 64)
	}
	return nil
}

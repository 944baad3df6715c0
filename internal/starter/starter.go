// Package starter writes a first pipeline file, from two addresses and a sample.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"millrace/internal/fault"
)

// End is the address of a source or a sink.
type End struct {
	// Type is kafka, mysql or iceberg.
	Type string
	// Host is empty for a warehouse. Path is a topic, a database or a warehouse.
	Host, Path, User, SASL string
	TLS                    bool
}

// The variables that a written file takes its passwords from.
const SourcePassword, sinkPassword = "SOURCE_PASSWORD", "SINK_PASSWORD"

// ParseEnd reads kafka://host/topic or mysql://user@host/database. All else is a warehouse.
func ParseEnd(text string) (End, error) {
	scheme, _, _ := strings.Cut(text, "://")
	if scheme != "kafka" && scheme != "mysql" {
		return End{Type: "iceberg", Path: text}, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") == "" {
		return End{}, fault.Fix(errors.New("an address lacks its host, or its topic or database"), "write kafka://host:9092/topic or mysql://user@host:3306/database")
	}
	if _, given := u.User.Password(); given {
		return End{}, fault.Fix(errors.New("an address holds a password"), "leave it out, and set %s or %s", SourcePassword, sinkPassword)
	}
	end := End{Type: scheme, Host: u.Host, Path: strings.Trim(u.Path, "/"), User: u.User.Username(), TLS: u.Query().Get("tls") == "true"}
	if scheme == "kafka" && u.Port() == "" {
		end.Host += ":9092"
	}
	if scheme == "kafka" && end.User != "" {
		end.SASL = cmp.Or(u.Query().Get("sasl"), "plain")
	}
	return end, nil
}

var (
	plainValue = regexp.MustCompile(`^[\pL_./][\pL\pN_./-]*$`)
	notInTable = regexp.MustCompile(`[^\pL\pN_]+`)
)

// quote writes a value so that YAML reads it back as it is.
func quote(text string) string {
	if plainValue.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}

// File returns the text of a pipeline. The fields are those of a topic.
func File(from, to End, fields []Field) string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	connection := func(end End, password string) {
		line("  type: %s", end.Type)
		if end.Type == "mysql" {
			line("  address: %s\n  user: %s\n  password: ${%s}", quote(end.Host), quote(cmp.Or(end.User, "root")), password)
		}
		if end.TLS {
			line("  tls: true")
		}
	}
	name := cmp.Or(strings.Trim(notInTable.ReplaceAllString(from.Path, "_"), "_"), "pipeline")
	name = string([]rune(name)[:min(len([]rune(name)), 64)])
	line("# Next: millrace check, millrace simulate and millrace run, each with this file.\nname: %s\nsource:", quote(name))
	if connection(from, SourcePassword); from.Type == "kafka" {
		line("  brokers: [%s]\n  topic: %s\n  start: earliest             # or latest, or a time", quote(from.Host), quote(from.Path))
		if from.SASL != "" {
			line(`  sasl: {mechanism: %s, user: %s, password: "${%s}"}`, quote(from.SASL), quote(from.User), SourcePassword)
		}
	} else {
		line("  tables: [%s]", quote(from.Path+".*"))
		if to.Type == "mysql" && to.Path != from.Path {
			line("routes:\n  - {from: %s, to: %s}", quote(from.Path+".*"), quote(to.Path+".*"))
		}
	}
	out.WriteString(transforms(fields))
	line("# dirty: {limit: 1000, to: ./dirty}   # without this, the first bad record stops the pipeline\nsink:")
	database := to.Path
	if connection(to, sinkPassword); to.Type == "iceberg" {
		line("  warehouse: %s", quote(to.Path))
		database = "analytics"
	}
	if from.Type == "kafka" {
		line("  table: %s\n  # primary_key: [id]         # to upsert instead of append", quote(database+"."+name))
	}
	return out.String()
}

func transforms(fields []Field) string {
	if len(fields) == 0 {
		return ""
	}
	text, masks := "transforms:\n  - parse_json:\n      new_keys: alert         # or add, ignore, fail\n      fields:\n", ""
	for _, f := range fields {
		settings := quote(f.Type)
		if f.Format != "" {
			settings += ", format: " + f.Format
		}
		if f.Path != f.Name {
			settings += ", path: " + quote(f.Path)
		}
		if settings != quote(f.Type) {
			settings = "{type: " + settings + "}"
		}
		if text += "        " + quote(f.Name) + ": " + settings; f.Personal != "" {
			text += "   # looks like " + f.Personal
			masks += fmt.Sprintf("  # - mask: {field: %s, method: sha256, salt: \"${SALT}\"}\n", quote(f.Name))
		}
		text += "\n"
	}
	if masks != "" {
		masks = "  # These fields reach the sink as they are until their masks are switched on:\n" + masks
	}
	return text + masks
}

package kafka

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/big"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/google/uuid"
	"github.com/twmb/avro"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/tlsconfig"
)

// Registry is a schema registry with Confluent's API.
type Registry struct {
	URL      string            `yaml:"url,required,shorthand"`
	User     string            `yaml:"user"`
	Password string            `yaml:"password"`
	TLS      *tlsconfig.Config `yaml:"tls"`
}

// Validate keeps passwords out of the address, which messages show.
func (r *Registry) Validate() error {
	if u, err := url.Parse(r.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return fault.Fix(errors.New("`url` is not a registry's address"), "write it like https://host:8081, and give `user` and `password` apart")
	}
	return nil
}

// registered is a schema as the registry has it.
type registered struct {
	Schema     string
	SchemaType string
	References []struct {
		Subject string
		Version int
	}
}

var errNotRegistered = errors.New("the registry does not have it")

func (r *Registry) check(ctx context.Context) error {
	if _, err := r.get(ctx, "/schemas/ids/1"); !errors.Is(err, errNotRegistered) {
		return err
	}
	return nil
}

func (r *Registry) get(ctx context.Context, path string) (found registered, err error) {
	secure, err := r.TLS.Load("")
	if err != nil {
		return found, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(r.URL, "/")+path, nil)
	if err != nil {
		return found, err
	}
	if r.User != "" {
		request.SetBasicAuth(r.User, r.Password)
	}
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{TLSClientConfig: secure, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err == nil {
		defer response.Body.Close()
		switch err = errors.New(response.Status); response.StatusCode {
		case http.StatusOK:
			err = json.NewDecoder(io.LimitReader(response.Body, maxRecordBytes)).Decode(&found)
		case http.StatusNotFound:
			return found, errNotRegistered
		case http.StatusUnauthorized, http.StatusForbidden:
			return found, fault.Fix(fmt.Errorf("the schema registry at %s: %w", r.URL, err), "check `registry.user` and `registry.password`")
		}
	}
	if err != nil {
		err = fault.Transient(fault.Fix(fmt.Errorf("the schema registry at %s: %w", r.URL, err), "check `registry`, and that it is running"))
	}
	return found, err
}

// parse reads a schema after those that it refers to.
func (r *Registry) parse(ctx context.Context, path string, named *avro.SchemaCache, seen map[string]bool) (*avro.Schema, error) {
	found, err := r.get(ctx, path)
	if errors.Is(err, errNotRegistered) {
		return nil, badRecord("the registry has no "+path, "check that `registry` is the one that the producer uses")
	}
	if err != nil {
		return nil, err
	}
	for _, reference := range found.References {
		if path := fmt.Sprintf("/subjects/%s/versions/%d", url.PathEscape(reference.Subject), reference.Version); !seen[path] {
			seen[path] = true
			if _, err := r.parse(ctx, path, named, seen); err != nil {
				return nil, err
			}
		}
	}
	schema, err := named.Parse(found.Schema)
	if err != nil || found.SchemaType != "" && found.SchemaType != "AVRO" {
		return nil, badRecord(path+" is not an Avro schema", "correct the producer, or the source's `format`")
	}
	return schema, nil
}

// avroFormat makes a JSON document of each record, by the schema that it was written with.
type avroFormat struct {
	registry *Registry
	schemas  map[uint32]avroSchema
	out      jx.Encoder
}

type avroSchema struct {
	*avro.Schema
	fields []string // in order, if it is a record
	err    error
}

// A record starts with a zero byte and the ID of its schema.
const frameBytes = 5

func isFramed(data []byte) bool { return len(data) >= frameBytes && data[0] == 0 }

func (f *avroFormat) decode(ctx context.Context, value []byte, events []event) ([]event, error) {
	if !isFramed(value) {
		return nil, badRecord("the value does not start with a schema's ID", "have the producer use the registry's serializer, or correct the source's `format`")
	}
	schema := f.schema(ctx, binary.BigEndian.Uint32(value[1:]))
	if schema.err != nil {
		return nil, schema.err
	}
	var decoded any
	if rest, err := schema.Decode(value[frameBytes:], &decoded); err != nil || len(rest) > 0 { // its text may quote the record
		return nil, badRecord("the value does not follow its Avro schema", "correct the producer")
	}
	f.out.Reset()
	f.encode(decoded, schema.fields)
	return append(events, event{op: change.Insert, after: f.out.Bytes()}), nil
}

func (f *avroFormat) schema(ctx context.Context, id uint32) avroSchema {
	const mostSchemas = 10_000
	schema, known := f.schemas[id]
	if known {
		return schema
	}
	if schema.Schema, schema.err = f.registry.parse(ctx, fmt.Sprint("/schemas/ids/", id), new(avro.SchemaCache), map[string]bool{}); schema.err == nil {
		for _, field := range schema.Root().Fields {
			schema.fields = append(schema.fields, field.Name)
		}
	}
	if f.schemas == nil || len(f.schemas) >= mostSchemas {
		f.schemas = map[uint32]avroSchema{}
	}
	f.schemas[id] = schema // any error but a record's ends the read, and this cache
	return schema
}

// encode spells each value in the way that parse_json reads exactly.
func (f *avroFormat) encode(value any, order []string) {
	switch e := &f.out; v := value.(type) {
	case map[string]any:
		if order == nil {
			order = slices.Sorted(maps.Keys(v))
		}
		e.ObjStart()
		for _, key := range order {
			e.FieldStart(key)
			f.encode(v[key], nil)
		}
		e.ObjEnd()
	case []any:
		e.ArrStart()
		for _, item := range v {
			f.encode(item, nil)
		}
		e.ArrEnd()
	case string:
		e.Str(v)
	case float32:
		f.float(float64(v), 32)
	case float64:
		f.float(v, 64)
	case *big.Rat:
		digits, _ := v.FloatPrec()
		e.Str(v.FloatString(digits))
	case time.Duration:
		e.Str(time.Time{}.Add(v).Format("15:04:05.999999"))
	case time.Time:
		e.Str(v.Format(time.RFC3339Nano))
	case [16]byte:
		e.Str(uuid.UUID(v).String())
	default: // null, booleans, integers, bytes and durations
		text, _ := json.Marshal(v)
		e.Raw(text)
	}
}

// float keeps the point of a whole number, so that its column is inferred as a double.
func (f *avroFormat) float(x float64, bits int) {
	switch text := strconv.FormatFloat(x, 'g', -1, bits); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		f.out.Str(text)
	case strings.ContainsAny(text, ".e"):
		f.out.RawStr(text)
	default:
		f.out.RawStr(text + ".0")
	}
}

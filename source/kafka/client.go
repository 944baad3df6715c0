package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/fault"
	"millrace/internal/tlsconfig"
)

const (
	clientID       = "millrace"
	anyBroker      = -1
	requestTimeout = 30 * time.Second
	// maxResponseBytes is above any batch that a broker is likely to accept.
	maxResponseBytes = 256 << 20
)

// newestVersions are the request versions that this package is written for.
var newestVersions = map[kmsg.Key]int16{kmsg.Metadata: 12, kmsg.ListOffsets: 5, kmsg.Fetch: 13}

// client sends requests over kafka-go's Transport. It encodes them with kmsg,
// because kafka-go's own messages lack topic IDs and the end offsets of batches.
type client struct {
	transport *kafkago.Transport
	brokers   []string
	versions  map[int16]int16
}

// Connection says how to reach the brokers.
type Connection struct {
	Brokers []string          `yaml:"brokers,required"`
	TLS     *tlsconfig.Config `yaml:"tls"`
	SASL    *SASL             `yaml:"sasl"`
}

// SASL is how to log in.
type SASL struct {
	Mechanism string `yaml:"mechanism,required"`
	User      string `yaml:"user,required"`
	Password  string `yaml:"password,required"`
}

// Validate checks that the mechanism is known.
func (s *SASL) Validate() error {
	_, err := s.mechanism()
	return err
}

func (s *SASL) mechanism() (sasl.Mechanism, error) {
	if s == nil {
		return nil, nil
	}
	name := strings.ToLower(s.Mechanism)
	if name == "plain" {
		return plain.Mechanism{Username: s.User, Password: s.Password}, nil
	}
	algorithm := map[string]scram.Algorithm{"scram-sha-256": scram.SHA256, "scram-sha-512": scram.SHA512}[name]
	if algorithm == nil {
		return nil, fault.Fix(fmt.Errorf("unknown mechanism %q", s.Mechanism), "write plain, scram-sha-256 or scram-sha-512")
	}
	mechanism, err := scram.Mechanism(algorithm, s.User, s.Password)
	if err != nil { // its text holds the password
		return nil, fault.Fix(errors.New("the user or the password has a character that SCRAM forbids"), "remove line breaks and other control characters")
	}
	return mechanism, nil
}

// dial connects. The topics are those whose metadata the transport keeps, or nil for all.
func (to *Connection) dial(ctx context.Context, topics []string) (*client, error) {
	secure, tlsErr := to.TLS.Load("") // the transport names each broker
	login, saslErr := to.SASL.mechanism()
	if err := errors.Join(tlsErr, saslErr); err != nil {
		return nil, err
	}
	transport := &kafkago.Transport{ClientID: clientID, TLS: secure, SASL: login, MetadataTopics: topics}
	c := &client{transport, to.Brokers, map[int16]int16{}}
	response, err := send[*kmsg.ApiVersionsResponse](ctx, c, anyBroker, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		c.close()
		return nil, err
	}
	for _, api := range response.ApiKeys {
		c.versions[api.ApiKey] = min(api.MaxVersion, newestVersions[kmsg.Key(api.ApiKey)])
	}
	if c.versions[kmsg.Metadata.Int16()] < 4 {
		c.close()
		return nil, fault.Fix(errors.New("the brokers are too old to tell committed records from others"), "use Kafka 0.11 or later")
	}
	return c, nil
}

func (c *client) close() { c.transport.CloseIdleConnections() }

func send[R kmsg.Response](ctx context.Context, c *client, broker int32, request kmsg.Request) (R, error) {
	// The caller's deadline must not reach the socket, where it would pass for a failure.
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	request.SetVersion(c.versions[request.Key()])
	x := &exchange{request: request, broker: broker}
	if _, err := c.transport.RoundTrip(limited, kafkago.TCP(c.brokers...), x); err != nil {
		var none R
		if broker != anyBroker {
			return none, fault.Transient(fault.Fix(fmt.Errorf("kafka broker %d: %w", broker, err), "check that it runs, and that its advertised listener can be reached from here"))
		}
		err = fmt.Errorf("kafka at %s: %w", strings.Join(c.brokers, ", "), err)
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			return none, fault.Fix(err, "set `tls.ca` to the authority that signed the brokers' certificates")
		}
		if errors.Is(err, kafkago.SASLAuthenticationFailed) || errors.Is(err, kafkago.UnsupportedSASLMechanism) {
			return none, fault.Fix(err, "check `sasl.user`, `sasl.password` and `sasl.mechanism`")
		}
		return none, fault.Transient(fault.Fix(err, "check `brokers`, `tls` and `sasl`, and that the brokers are running"))
	}
	response, _ := x.response.(R)
	return response, nil
}

// exchange is a request with its response, as the Transport carries them.
type exchange struct {
	request  kmsg.Request
	broker   int32
	response kmsg.Response
}

func (x *exchange) ApiKey() protocol.ApiKey                 { return protocol.ApiKey(x.request.Key()) }
func (x *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (x *exchange) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: x.broker}, nil
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

func (x *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if _, err := conn.Write(formatter.AppendRequest(nil, x.request, 0)); err != nil {
		return nil, err
	}
	response, header := x.request.ResponseKind(), 4 // the correlation ID
	if response.IsFlexible() {
		header++ // no tagged fields
	}
	var size int32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if int(size) < header || size > maxResponseBytes {
		return nil, fmt.Errorf("a response claims to have %d bytes", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	x.response = response
	return x, response.ReadFrom(body[header:])
}

// refusal explains an error code that a broker gave for a topic or partition.
func refusal(place string, cause error) error {
	err := fmt.Errorf("%s: %w", place, cause)
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fault.Fix(err, "grant Read and Describe on the topic")
	case kerr.IsRetriable(err):
		return fault.Transient(fault.Fix(err, "check that the partition has a leader"))
	}
	return fault.Fix(err, "look at the broker's log")
}

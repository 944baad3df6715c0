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
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/fault"
)

const (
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

func dial(ctx context.Context, config *Config) (*client, error) {
	secure, err := config.TLS.Load("") // the transport names each broker
	if err != nil {
		return nil, err
	}
	transport := &kafkago.Transport{ClientID: "millrace", TLS: secure, MetadataTopics: []string{config.Topic}}
	c := &client{transport, config.Brokers, map[int16]int16{}}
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
		return none, fault.Transient(fault.Fix(err, "check `brokers` and `tls`, and that the brokers are running"))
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

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("millrace"))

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

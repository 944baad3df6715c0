// Package demo is an embedded Kafka broker, and the click events that it is fed.
package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Partitions is how many the topic has.
const Partitions = 4

// Broker holds one topic in memory, and listens on loopback.
type Broker struct {
	Address  string
	cluster  *kfake.Cluster
	producer *kgo.Client
}

// Start starts a broker with an empty topic.
func Start(topic string) (*Broker, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(Partitions, topic))
	if err != nil {
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	address := cluster.ListenAddrs()[0]
	producer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return &Broker{address, cluster, producer}, nil
}

// Close stops the broker and forgets its records.
func (b *Broker) Close() {
	b.producer.Close()
	b.cluster.Close()
}

// Produce stores values in the topic.
func (b *Broker) Produce(values [][]byte) error {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Value: value}
	}
	return b.producer.ProduceSync(context.Background(), records...).FirstErr()
}

// Feed produces events at a steady rate until ctx ends, and returns how many.
func (b *Broker) Feed(ctx context.Context) (int, error) {
	const burst, every = 500, 50 * time.Millisecond
	for count, tick := 0, time.Tick(every); ; count += burst {
		if err := b.Produce(Events(count, burst, time.Now())); err != nil {
			return count, err
		}
		select {
		case <-ctx.Done():
			return count + burst, nil
		case <-tick:
		}
	}
}

var (
	kinds  = []string{"view", "click", "cart", "order", "ping"}
	cities = []string{"Hangzhou", "Berlin", "São Paulo", "北京", "Austin", "Lagos", "Pune", "Osaka"}
)

// Events returns count JSON events, with IDs from first on and 3 ms apart.
func Events(first, count int, start time.Time) [][]byte {
	random := rand.New(rand.NewPCG(1, uint64(first)))
	events := make([][]byte, count)
	for i := range events {
		user := random.IntN(500_000)
		events[i] = fmt.Appendf(nil, `{"id":%d,"ts":%d,"kind":%q,"user":{"id":%d,"email":"u%d@example.com","phone":"138%08d"},"amount":%g,"city":%q,`+
			`"url":"http://shop.example.com/p/%d?ref=%08x","agent":"Mozilla/5.0 (Linux; Android %d) Mobile/%d","tags":["a","bb"]}`,
			first+i, start.UnixMilli()+3*int64(i), kinds[random.IntN(len(kinds))], user, user, random.IntN(1e8), float64(random.IntN(100_000))/100,
			cities[random.IntN(len(cities))], random.IntN(100_000), random.Uint32(), 9+random.IntN(7), random.IntN(500))
	}
	return events
}

package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// inflateBytes bounds what one partition's answer may decompress to, give or take
// a batch. The rest is fetched again.
const inflateBytes = 16 << 20

var errEnough = errors.New("enough is decompressed")

// decoder turns record batches into committed records, in memory that it reuses.
type decoder struct {
	codecs   kgo.Decompressor
	inflated []byte
	used     int
	stopped  bool
	records  []kgo.Record
}

// decode returns the records from an offset on, which are valid until the next
// call, and the offset to fetch next.
func (d *decoder) decode(part *kmsg.FetchResponseTopicPartition, from int64) ([]*kgo.Record, int64, error) {
	if d.codecs == nil {
		d.codecs = kgo.DefaultDecompressor(inflatePool{d})
	}
	if want := min(d.used, inflateBytes); want > len(d.inflated) {
		d.inflated = make([]byte, want+want/4)
	}
	clear(d.records)
	d.used, d.stopped, d.records = 0, false, d.records[:0]
	options := kgo.ProcessFetchPartitionOpts{Offset: from, Partition: part.Partition, IsolationLevel: kgo.ReadCommitted(), Pools: []kgo.Pool{d}}
	result, next := kgo.ProcessFetchPartition(options, part, d, nil)
	if d.stopped {
		result.Err = nil
	}
	return result.Records, next, result.Err
}

// Decompress implements kgo.Decompressor.
func (d *decoder) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if d.used >= inflateBytes {
		d.stopped = true
		return nil, errEnough
	}
	out, err := d.codecs.Decompress(src, codec)
	d.used += len(out)
	return out, err
}

// GetRecords implements kgo.PoolRecords.
func (d *decoder) GetRecords(n int) []kgo.Record {
	if len(d.records)+n > cap(d.records) {
		d.records = make([]kgo.Record, 0, len(d.records)*2+n)
	}
	start := len(d.records)
	d.records = d.records[:start+n]
	return d.records[start : start+n : start+n]
}

// PutRecords implements kgo.PoolRecords.
func (*decoder) PutRecords([]kgo.Record) {}

// inflatePool lends the codecs the unused part of the decoder's buffer. It is a
// type apart so that the record parser, which wipes what it returns, does not see it.
type inflatePool struct{ d *decoder }

func (p inflatePool) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return p.d.inflated[min(p.d.used, len(p.d.inflated)):]
}

func (inflatePool) PutDecompressBytes([]byte) {}

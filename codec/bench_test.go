package codec

import (
	"testing"
	"time"
)

const benchBatch = 256

// benchmark runs a function that handles a batch, and reports the time per message.
func benchmark(b *testing.B, prepare func(b *testing.B, m *Message, batch []byte) func()) {
	body := make([]byte, 100)
	for _, c := range []struct {
		name string
		m    Message
	}{
		{"plain", Message{Body: body}},
		{"text", Message{Body: body, Kind: TextBody}},
		{"properties", Message{Body: body, Properties: PropertiesOf(map[string]any{"region": "eu-west", "sku": int64(7), "gift": true})}},
		{"request", Message{Body: body, CorrelationID: "order-1234567", ReplyTo: Destination{Queue, "replies.checkout"}, Expiry: time.Unix(2e9, 0)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var batch []byte
			for range benchBatch {
				batch = append(batch, encode(b, &c.m)...)
			}
			run := prepare(b, &c.m, batch)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchBatch), "ns/msg")
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	benchmark(b, func(b *testing.B, m *Message, batch []byte) func() {
		scratch := make([]byte, 1024)
		return func() {
			batch = batch[:0]
			for range benchBatch {
				var headers Headers
				if HasHeaders(m) {
					var err error
					if headers, err = EncodeHeaders(scratch, m); err != nil {
						b.Fatal(err)
					}
				}
				batch = AppendMessage(batch, m.Body, headers)
			}
		}
	})
}

func BenchmarkScan(b *testing.B) {
	benchmark(b, func(b *testing.B, _ *Message, batch []byte) func() {
		return func() {
			if _, err := new(Summary).Scan(batch, benchBatch, DefaultMaxBodySize); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	benchmark(b, func(b *testing.B, _ *Message, batch []byte) func() {
		var dec Decoder
		var m Message
		return func() {
			dec.Reset(&Delivery{Messages: batch}, Destination{})
			for range benchBatch {
				if err := dec.Next(&m); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}

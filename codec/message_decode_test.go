package codec

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestViewAndSkipAgreeWithTheSender(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(anyMessage, 1, 5).Draw(t, "messages")
		var batch []byte
		for i := range sent {
			batch = append(batch, encode(t, &sent[i])...)
		}
		var v View
		rest := batch
		for i, want := range sent {
			rest = v.Read(rest)
			got := Message{Body: v.Body}
			must(t, v.CopyHeaders(&got))
			if !reflect.DeepEqual(got, want) || !bytes.Equal(rest, Skip(batch, i+1)) {
				t.Fatalf("message %d:\n got %+v\nwant %+v", i, got, want)
			}
		}
	})
}

func TestSummary(t *testing.T) {
	at := time.UnixMicro
	for want, messages := range map[Summary][]Message{
		{}:                        {{}, {Type: "t"}},
		{Groups: true}:            {{Group: "g"}, {}},
		{DedupKeys: true}:         {{DedupKey: "k"}, {}},
		{FirstExpiry: 2}:          {{Expiry: at(3)}, {}, {Expiry: at(2)}, {Expiry: at(4)}},
		{FirstDue: 5, Delayed: 2}: {{DeliveryTime: at(5)}, {}, {DeliveryTime: at(6)}},
	} {
		var got Summary
		for _, m := range messages {
			_, err := got.Scan(encode(t, &m), 1, 0)
			must(t, err)
		}
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestSparseDelivery(t *testing.T) {
	d := Delivery{Mask: 1<<63 | 0b1010, From: Destination{Topic, "a.b"}, Messages: bytes.Repeat(goldenBatch, 3)}
	d.First.Seq = 100
	var dec Decoder
	dec.Reset(&d, Destination{Topic, "a.*"})
	var seqs []uint64
	for dec.Remaining() > 0 {
		var m Message
		must(t, dec.Next(&m))
		if seqs = append(seqs, m.ID.Seq); m.Destination != d.From {
			t.Errorf("it came from %v", m.Destination)
		}
	}
	if !slices.Equal(seqs, []uint64{101, 103, 163}) {
		t.Errorf("got %v", seqs)
	}
}

package loadgen

import (
	"bytes"
	"compress/flate"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestScheduleOfARamp(t *testing.T) {
	s := newSchedule(Stage{Duration: 2 * time.Second, From: 0, To: 1000}, time.Second, 0)
	for now, want := range map[time.Duration]int64{0: 0, time.Second: 1, 2 * time.Second: 251, 3 * time.Second: 1000, time.Hour: 1000} {
		if got := s.dueBy(now); got != want {
			t.Errorf("%d are due by %v, want %d", got, now, want)
		}
	}
}

func TestDueAtAndDueByAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Int64Range(0, 50_000_000)
		stage := Stage{
			Duration: time.Duration(rapid.Int64Range(1e6, int64(time.Hour)).Draw(t, "duration")),
			From:     Rate(rate.Draw(t, "from")),
			To:       Rate(rate.Draw(t, "to")),
		}
		s := newSchedule(stage, time.Minute, 0)
		end := time.Minute + stage.Duration
		if got := s.dueBy(end + time.Hour); got != s.total {
			t.Fatalf("%d of %d are due long after the end", got, s.total)
		}
		if s.total == 0 {
			return
		}
		k := rapid.Int64Range(0, s.total-1).Draw(t, "k")
		const slack = time.Microsecond
		if due := s.dueAt(k); due < time.Minute || due > end || s.dueBy(due+slack) <= k || s.dueBy(due-slack) > k {
			t.Fatalf("message %d is due at %v, when %d are due", k, due, s.dueBy(due))
		}
	})
}

func TestPayloadsDoNotCompress(t *testing.T) {
	p := newPayloads(1024, 100)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	for id := range messageID(1000) {
		body := p.take(1)[0]
		putHeader(body, id, 0)
		_, _ = w.Write(body)
	}
	if w.Close(); packed.Len() < 1000*1000 {
		t.Errorf("1000 bodies of 1 KiB pack into %d bytes", packed.Len())
	}
}

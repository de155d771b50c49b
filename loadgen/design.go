package loadgen

import (
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// maxKeySize is the most that a key's template may render.
const maxKeySize = 255

// design is what a run's messages look like. Its producers and consumers share
// it, and none changes it.
type design struct {
	// mark begins the text stamp of each body. It is nil where bodies have the
	// binary header, which is cheaper but does not say which run sent them.
	mark []byte

	sizes         []int
	mean, largest int64
	body, key     *template // nil if there is none
	headers       []template

	sizeOdds, destinationOdds, keyOdds odds // the last two are nil with no skew
}

func newDesign(s *Scenario) (*design, error) {
	d := &design{}
	if s.Body != "" || s.usesExisting() {
		d.mark = []byte(cryptorand.Text()[:markSize])
	}
	d.sizeOdds = newOdds(len(s.Sizes), func(i int) float64 { return s.Sizes[i].Weight })
	var mean float64
	for _, size := range s.Sizes {
		d.sizes, d.largest = append(d.sizes, int(size.Bytes)), max(d.largest, size.Bytes)
		mean += float64(size.Bytes) * size.Weight / d.sizeOdds[len(s.Sizes)-1]
	}
	d.mean = int64(math.Round(mean))
	if s.Skew > 0 {
		zipf := func(i int) float64 { return math.Pow(float64(i+1), -s.Skew) }
		d.destinationOdds, d.keyOdds = newOdds(s.Destinations, zipf), newOdds(s.KeyCount, zipf)
	}
	return d, d.parseTemplates(s)
}

func (d *design) parseTemplates(s *Scenario) error {
	for _, h := range s.Headers {
		t, err := parseTemplate(h.Value)
		if err != nil {
			return err
		}
		d.headers = append(d.headers, t)
	}
	if s.Key != "" {
		t, err := parseTemplate(s.Key)
		if d.key = &t; err != nil {
			return err
		}
		if t.widest > maxKeySize {
			return fmt.Errorf("key must come to at most %d bytes, and cannot hold {{key}}", maxKeySize)
		}
	}
	if s.Body == "" {
		return nil
	}
	t, err := parseTemplate(s.Body)
	if d.body = &t; err != nil {
		return err
	}
	if s.Consumers > 0 && !t.stamped {
		return errors.New(`consumers need {{stamp}} in the body to time and audit it: add a field such as "load": "{{stamp}}", or set consumers to 0`)
	}
	sample := newComposer(s, d, 0, &clock{start: time.Now()}).sample(1).Bodies[0]
	d.mean, d.largest = max(int64(len(sample)), 1), t.widest
	looksLikeJSON := strings.HasPrefix(s.Body, "[") || strings.HasPrefix(s.Body, "{") && !strings.HasPrefix(s.Body, "{{")
	if err := json.Unmarshal(sample, new(json.RawMessage)); looksLikeJSON && err != nil {
		return fmt.Errorf("body does not give valid JSON (text placeholders need quotes): %w, in %.200q", err, sample)
	}
	return nil
}

// read returns a body's id and due time, unless it is not one that the run sent.
func (d *design) read(body []byte) (id messageID, due time.Duration, ours, intact bool) {
	intact = d.body != nil || slices.Contains(d.sizes, len(body))
	if d.mark != nil {
		id, due, ours = findStamp(body, d.mark)
	} else if ours = intact; ours {
		id, due = readHeader(body)
	}
	return id, due, ours, ours && intact
}

// odds are running totals of weights.
type odds []float64

func newOdds(n int, weight func(int) float64) odds {
	o := make(odds, n)
	var total float64
	for i := range o {
		total += weight(i)
		o[i] = total
	}
	return o
}

func (o odds) draw(random *rand.Rand) int {
	i, _ := slices.BinarySearch(o, random.Float64()*o[len(o)-1])
	return i
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

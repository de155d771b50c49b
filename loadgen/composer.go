package loadgen

import (
	"strconv"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// composer makes one producer's batches, each valid until the next.
type composer struct {
	scenario *Scenario
	design   *design
	clock    *clock
	facts    facts

	nextIDs         []messageID // by destination
	nextDestination int
	nextKey         int
	composed        int64

	batch    driver.Batch
	payloads []payloads // by size
	drawn    []int      // the size of each message of the batch
	counts   []int64    // of the batch, by size
	pools    [][][]byte // the bodies still to place in the batch, by size
	bodies   [][]byte   // where they are not a slice of one cycle
	headers  []driver.Header
	text     []byte // holds the batch's keys and rendered bodies
}

func newComposer(s *Scenario, d *design, producer int, clock *clock) *composer {
	c := &composer{
		scenario: s, design: d, clock: clock,
		facts:           facts{design: d, random: newRandom(), producer: producer},
		nextDestination: producer % s.Destinations,
		nextKey:         producer * s.KeyCount / s.Producers,
		counts:          make([]int64, len(d.sizes)),
		pools:           make([][][]byte, len(d.sizes)),
	}
	for destination := range s.Destinations {
		c.nextIDs = append(c.nextIDs, firstID(producer*s.Destinations+destination))
	}
	if d.body == nil {
		for _, size := range d.sizes {
			c.payloads = append(c.payloads, newPayloads(int64(size), s.Producers*len(d.sizes)))
		}
	}
	return c
}

// compose makes a batch of count messages from the cohorts, and gives those their ids.
func (c *composer) compose(cohorts []cohort, count int64) *driver.Batch {
	c.batch.Destination = c.chooseDestination()
	next := &c.nextIDs[c.batch.Destination]
	for i := range cohorts {
		cohorts[i].first = *next
		*next += messageID(cohorts[i].count)
	}
	if c.design.body == nil {
		c.batch.Bodies = c.randomBodies(count)
		c.stamp(cohorts)
	}
	if c.design.body != nil || c.scenario.keyed() || len(c.design.headers) > 0 {
		c.render(cohorts)
	}
	return &c.batch
}

func (c *composer) sample(count int64) *driver.Batch {
	return c.compose([]cohort{{count: count}}, count)
}

func (s *Scenario) keyed() bool { return s.Key != "" || s.Keys != NoKeys }

func (c *composer) chooseDestination() int {
	if odds := c.design.destinationOdds; odds != nil {
		return odds.draw(c.facts.random)
	}
	return cycle(&c.nextDestination, len(c.nextIDs))
}

func cycle(next *int, n int) int {
	i := *next
	if *next++; *next == n {
		*next = 0
	}
	return i
}

func (c *composer) randomBodies(count int64) [][]byte {
	if len(c.payloads) == 1 {
		return c.payloads[0].take(count)
	}
	c.drawn, c.bodies = c.drawn[:0], c.bodies[:0]
	clear(c.counts)
	for range count {
		size := c.design.sizeOdds.draw(c.facts.random)
		c.drawn = append(c.drawn, size)
		c.counts[size]++
	}
	for size, n := range c.counts {
		c.pools[size] = c.payloads[size].take(n)
	}
	for _, size := range c.drawn {
		c.bodies, c.pools[size] = append(c.bodies, c.pools[size][0]), c.pools[size][1:]
	}
	return c.bodies
}

func (c *composer) stamp(cohorts []cohort) {
	rest, mark := c.batch.Bodies, c.design.mark
	for _, co := range cohorts {
		if mark == nil {
			for i, body := range rest[:co.count] {
				putHeader(body, co.first+messageID(i), co.due)
			}
		} else {
			for i, body := range rest[:co.count] {
				appendStamp(body[:0], mark, co.first+messageID(i), co.due)
			}
		}
		rest = rest[co.count:]
	}
}

// render makes what each message has of its own: a key, headers, a templated body.
func (c *composer) render(cohorts []cohort) {
	s, d, b, f := c.scenario, c.design, &c.batch, &c.facts
	c.text, c.headers, b.Keys, b.Headers = c.text[:0], c.headers[:0], b.Keys[:0], b.Headers[:0]
	if d.body != nil {
		b.Bodies = b.Bodies[:0]
	}
	f.start = c.clock.start
	for _, co := range cohorts {
		for f.id, f.due = co.first, co.due; f.id < co.first+messageID(co.count); f.id++ {
			f.number = c.composed*int64(s.Producers) + int64(f.producer) + 1
			c.composed++
			if s.keyed() {
				f.key = c.keep(c.appendKey(c.text))
				b.Keys = append(b.Keys, f.key)
			}
			if d.body != nil {
				b.Bodies = append(b.Bodies, c.keep(d.body.render(c.text, f)))
			}
			for i := range d.headers {
				c.headers = append(c.headers, driver.Header{Name: s.Headers[i].Name, Value: string(c.keep(d.headers[i].render(c.text, f)))})
			}
			if n := len(d.headers); n > 0 {
				b.Headers = append(b.Headers, c.headers[len(c.headers)-n:])
			}
		}
	}
}

// keep takes c.text with something appended, and returns that something.
func (c *composer) keep(longer []byte) []byte {
	added := longer[len(c.text):len(longer):len(longer)]
	c.text = longer
	return added
}

func (c *composer) appendKey(out []byte) []byte {
	var n int
	switch s, d := c.scenario, c.design; {
	case d.key != nil:
		return d.key.render(out, &c.facts)
	case s.Keys == RoundRobinKeys:
		n = cycle(&c.nextKey, s.KeyCount)
	case d.keyOdds != nil:
		n = d.keyOdds.draw(c.facts.random)
	default:
		n = c.facts.random.IntN(s.KeyCount)
	}
	return strconv.AppendInt(append(out, "key-"...), int64(n), 10)
}

package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	dialTimeout = 10 * time.Second // for each attempt, handshake included
	// stagger is how long an address may keep silent before the next is tried too.
	stagger = 100 * time.Millisecond
	// maxLeaderDelay caps the back-off from a node that is up and may soon lead.
	maxLeaderDelay = 100 * time.Millisecond
	// electionPatience is how long a first dial waits for a cluster to have a leader.
	electionPatience = 4 * time.Second
	// clientIDGrace lets a broker notice that the id's last owner has just gone.
	clientIDGrace = 250 * time.Millisecond
	// maxLearned is how many leaders' addresses are kept, and how many one search may add.
	maxLearned = 8
)

// target is a place where a broker may be.
type target struct {
	address string
	dial    func(context.Context) (io.ReadWriteCloser, error)
	// follow, if set, returns the target for a leader that this one has named, or nil.
	follow func(url string) *target
}

// candidate is a target during one search.
type candidate struct {
	*target
	due, failedAt time.Time
	delay         backoff
	busy          bool
	err           error // of the last attempt
}

// search looks for a broker that takes the connection. Each candidate keeps its
// own pace, so one that hangs or awaits an election holds up no other.
//
// A hello with the connection's id evicts whichever came before it, even if its
// socket has been closed since. So candidates race with probes, which have no
// id, and only one that has welcomed a probe gets the real hello.
type search struct {
	conn       *Connection
	first      bool // a first dial, which does not wait for a broker that is down
	began      time.Time
	candidates []*candidate
	learned    int
	hopeful    bool // a node has answered as one does during an election
}

type probed struct {
	*candidate
	outcome error
}

// goneError says that there will never be a broker.
type goneError struct{ error }

func (e goneError) Unwrap() error { return e.error }

// connect returns a wire, or why there is none once ctx has ended or trying is of no use.
func (c *Connection) connect(ctx context.Context, first bool) (*wire, error) {
	s := &search{conn: c, first: first, began: time.Now()}
	c.learned = c.learned[max(len(c.learned)-maxLearned, 0):]
	for i, t := range slices.Concat(c.targets, c.learned) {
		s.candidates = append(s.candidates, &candidate{target: t, due: s.began.Add(time.Duration(i) * stagger)})
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for answers := make(chan probed); ; {
		next, wait := s.next()
		var answer probed
		select {
		case <-ctx.Done():
			return nil, s.failure(ctx.Err())
		case answer = <-answers:
		case <-time.After(wait):
			if next != nil && len(s.candidates) == 1 { // it has no rival
				answer.candidate = next
			} else if next != nil {
				next.busy = true
				probes.Go(func() { c.probe(ctx, next, answers) })
			}
		}
		if k, err := answer.candidate, answer.outcome; k != nil {
			if err == nil {
				var w *wire
				if w, err = c.attempt(ctx, k.target, c.hello); err == nil {
					c.maxBodySize.Store(int64(w.welcome.MaxBodySize))
					w.running.Go(w.heartbeatLoop)
					return w, nil
				}
			}
			if s.isFinal(err) {
				return nil, err
			}
			if ctx.Err() == nil || k.err == nil {
				s.note(k, err)
			}
		}
		if s.exhausted() {
			return nil, s.failure(errors.New("no answer"))
		}
	}
}

func (c *Connection) attempt(ctx context.Context, t *target, hello codec.Hello) (*wire, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	transport, err := t.dial(ctx)
	if errors.Is(err, ErrShutdown) {
		return nil, goneError{err}
	} else if err != nil {
		return nil, err
	}
	return c.greet(ctx, transport, &hello)
}

func (c *Connection) probe(ctx context.Context, k *candidate, answers chan<- probed) {
	hello := c.hello
	hello.Connection, hello.ClientID = "", ""
	w, err := c.attempt(ctx, k.target, hello)
	if err == nil {
		w.end(ErrClosed)
		w.running.Wait()
	}
	select {
	case answers <- probed{k, err}:
	case <-ctx.Done():
	}
}

// next returns whose turn comes after wait, or nil if it is only time to look again.
func (s *search) next() (next *candidate, wait time.Duration) {
	wait = maxRetryDelay / 4
	for _, k := range s.candidates {
		if until := time.Until(k.due); !k.busy && until < wait {
			next, wait = k, until
		}
	}
	return next, wait
}

func (s *search) isFinal(err error) bool {
	_, gone := errors.AsType[goneError](err)
	return gone || errors.Is(err, ErrLogin) || s.first && errors.Is(err, ErrInUse) && time.Since(s.began) > clientIDGrace
}

// note plans what follows a failed attempt.
func (s *search) note(k *candidate, err error) {
	now, limit := time.Now(), maxRetryDelay
	if errors.Is(err, ErrNotLeader) {
		limit, s.hopeful = maxLeaderDelay, true
	}
	// A node hangs up without a word while it changes its role.
	s.hopeful = s.hopeful || errors.Is(err, errHungUp) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	k.busy, k.err, k.failedAt, k.due = false, err, now, now.Add(k.delay.next(limit))

	if leader := s.leaderNamedBy(k); leader != nil {
		// The pause keeps nodes that name each other from making a busy loop.
		if soon := leader.failedAt.Add(maxLeaderDelay / 2); soon.Before(leader.due) {
			leader.due = soon
		}
	} else if i := slices.IndexFunc(s.candidates, func(k *candidate) bool { return k.err == nil && !k.busy }); i >= 0 && !errors.Is(err, ErrInUse) {
		s.candidates[i].due = now
	}
}

func (s *search) leaderNamedBy(k *candidate) *candidate {
	url := codec.AsError(k.err).Leader
	if url == "" || k.follow == nil {
		return nil
	}
	t := k.follow(url)
	if t == nil {
		return nil
	}
	if i := slices.IndexFunc(s.candidates, func(k *candidate) bool { return k.address == t.address }); i >= 0 {
		return s.candidates[i]
	}
	if s.learned++; s.learned > maxLearned {
		return nil
	}
	leader := &candidate{target: t}
	s.conn.learned, s.candidates = append(s.conn.learned, t), append(s.candidates, leader)
	return leader
}

func (s *search) exhausted() bool {
	some := func(holds func(error) bool) bool {
		return slices.ContainsFunc(s.candidates, func(k *candidate) bool { return holds(k.err) })
	}
	untried := func(err error) bool { return err == nil }
	switch {
	case !s.first:
		return !some(func(err error) bool { return err == nil || !wouldRecur(err) })
	case s.hopeful && time.Since(s.began) < electionPatience:
		return false
	case some(func(err error) bool { return errors.Is(err, ErrNotLeader) }):
		return true
	}
	return !some(untried) && !some(func(err error) bool { return errors.Is(err, ErrInUse) })
}

// failure gives silence as the reason of those that have yet to answer.
func (s *search) failure(silence error) error {
	all := AddressErrors{}
	for _, k := range s.candidates {
		if all[k.address] = k.err; k.err == nil {
			all[k.address] = silence
		}
	}
	if len(all) == 1 {
		return all[s.candidates[0].address]
	}
	return all
}

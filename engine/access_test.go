package engine

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway/codec"
)

func usersNamed(names ...string) (users []User) {
	hash := string(must(bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)))
	for _, name := range names {
		users = append(users, User{Name: name, PasswordHash: hash, Admin: true})
	}
	return users
}

func TestGuessingIsSlowAndHoldsUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, Config{Users: usersNamed("ann", "bob")})
		defer stop(t, e)
		began := time.Now()
		var guesses sync.WaitGroup
		for range 10 {
			guesses.Go(func() {
				if _, err := e.Login(t.Context(), Credentials{User: "ann", Password: "wrong", Host: "far"}); !errors.Is(err, errLogin) {
					t.Errorf("a guess got %v", err)
				}
			})
		}
		synctest.Wait()
		must(e.Login(t.Context(), Credentials{User: "ann", Password: "right", Host: "near"}))
		must(e.Login(t.Context(), Credentials{User: "bob", Password: "right", Host: "far"}))
		if waited := time.Since(began); waited > 0 {
			t.Errorf("others waited %v", waited)
		}
		if guesses.Wait(); time.Since(began) != 10*failedLoginTime {
			t.Errorf("ten guesses took %v", time.Since(began))
		}

		// Not waiting for the answer gains nothing.
		began = time.Now()
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, _ = e.Login(impatient, Credentials{User: "ann", Password: "wrong", Host: "far"})
		if must(e.Login(t.Context(), Credentials{User: "ann", Password: "right", Host: "far"})); time.Since(began) != failedLoginTime {
			t.Errorf("the next guess came after %v", time.Since(began))
		}
	})
}

func TestAUserCannotTakeOverAnothersConnectionOrStream(t *testing.T) {
	e := start(t, Config{Users: usersNamed("ann", "bob")})
	connectAs := func(name string) *Client {
		return must(e.Connect(ClientOptions{Connection: "same", Access: must(e.Login(t.Context(), Credentials{User: name, Password: "right"})), Wake: func() {}}))
	}
	ann, bob := connectAs("ann"), connectAs("bob")
	if ann.Evicted() != nil {
		t.Error("one user has evicted another")
	}
	mark := Mark{Stream: codec.StreamID{1}, Seq: 5}
	ann.NewTransaction().Commit(mark, func(err error) { must(0, err) })
	mark.Seq = 1000
	bob.NewTransaction().Commit(mark, func(error) {})
	buf := codec.GetBuffer(16)
	buf.B = codec.AppendMessage(buf.B, nil, codec.Headers{})
	p := must(bob.NewProducer(queue("q"), nil, func() {}))
	p.Poll()
	must(0, p.Publish(&codec.Envelope{First: codec.ID{Stream: mark.Stream, Seq: 1000}, Count: 1}, buf.B, buf))
	if got := e.MarkOf(ann.access, mark.Stream); got != 5 {
		t.Errorf("the mark is %d", got)
	}
}

func TestAReloadChangesThePolicyOfAQueueInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, Config{Policies: []Policy{{Destination: queue("q"), MaxLength: 10, Exclusive: true}}})
		defer stop(t, e)
		sole, standby := newReceiver(t, e, queue("q")), newReceiver(t, e, queue("q"))
		s := newSender(e, queue("q"))
		must(0, errors.Join(sole.grant(0), standby.grant(20)))
		if s.trySend(t, shape{count: 40}) != nil || s.confirmed != 10 {
			t.Fatalf("%d were confirmed", s.confirmed)
		}

		must(0, e.Reload(Config{Policies: []Policy{{Destination: queue(">"), RateLimit: 10}, {Destination: queue("new")}}}))
		s.flush(t)
		began := time.Now()
		for ; len(standby.inbox) < 20; must(0, standby.Dispatch(standby)) {
			standby.bell.wait(t, "its share")
		}
		if took := time.Since(began); took < 1500*time.Millisecond || e.byName[queue("new")] == nil {
			t.Errorf("20 deliveries at 10 a second took %v", took)
		}

		must(0, e.Reload(Config{}))
		began = time.Now()
		if sole.expect(20, 40); time.Since(began) > 0 {
			t.Errorf("with no limit, deliveries took %v", time.Since(began))
		}
		sole.Close(0)
		standby.Close(0)
	})
}

func TestAUserCannotTakeOverTheEmbeddingProgramsStream(t *testing.T) {
	e := start(t, Config{Users: usersNamed("bob")})
	host := must(e.Connect(ClientOptions{Wake: func() {}}))
	bob := must(e.Connect(ClientOptions{Access: must(e.Login(t.Context(), Credentials{User: "bob", Password: "right"})), Wake: func() {}}))
	id := codec.StreamID{1}
	host.NewTransaction().Commit(Mark{Stream: id, Seq: 5}, func(err error) { must(0, err) })
	bob.NewTransaction().Commit(Mark{Stream: id, Seq: 1000}, func(error) {})
	if got := e.MarkOf(nil, id); got != 5 {
		t.Errorf("the mark is %d", got)
	}
}

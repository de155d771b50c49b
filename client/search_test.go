package client_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// follower returns the address of a server that sends every client on to a URL.
func (r *rig) follower(leader func() string, visits *atomic.Int64) string {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	r.Cleanup(func() { _ = ln.Close() })
	go func() {
		for socket, err := ln.Accept(); err == nil; socket, err = ln.Accept() {
			visits.Add(1)
			_, _ = socket.Write(codec.AppendControl(nil, &codec.Failure{Error: codec.Error{Code: codec.CodeNotLeader, Reason: "not I", Leader: leader()}}))
			_, _ = io.Copy(io.Discard, socket)
			_ = socket.Close()
		}
	}()
	return ln.Addr().String()
}

func TestNodesThatNameEachOtherAreAskedAtAPaceAndThenGivenUp(t *testing.T) {
	over(t, []string{"tcp"}, func(r *rig) {
		var visits atomic.Int64
		var first atomic.Pointer[string]
		other := r.follower(func() string { return "spillway://" + *first.Load() }, &visits)
		first.Store(new(r.follower(func() string { return "spillway://" + other }, &visits)))
		_, err := client.Dial(r.ctx, *first.Load())
		if r.is(err, client.ErrNotLeader); !strings.Contains(err.Error(), other+": not I") || visits.Load() > 300 {
			r.Errorf("got %v after %d visits", err, visits.Load())
		}
	}, []setting{inMemory})
}

func TestAHelloThatArrivesLateEvictsNobody(t *testing.T) {
	over(t, []string{"tcp"}, func(r *rig) {
		slow := must(net.Listen("tcp", "127.0.0.1:0"))
		defer slow.Close()
		conn := r.own(client.Dial(r.ctx, slow.Addr().String()+","+r.address(), client.ClientID("app"), client.ReconnectFor(0)))
		loser, late := must(slow.Accept()), must(net.Dial("tcp", r.address()))
		defer loser.Close()
		defer late.Close()
		defer context.AfterFunc(r.ctx, func() { _ = late.Close() })()
		must(io.Copy(late, loser))
		must(late.Read(make([]byte, 1)))
		r.ok(second(conn.Stats(r.ctx)))
	}, []setting{inMemory})
}

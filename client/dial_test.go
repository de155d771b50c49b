package client_test

import (
	"context"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

// impostor returns the address of a server that writes answer and no more.
func (r *rig) impostor(answer string) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.Cleanup(func() { _ = ln.Close() })
	go func() {
		for {
			socket, err := ln.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(socket, answer)
			_, _ = io.Copy(io.Discard, socket)
			_ = socket.Close()
		}
	}()
	return ln.Addr().String()
}

func TestDialTakesTheFirstBrokerThatAnswers(t *testing.T) {
	over(t, []string{"tcp"}, func(r *rig) {
		url := "spillway://" + r.impostor("HTTP/1.1 400 Bad Request\r\n\r\n") + "," + r.address()
		r.ok(second(r.own(client.Dial(r.ctx, url)).Stats(r.ctx)))
	}, []setting{inMemory})
}

func TestDialSaysWhatWentWrongAndKeepsThePassword(t *testing.T) {
	over(t, []string{"unix"}, func(r *rig) {
		r.ok(r.broker.Close())
		for url, cause := range map[string]string{
			r.broker.URLs()[0]: "no such file",
			"spillway://ann:secret@" + r.impostor("HTTP/1.1 400 Bad Request\r\n\r\n"): "does not speak Spillway's protocol",
		} {
			_, err := client.Dial(r.ctx, url)
			if r.is(err, client.ErrUnreachable); !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
				r.Errorf("got %q, want %q and no password", err, cause)
			}
		}
		r.is(second(client.Dial(r.briefly(), r.impostor(""))), client.ErrUnreachable, context.DeadlineExceeded)
		r.is(second(client.Dial(r.ctx, "")), client.ErrInvalidURL)
	}, []setting{inMemory})
}

func TestClientLinksNoBroker(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "spillway/codec\n") {
		t.Fatalf("%v\n%s", err, out)
	}
	for dependency := range strings.Lines(string(out)) {
		for _, banned := range []string{"/gnet", "spillway/engine", "spillway/netio", "spillway/loadgen", "nats-io/", "rabbitmq/", "/franz-go", "/rueidis"} {
			if strings.Contains(dependency, banned) {
				t.Errorf("the client links %s", dependency)
			}
		}
	}
}

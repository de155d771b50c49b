package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/client"
)

var body = strings.Repeat("x", 100)

// output runs a program, whose error then has the last line that it wrote.
func output(ctx context.Context, stdin string, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if text := strings.TrimSpace(stderr.String()); err != nil {
		err = fmt.Errorf("%w: %s", err, text[strings.LastIndex(text, "\n")+1:])
	}
	return out, err
}

// load has the load generator audit every message.
func (r *rig) load(ctx context.Context, via string, s shape) (float64, error) {
	warmUp := r.duration / 3
	scenario := fmt.Sprintf("%s\nwarmup: %v\nstages: [{duration: %v, rate: max}]\n", s.keys, warmUp, warmUp+r.duration)
	if !strings.Contains(s.keys, "sizes:") {
		scenario += fmt.Sprintln("size:", s.size)
	}
	target := r.urls[via]
	if s.options != "" && strings.Contains(target, "?") {
		target += "&" + s.options
	} else if s.options != "" {
		target += "?" + s.options
	}
	if err := os.WriteFile(r.path("scenario.yaml"), []byte(scenario), 0o600); err != nil {
		return 0, err
	}
	out, err := output(ctx, "", r.spillway, "load", r.path("scenario.yaml"), "--target", target, "--json", "-")
	var result struct {
		Runs [1]struct{ Throughput float64 }
	}
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	return result.Runs[0].Throughput, err
}

// repeat returns how often a second step runs.
func (r *rig) repeat(step func() error) (float64, error) {
	n, start := 0.0, time.Now()
	for ; time.Since(start) < r.duration; n++ {
		if err := step(); err != nil {
			return 0, err
		}
	}
	return n / time.Since(start).Seconds(), nil
}

func (r *rig) requests(ctx context.Context, via string) (float64, error) {
	var conns [2]*client.Connection
	for i := range conns {
		conn, err := client.Dial(ctx, r.urls[via])
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	asker, server, queue := conns[0], conns[1], client.Queue("requests")
	requests, err := server.Session(client.DupsOK()).Consumer(ctx, queue)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = requests.Listen(ctx, func(m *client.Message) error { // a failure shows as a request's
			return server.Reply(ctx, m, &client.Message{Body: m.Body, NonPersistent: true})
		})
	}()
	return r.repeat(func() error {
		_, err := asker.Request(ctx, queue, &client.Message{Body: []byte(body), NonPersistent: true})
		return err
	})
}

// jms runs the program that bench/interop compares with ActiveMQ, and takes its second round.
func (r *rig) jms(ctx context.Context, senders int, persistent bool) (float64, error) {
	url := r.urls["openwire"] + "?jms.optimizeAcknowledge=true&jms.alwaysSessionAsync=false&jms.copyMessageOnSend=false"
	classes := filepath.Join(r.java, "classes") + ":" + filepath.Join(r.java, "libs", "*")
	out, err := output(ctx, fmt.Sprintf("4000 %s\n%d %[1]s\n", url, r.duration.Milliseconds()), "java", "-cp", classes, "Load", "1", fmt.Sprint(senders), fmt.Sprint(persistent))
	var messages, nanoseconds float64
	if err == nil {
		_, err = fmt.Sscan(string(out), new(int64), new(int64), &messages, &nanoseconds)
	}
	return messages / max(nanoseconds, 1) * 1e9, err
}

// pipeLines times a send and then a receive, the start of both programs included.
func (r *rig) pipeLines(ctx context.Context) (float64, error) {
	const count = 1_000_000
	lines, start := strings.Repeat(body+"\n", count), time.Now()
	_, err := output(ctx, lines, r.spillway, "send", "--url", r.urls["tcp"], "lines")
	if err != nil {
		return 0, err
	}
	got, err := output(ctx, "", r.spillway, "receive", "--url", r.urls["tcp"], "lines", "--count", fmt.Sprint(count))
	took := time.Since(start)
	if err == nil && string(got) != lines {
		err = errors.New("other lines came back")
	}
	return count / took.Seconds(), err
}

// post sends so many messages in each request.
func (r *rig) post(ctx context.Context, count int) (float64, error) {
	lines := strings.Repeat(`{"body":"`+body+`"}`+"\n", count)
	rate, err := r.repeat(func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.urls["http"]+"/api/v1/messages?name=posted", strings.NewReader(lines))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/x-ndjson")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		var result struct{ Sent int }
		if err == nil && (json.Unmarshal(answer, &result) != nil || result.Sent != count) {
			err = fmt.Errorf("the answer is %s", answer)
		}
		return err
	})
	return rate * float64(count), err
}

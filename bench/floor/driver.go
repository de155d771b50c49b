package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// bare drives a relay in a child process.
type bare struct {
	spec    driver.Spec
	process *exec.Cmd
	dir     string
	address string
	conns   []net.Conn // the consumer's is the first
}

func openBare(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &bare{spec: spec}
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *bare) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if b.spec.Durability != driver.Transient {
		if b.dir, err = os.MkdirTemp("", "spillway-floor"); err != nil {
			return err
		}
	}
	process := exec.Command(self, "-relay", "-dir", b.dir, "-size", fmt.Sprint(b.spec.Size), "-producers", fmt.Sprint(b.spec.Producers))
	out, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	b.process = process
	if _, err := fmt.Fscanln(out, &b.address); err != nil {
		return fmt.Errorf("the relay did not start: %w", err)
	}
	_, err = b.dial(ctx)
	return err
}

func (b *bare) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.address)
	if err == nil {
		b.conns = append(b.conns, conn)
	}
	return conn, err
}

func (b *bare) Info() driver.Info {
	return driver.Info{Version: "a bare relay", Confirms: b.dir != "", PID: b.process.Process.Pid}
}

func (*bare) Backlog(context.Context) (int64, bool) { return 0, false }
func (*bare) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *bare) Close() error {
	if b.process != nil {
		_ = b.process.Process.Kill()
		_ = b.process.Wait() // it reports the kill
	}
	for _, conn := range b.conns {
		conn.Close()
	}
	return os.RemoveAll(b.dir)
}

type producer struct {
	conn      net.Conn
	confirms  bool
	await     bool
	confirmed func(total, failed uint64)
	sent      uint64
	answered  atomic.Uint64
	out       []byte
	in        [8]byte
}

func (b *bare) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{conn: conn, confirms: b.dir != "", await: b.spec.AwaitConfirm, confirmed: confirmed}
	if p.confirms && !p.await {
		go func() {
			for err := error(nil); err == nil; {
				err = p.readConfirm()
			}
		}()
	}
	return p, nil
}

func (p *producer) readConfirm() error {
	if _, err := io.ReadFull(p.conn, p.in[:]); err != nil {
		return err
	}
	total := binary.BigEndian.Uint64(p.in[:])
	p.confirmed(total, 0)
	p.answered.Store(total)
	return nil
}

func (p *producer) Send(_ context.Context, batch *driver.Batch) (int, error) {
	p.out = p.out[:0]
	for _, body := range batch.Bodies {
		p.out = append(p.out, body...)
	}
	if err := write(p.conn, p.out); err != nil {
		return 0, err
	}
	if p.sent += uint64(len(batch.Bodies)); p.await {
		return len(batch.Bodies), p.readConfirm()
	}
	return len(batch.Bodies), nil
}

func (p *producer) Flush(ctx context.Context) error {
	for p.confirms && p.answered.Load() < p.sent && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

type consumer struct {
	conn net.Conn
	in   *bufio.Reader
	size int
}

func (b *bare) Consumer(context.Context) (driver.Consumer, error) {
	return &consumer{b.conns[0], bufio.NewReaderSize(b.conns[0], 64<<10), int(b.spec.Size)}, nil
}

func (c *consumer) Buffered() int { return c.in.Buffered() / c.size }

func (c *consumer) Listen(ctx context.Context, handle func([]byte)) error {
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	for body := make([]byte, c.size); ; handle(body) {
		if _, err := io.ReadFull(c.in, body); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
	}
}

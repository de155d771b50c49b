package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/engine/disk"
)

const (
	blockSize = 4 << 10
	logSize   = 32 << 20
)

// relay is the least that a broker can do: on one thread, it reads what its
// producers have sent, syncs that if it has a log, confirms it, and passes it to
// one consumer. It parses nothing, keeps nothing and takes no acks.
type relay struct {
	size      int // of every message
	consumer  *os.File
	producers []*source
	log       disk.File // nil if messages are not stored
	offset    int64
}

// source is a producer's connection.
type source struct {
	*os.File
	partial []byte // the start of a message
	total   uint64
}

// serve prints its address, takes the consumer and then the producers, and
// relays until one of them leaves.
func serve(dir string, size, producers int) error {
	r := &relay{size: size}
	if dir != "" {
		if err := r.openLog(dir); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	if r.consumer, err = accept(listener); err != nil {
		return err
	}
	for range producers {
		file, err := accept(listener)
		if err != nil {
			return err
		}
		r.producers = append(r.producers, &source{File: file})
	}
	return r.run()
}

// accept returns a blocking socket that the runtime does not poll.
func accept(listener net.Listener) (*os.File, error) {
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	polled, err := conn.(*net.TCPConn).File()
	if err != nil {
		return nil, err
	}
	defer polled.Close()
	fd, err := unix.Dup(int(polled.Fd()))
	return os.NewFile(uintptr(fd), "socket"), err
}

// openLog writes the whole file once, since overwriting syncs fastest.
func (r *relay) openLog(path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	if r.log, err = dir.Create("log"); err != nil {
		return err
	}
	for zeros := make([]byte, blockSize); r.offset < logSize; r.offset += blockSize {
		if err := r.log.WriteAt([][]byte{zeros}, r.offset); err != nil {
			return err
		}
	}
	return r.log.Sync()
}

func (r *relay) run() error {
	var polls []unix.PollFd
	for _, p := range r.producers {
		polls = append(polls, unix.PollFd{Fd: int32(p.Fd()), Events: unix.POLLIN})
	}
	input, group, heard := make([]byte, 64<<10), []byte(nil), []*source(nil)
	for {
		if _, err := unix.Poll(polls, -1); err != nil {
			continue // interrupted
		}
		group, heard = group[:0], heard[:0]
		for i, p := range r.producers {
			if polls[i].Revents == 0 {
				continue
			}
			n, err := p.Read(input)
			if err != nil {
				return err
			}
			p.partial = append(p.partial, input[:n]...)
			whole := len(p.partial) / r.size * r.size
			group, heard = append(group, p.partial[:whole]...), append(heard, p)
			p.partial, p.total = append(p.partial[:0], p.partial[whole:]...), p.total+uint64(whole/r.size)
		}
		if err := r.pass(group, heard); err != nil {
			return err
		}
	}
}

func (r *relay) pass(group []byte, senders []*source) error {
	if r.log == nil {
		return write(r.consumer, group)
	}
	if err := r.store(group); err != nil {
		return err
	}
	if err := write(r.consumer, group); err != nil {
		return err
	}
	for _, p := range senders {
		if err := write(p, binary.BigEndian.AppendUint64(nil, p.total)); err != nil {
			return err
		}
	}
	return nil
}

func (r *relay) store(group []byte) error {
	group = append(group, make([]byte, -len(group)&(blockSize-1))...)
	if r.offset+int64(len(group)) > logSize {
		r.offset = 0
	}
	if err := r.log.WriteAt([][]byte{group}, r.offset); err != nil {
		return err
	}
	r.offset += int64(len(group))
	return r.log.Sync()
}

func write(w io.Writer, p []byte) error {
	_, err := w.Write(p)
	return err
}

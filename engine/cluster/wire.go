package cluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/spillway-mq/spillway/codec"
)

// A stream is frames, each after its length as a big-endian uint32. The first
// from each side is a hello, in JSON. Then the dialer sends messages: a count of
// entries with the protobuf of the rest, and a frame for each entry as the
// journal has it.
const (
	wireVersion  = 1
	maxSmall     = 1 << 20
	maxEntryWire = 2*codec.MaxBodySize - 1
)

// hello describes a session.
type hello struct {
	Version  int      `json:"version"`
	ID       uint64   `json:"id"`
	Cluster  uint64   `json:"cluster"`
	HasData  bool     `json:"has_data"`
	Address  string   `json:"address"`
	URLs     []string `json:"urls"`
	Snapshot bool     `json:"snapshot,omitempty"` // the stream brings one
}

// mayJoin is false where a snapshot would replace the only copy of some messages.
func (h *hello) mayJoin() bool { return h.Cluster != 0 || !h.HasData }

func greet(conn net.Conn, own *hello) (*hello, error) {
	_ = conn.SetDeadline(time.Now().Add(linkTimeout))
	defer conn.SetDeadline(time.Time{}) //nolint:errcheck // the next read or write would fail too
	said, heard := *own, new(hello)
	said.Version = wireVersion
	body := encode(&said)
	if _, err := conn.Write(append(be.AppendUint32(nil, uint32(len(body))), body...)); err != nil {
		return nil, err
	}
	body, err := readFrame(conn, maxSmall)
	if err == nil {
		err = json.Unmarshal(body, heard)
	}
	switch {
	case err != nil:
		return nil, err
	case heard.Version != wireVersion:
		return nil, fmt.Errorf("it speaks version %d of the peers' protocol, and this node %d", heard.Version, wireVersion)
	case heard.Cluster != 0 && own.Cluster != 0 && heard.Cluster != own.Cluster:
		return nil, errors.New("it belongs to another cluster")
	}
	return heard, nil
}

// reachable gives a listener on all addresses the host at which its node is a peer.
func reachable(urls []string, peerAddress string) (all []string) {
	host, _, _ := net.SplitHostPort(peerAddress)
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil && u.Port() != "" {
			if net.ParseIP(u.Hostname()).IsUnspecified() {
				u.Host = net.JoinHostPort(host, u.Port())
			}
			all = append(all, u.String())
		}
	}
	return all
}

func readFrame(in io.Reader, limit uint32) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	size := be.Uint32(length[:])
	if size > limit {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(in, frame)
	return frame, err
}

// writeMessage takes over m.
func writeMessage(out *bufio.Writer, m *pb.Message) error {
	entries := m.GetEntries()
	m.Entries = nil
	b, err := proto.MarshalOptions{}.MarshalAppend(be.AppendUint32(be.AppendUint32(out.AvailableBuffer(), 0), uint32(len(entries))), m)
	if err != nil {
		return err
	}
	be.PutUint32(b, uint32(len(b)-4))
	_, err = out.Write(b)
	for _, e := range entries {
		_, _ = out.Write(appendEntryHeader(be.AppendUint32(out.AvailableBuffer(), uint32(entryHeaderSize+len(e.GetData()))), e, 0))
		_, err = out.Write(e.GetData()) // an error sticks
	}
	return err
}

func readMessage(in io.Reader) (*pb.Message, error) {
	frame, err := readFrame(in, maxSmall)
	if err != nil {
		return nil, err
	}
	m := new(pb.Message)
	if len(frame) < 4 || proto.Unmarshal(frame[4:], m) != nil {
		return nil, errors.New("a message is malformed")
	}
	for range be.Uint32(frame) {
		record, err := readFrame(in, maxEntryWire)
		if err != nil {
			return nil, err
		}
		e, _ := readEntry(record)
		if e == nil {
			return nil, errors.New("an entry is malformed")
		}
		m.Entries = append(m.Entries, e)
	}
	return m, nil
}

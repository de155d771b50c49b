package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/engine"
)

// Network carries streams between nodes that have proved to be each other's peers.
type Network interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
	// Accept fails only once the network is closed.
	Accept() (net.Conn, error)
	Close() error
}

// Config sets up a [Node].
type Config struct {
	// Node is this one's number, and Peers has the address of each, its own too.
	// They found a cluster together. Later it only overrides members' addresses.
	Node  uint64
	Peers map[uint64]string
	// Async has the leader confirm a plain send after its own sync.
	Async   bool
	Network Network
	URLs    []string // where its clients connect
	Logger  *slog.Logger

	// Engine returns the settings of the next engine, which must have a directory.
	Engine func() engine.Config
	// Serve is given each engine that the node opens. Withdraw must end its
	// clients, without a word, and is called before it is closed.
	Serve    func(*engine.Engine)
	Withdraw func()
}

// Validate reports what is wrong with a node's number and its peers.
func Validate(node uint64, peers map[uint64]string) error {
	seen := map[string]bool{}
	for number, address := range peers {
		if err := checkMember(number, address); err != nil {
			return err
		}
		if seen[address] {
			return fmt.Errorf("two peers have the address %s", address)
		}
		seen[address] = true
	}
	if peers[node] == "" {
		return fmt.Errorf("the peers must include this node, %d", node)
	}
	return nil
}

func checkMember(node uint64, address string) error {
	if node == 0 || node > maxNode {
		return fmt.Errorf("a node's number is from 1 to %d, not %d", maxNode, node)
	}
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" || port == "0" {
		return fmt.Errorf("the address of node %d must be HOST:PORT, not %.80q", node, address)
	}
	return nil
}

// Node is one member of a cluster.
type Node struct {
	cfg     Config
	streams chan net.Conn // for whichever session is open
	stop    chan struct{}
	running sync.WaitGroup
	err     error // of the last session's close
}

// retryAfter is the pause after a session that has failed. Another node wins
// the election meanwhile.
const retryAfter = 3 * time.Second

// Start opens the first engine. The node takes over cfg.Network unless it fails.
func Start(cfg Config) (*Node, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	n := &Node{cfg: cfg, streams: make(chan net.Conn), stop: make(chan struct{})}
	s, err := n.open()
	if err != nil {
		return nil, err
	}
	n.running.Go(n.accept)
	n.running.Go(func() { n.supervise(s) })
	return n, nil
}

func (n *Node) accept() {
	for {
		conn, err := n.cfg.Network.Accept()
		if err != nil {
			return
		}
		select {
		case n.streams <- conn:
		case <-n.stop:
			_ = conn.Close()
		}
	}
}

func (n *Node) supervise(s *session) {
	for {
		var err error
		select {
		case <-n.stop:
			s.handOver()
			n.err = s.close()
			return
		case <-s.over:
			n.cfg.Withdraw()
			err = s.close()
		}
		for s = nil; s == nil; {
			if err != nil {
				n.cfg.Logger.Error("the node has failed, and will open its directory again", "error", err)
				select {
				case <-n.stop:
					return
				case <-time.After(retryAfter):
				}
			}
			s, err = n.open()
		}
	}
}

// Close hands the leadership over, if the node has it, and closes the engine.
// Its clients must be closed first.
func (n *Node) Close() error {
	close(n.stop)
	err := n.cfg.Network.Close()
	n.running.Wait()
	return errors.Join(n.err, err)
}

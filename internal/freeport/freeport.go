// Package freeport finds addresses for test servers that must know theirs before they start.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The system draws the ports of connections, and of listeners on port 0, from
// above this range, so none of those takes one before its server does.
const firstPort, endPort = 20000, 32768

// claims holds the UDP port of each number until the process ends, which keeps
// other callers off it, in other processes too.
var claims sync.Map

// Address returns a loopback address that nothing listens on, and that no other call returns.
func Address() (address string, err error) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(endPort-firstPort))
		if err = claim(address); err == nil {
			return address, nil
		}
	}
	return "", err
}

func claim(address string) error {
	held, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	claims.Store(address, held)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}

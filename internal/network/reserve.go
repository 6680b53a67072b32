package network

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	blockSize = 10

	// Blocks end below the ephemeral ranges of Linux (from 32768) and macOS
	// (from 49152), so no outgoing connection takes a port that is reserved
	// but not bound, as it is while a node restarts.
	firstBlockPort = 12000
	blockCount     = 2000

	reserveAttempts = 100
)

// ReserveBlock finds ten free loopback ports in a row and returns the first.
// The caller may bind port to port+8. The last one stays bound until release,
// which keeps other callers, in any process, out of the block.
func ReserveBlock() (port int, release func(), err error) {
	for range reserveAttempts {
		port = firstBlockPort + blockSize*rand.IntN(blockCount)
		release, err = reserve(port)
		if err == nil {
			return port, release, nil
		}
	}
	return 0, nil, fmt.Errorf("no block of %d free loopback ports in %d attempts: %w", blockSize, reserveAttempts, err)
}

// reserve takes the guard port first, so it never probes a port in a block
// that someone else holds.
func reserve(first int) (release func(), err error) {
	last := first + blockSize - 1
	guard, err := net.Listen("tcp", loopback(last))
	if err != nil {
		return nil, err
	}
	for port := first; port < last; port++ {
		if err := probe(loopback(port)); err != nil {
			guard.Close()
			return nil, err
		}
	}
	return func() { guard.Close() }, nil
}

func probe(addr string) error {
	stream, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer stream.Close()
	packets, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	return packets.Close()
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

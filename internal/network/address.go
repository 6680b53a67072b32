package network

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// A node's fixed ports, as offsets from its API port.
const (
	PeerOffset   = 1
	GossipOffset = 2
)

// IsLoopback reports whether hostport, or a bare host, is a loopback IP or
// "localhost". It resolves no names.
func IsLoopback(hostport string) bool {
	host, _, err := net.SplitHostPort(hostport)
	if err != nil {
		host = hostport
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}

// APIURL returns the URL of the API at an address: HTTPS unless it is on loopback.
func APIURL(hostport string) string {
	if IsLoopback(hostport) {
		return "http://" + hostport
	}
	return "https://" + hostport
}

// PeerAddr returns the address of the peer port of the node whose API is at
// api, or "" if api is not a HOST:PORT that a node could have.
func PeerAddr(api string) string { return shiftPort(api, PeerOffset) }

// GossipAddr is like PeerAddr, for the gossip port.
func GossipAddr(api string) string { return shiftPort(api, GossipOffset) }

// APIAddr is the inverse of PeerAddr.
func APIAddr(peer string) string { return shiftPort(peer, -PeerOffset) }

func shiftPort(hostport string, offset int) string {
	host, text, err := net.SplitHostPort(hostport)
	if err != nil {
		return ""
	}
	port, err := strconv.Atoi(text)
	if err != nil || !validPort(port) || !validPort(port+offset) {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(port+offset))
}

func validPort(port int) bool { return port >= 1 && port <= 65535 }

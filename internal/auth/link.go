package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/galestream/gale/internal/network"
)

// TopologyKey is all that a worker knows of the cluster secret. It authenticates the links of one topology, and its
// workers' calls to nodes, and nothing else.
type TopologyKey []byte

// TopologyKey returns the key for the workers of one topology.
func (k *Keys) TopologyKey(topologyID string) TopologyKey {
	return derive(k.root, "topology "+topologyID)
}

// Bearer returns the token that a worker sends to a node. It does not reveal the key.
func (key TopologyKey) Bearer() string {
	return hex.EncodeToString(derive(key, "bearer"))
}

// VerifyWorker reports whether bearer comes from the key of this topology.
func (k *Keys) VerifyWorker(topologyID, bearer string) bool {
	return subtle.ConstantTimeCompare([]byte(k.TopologyKey(topologyID).Bearer()), []byte(bearer)) == 1
}

// A link opens with four messages of fixed size:
//
//	dialer    hello: magic, whether it wants TLS, a nonce
//	listener  hello
//	dialer    proof: HMAC of both hellos under the dialer's key
//	listener  proof: the same under the listener's key
//
// The nonces defeat replay and the two keys defeat reflection. The listener
// proves last, so an attacker who dials gets nothing to test guesses against.
const (
	linkMagic = "GLK1"
	tlsFlagAt = len(linkMagic)
	nonceAt   = tlsFlagAt + 1
	helloSize = nonceAt + 32

	linkName             = "link.gale.invalid"
	linkHandshakeTimeout = 5 * time.Second
)

// SecureLink makes both ends of conn prove that they hold key. Exactly one end
// passes dialer as true. On loopback it returns conn itself, and elsewhere
// mutual TLS over conn. It sets a deadline and clears it on success; after an
// error the caller closes conn.
func (key TopologyKey) SecureLink(conn net.Conn, dialer bool) (net.Conn, error) {
	return key.link(conn, dialer, !network.IsLoopback(conn.RemoteAddr().String()))
}

// PlainLink is like SecureLink, but uses TLS only if the other end asks for it.
func (key TopologyKey) PlainLink(conn net.Conn, dialer bool) (net.Conn, error) {
	return key.link(conn, dialer, false)
}

func (key TopologyKey) link(conn net.Conn, dialer, askTLS bool) (net.Conn, error) {
	link, err := key.handshake(conn, dialer, askTLS)
	if err != nil {
		return nil, fmt.Errorf("link handshake with %s: %w", conn.RemoteAddr(), err)
	}
	return link, nil
}

func (key TopologyKey) handshake(conn net.Conn, dialer, askTLS bool) (net.Conn, error) {
	if len(key) != keySize {
		return nil, fmt.Errorf("the topology key has %d bytes, not %d", len(key), keySize)
	}
	if err := conn.SetDeadline(time.Now().Add(linkHandshakeTimeout)); err != nil {
		return nil, err
	}
	wantsTLS, err := key.prove(conn, dialer, askTLS)
	if err != nil {
		return nil, err
	}
	if wantsTLS {
		conn, err = key.encrypt(conn, dialer)
		if err != nil {
			return nil, err
		}
	}
	return conn, conn.SetDeadline(time.Time{})
}

// prove runs the four messages and reports whether either end wants TLS. Either
// may ask, because a proxy can make a link look local to the other.
func (key TopologyKey) prove(conn net.Conn, dialer, askTLS bool) (wantsTLS bool, err error) {
	ours := newHello(askTLS)
	theirs, err := exchange(conn, dialer, ours, func(hello []byte) error {
		if !bytes.HasPrefix(hello, []byte(linkMagic)) {
			return errors.New("the peer is not a Gale worker of this version")
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	_, err = exchange(conn, dialer, key.proof(dialer, ours, theirs), func(proof []byte) error {
		if !hmac.Equal(proof, key.proof(!dialer, theirs, ours)) {
			return errors.New("the peer does not hold this topology's key")
		}
		return nil
	})
	return ours[tlsFlagAt] != 0 || theirs[tlsFlagAt] != 0, err
}

func newHello(wantsTLS bool) []byte {
	hello := make([]byte, helloSize)
	copy(hello, linkMagic)
	if wantsTLS {
		hello[tlsFlagAt] = 1
	}
	rand.Read(hello[nonceAt:])
	return hello
}

func (key TopologyKey) proof(byDialer bool, proverHello, verifierHello []byte) []byte {
	purpose := "link listener"
	if byDialer {
		purpose = "link dialer"
	}
	mac := hmac.New(sha256.New, derive(key, purpose))
	mac.Write(slices.Concat(proverHello, verifierHello))
	return mac.Sum(nil)
}

// exchange swaps ours for a message of the same size. The dialer speaks first,
// and the listener only once check has passed.
func exchange(conn net.Conn, dialer bool, ours []byte, check func([]byte) error) ([]byte, error) {
	if dialer {
		if _, err := conn.Write(ours); err != nil {
			return nil, err
		}
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return nil, err
	}
	if err := check(theirs); err != nil {
		return nil, err
	}
	if !dialer {
		if _, err := conn.Write(ours); err != nil {
			return nil, err
		}
	}
	return theirs, nil
}

// encrypt starts TLS in which each end shows, and trusts only, the one
// certificate that key yields.
func (key TopologyKey) encrypt(conn net.Conn, dialer bool) (net.Conn, error) {
	certificate, err := selfSigned(key, "link certificate", mutualTemplate(linkName))
	if err != nil {
		return nil, err
	}
	pinned := poolOf(certificate.Leaf)
	config := &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{certificate},
		ServerName:             linkName,
		RootCAs:                pinned,
		ClientCAs:              pinned,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true,
	}
	wrap := tls.Server
	if dialer {
		wrap = tls.Client
	}
	link := wrap(conn, config)
	return link, link.Handshake()
}

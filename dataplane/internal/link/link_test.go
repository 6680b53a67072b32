package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
)

const patience = 30 * time.Second

var key = auth.TopologyKey("0123456789abcdef0123456789abcdef")

type end struct {
	*Mesh
	peer   control.Peer
	ups    chan *Session
	frames chan *frame.Frame
}

func (e *end) Up(_ int, c Conn) { e.ups <- c.(*Session) }
func (e *end) Down(int, Conn)   {}
func (e *end) Deliver(f *frame.Frame, _ Conn) error {
	e.frames <- f
	return nil
}

func newEnd(t *testing.T, id int) *end {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	e := &end{
		Mesh: NewMesh(control.Identity{Worker: id, Incarnation: 2}, key.SecureLink, new(network.Layer), slog.New(slog.DiscardHandler)),
		peer: control.Peer{ID: id, Incarnation: 2, Addr: listener.Addr().String()},
		ups:  make(chan *Session, 16), frames: make(chan *frame.Frame, 1024),
	}
	var wg sync.WaitGroup
	wg.Go(func() { e.Serve(t.Context(), listener, network.NewHandoff(listener.Addr())) })
	t.Cleanup(func() {
		e.Update(context.Background(), View{})
		wg.Wait()
	})
	return e
}

func receive[T any](t *testing.T, c chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func linked(t *testing.T) (a, b *end) {
	a, b = newEnd(t, 1), newEnd(t, 2)
	for _, e := range []*end{a, b} {
		e.Update(t.Context(), View{Epoch: 1, Placement: 1, Peers: []control.Peer{a.peer, b.peer, {ID: 0, Incarnation: 2, Addr: "unused"}}, Handler: e})
	}
	return a, b
}

func TestALinkRedialsWhicheverEndCloses(t *testing.T) {
	a, b := linked(t)
	for round := range uint64(4) {
		sessions := []*Session{receive(t, a.ups), receive(t, b.ups)}
		for i, to := range []*end{b, a} {
			sessions[i].Send(frame.Header{Kind: frame.Tuples, Epoch: 1, Arg: round}, []byte("body"))
			if f := receive(t, to.frames); f.Arg != round || string(f.Body) != "body" {
				t.Fatalf("got %+v", f)
			}
		}
		sessions[round%2].Close(errors.New("cut"))
	}
}

func TestStrangersAndBadFramesCloseOnlyTheirOwnConnection(t *testing.T) {
	a, b := linked(t)
	session := receive(t, a.ups)
	good := hello{control.Protocol, 1, 1, 0, 2, 2, 2}
	edit := func(change func(*hello)) hello {
		h := good
		change(&h)
		return h
	}
	t.Run("each", func(t *testing.T) {
		for name, c := range map[string]struct {
			key      auth.TopologyKey
			hello    hello
			then     []byte
			admitted bool
		}{
			"another key":       {key: bytes.Repeat([]byte{1}, 32), hello: good},
			"superseded":        {key: key, hello: edit(func(h *hello) { h.FromIncarnation-- })},
			"older epoch":       {key: key, hello: edit(func(h *hello) { h.Epoch-- })},
			"another protocol":  {key: key, hello: edit(func(h *hello) { h.Protocol++ })},
			"garbage":           {key: key, hello: good, then: bytes.Repeat([]byte{0x91}, 100), admitted: true},
			"frame of the past": {key: key, hello: good, then: frame.Append(nil, frame.Header{Kind: frame.Tuples}, nil), admitted: true},
		} {
			t.Run(name, func(t *testing.T) {
				if !c.admitted {
					t.Parallel()
				}
				conn, err := net.Dial("tcp", b.peer.Addr)
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				if _, err := c.key.SecureLink(conn, true); err == nil {
					_, _ = conn.Write([]byte{control.ForLink})
					_ = binary.Write(conn, binary.BigEndian, c.hello)
					_, _ = conn.Write(c.then)
				}
				_ = conn.SetDeadline(time.Now().Add(silenceLimit - time.Second))
				answer, err := io.ReadAll(conn)
				if errors.Is(err, os.ErrDeadlineExceeded) || c.admitted != (len(answer) > 0) {
					t.Fatalf("got %x, %v", answer, err)
				}
			})
		}
	})
	session.Send(frame.Header{Kind: frame.Acks, Epoch: 1}, nil)
	if f := receive(t, b.frames); f.Kind != frame.Acks || len(a.ups) > 0 {
		t.Fatalf("got %+v, after %d redials", f, len(a.ups))
	}
}

func TestAnAckDoesNotWaitBehindData(t *testing.T) {
	s := newSession(nil, 1)
	for range 100 {
		s.Send(frame.Header{Kind: frame.Tuples}, make([]byte, 16<<10))
	}
	s.Send(frame.Header{Kind: frame.Acks}, []byte("the ack"))
	if first := s.next(nil); !bytes.HasSuffix(first, []byte("the ack")) || len(first) > 2*chunkSize {
		t.Fatalf("the first write has %d bytes", len(first))
	}
}

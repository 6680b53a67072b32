package network

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestEachFailureStopsWhatItShould(t *testing.T) {
	for failure, want := range map[Failure]struct {
		there, back bool
		dial        error
	}{
		Silent:     {dial: os.ErrDeadlineExceeded},
		Refused:    {dial: syscall.ECONNREFUSED},
		Unsent:     {back: true, dial: os.ErrDeadlineExceeded},
		Unanswered: {there: true, dial: os.ErrDeadlineExceeded},
	} {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(failure, err)
			}
		}
		layer := &Layer{partition: &partition{path: filepath.Join(t.TempDir(), "cut")}}
		listener, err := layer.Listen(loopback(0))
		must(err)
		defer listener.Close()
		near, err := layer.Dial(t.Context(), listener.Addr().String())
		must(err)
		defer near.Close()
		far, err := listener.Accept()
		must(err)
		defer far.Close()
		must(Cut(map[string][]Barrier{layer.partition.path: {{listener.Addr().(*net.TCPAddr).Port, failure}}}))
		carries := func(from, to net.Conn, expected bool) bool {
			limit := 50 * time.Millisecond
			if expected {
				limit = time.Minute
			}
			_, _ = from.Write([]byte{1})                  // it fails on a broken connection
			_ = to.SetReadDeadline(time.Now().Add(limit)) // likewise
			_, err := io.ReadFull(to, make([]byte, 1))
			return err == nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err = layer.Dial(ctx, listener.Addr().String())
		if there, back := carries(near, far, want.there), carries(far, near, want.back); there != want.there || back != want.back || !errors.Is(err, want.dial) {
			t.Errorf("%q: there %v, back %v, and a dial gives %v", failure, there, back, err)
		}
		must(Cut(map[string][]Barrier{layer.partition.path: nil}))
	}
}

func TestACutOrItsHealingIsInForceWhenCutReturns(t *testing.T) {
	p := &partition{path: filepath.Join(t.TempDir(), "cut")}
	for port := 1; port <= 5; port++ {
		if err := Cut(map[string][]Barrier{p.path: {{Port: port}}}); err != nil {
			t.Fatal(err)
		}
		if !p.cuts(loopback(port), Silent) || p.cuts(loopback(port-1), Silent) {
			t.Fatalf("after a cut of port %d the list is %v", port, p.barriers)
		}
	}
}

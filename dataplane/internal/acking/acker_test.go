package acking

import (
	"errors"
	"testing"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
)

func TestAnAckerMakesNoRoomForATreeOutsideTheTopology(t *testing.T) {
	a := &acker{bounds: ack.Bounds{Spouts: 1, Ackers: 1}}
	keep := frame.New(frame.Header{Kind: frame.Keep}, frame.AppendRoot(nil, ^ack.Root(0)))
	if err := a.receive(keep); !errors.Is(err, frame.ErrMalformed) {
		t.Fatalf("got %v", err)
	}
}

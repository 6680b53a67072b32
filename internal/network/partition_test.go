package network

import (
	"path/filepath"
	"testing"
)

func TestACutOrItsHealingIsInForceWhenCutReturns(t *testing.T) {
	p := &partition{path: filepath.Join(t.TempDir(), "cut")}
	for port := 1; port <= 5; port++ {
		if err := Cut(map[string][]int{p.path: {port}}); err != nil {
			t.Fatal(err)
		}
		if !p.cuts(loopback(port)) || p.cuts(loopback(port-1)) {
			t.Fatalf("after a cut of port %d the list is %v", port, p.ports)
		}
	}
}

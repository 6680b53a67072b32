package loopback

import (
	"slices"
	"testing"
)

// New starts nothing, so these ports are never used.
func TestNodesAreTenPortsApart(t *testing.T) {
	c, err := New(Config{Nodes: 3, Dir: t.TempDir(), Port: 7700, Secret: "sixteen or more letters"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop()
	if got, want := c.URLs(), []string{"http://127.0.0.1:7700", "http://127.0.0.1:7710", "http://127.0.0.1:7720"}; !slices.Equal(got, want) {
		t.Errorf("the APIs are %v", got)
	}
}

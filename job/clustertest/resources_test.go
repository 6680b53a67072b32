package clustertest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

func TestWorkersGetACopyOfTheResources(t *testing.T) {
	b := topology.New("shipped")
	b.Resources = t.TempDir()
	if err := os.WriteFile(filepath.Join(b.Resources, "words"), []byte("a b"), 0o600); err != nil {
		t.Fatal(err)
	}
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(1))})
	b.Bolt("read", func(task topology.Task) (topology.Bolt, error) {
		if words, err := os.ReadFile(filepath.Join(task.Resources(), "words")); string(words) != "a b" || task.Resources() == b.Resources {
			t.Errorf("%s has %q (error %v)", task.Resources(), words, err)
		}
		return topology.BoltFunc(func(topology.Tuple, topology.Output) error { return nil }), nil
	}).Shuffle("numbers")

	c, ctx := clustertest.New(t, clustertest.Config{}), t.Context()
	must(c.Submit(ctx, b))(t)
	must(c.SubmitSpec(ctx, "name: spec\nresources: "+b.Resources+"\nspouts: [{id: n, type: sequence, with: {count: 1}}]"))(t)
	must(c.AwaitFinished(ctx, "shipped"))(t)
	must(c.AwaitFinished(ctx, "spec"))(t)
}

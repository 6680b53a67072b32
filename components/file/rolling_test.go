package file_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, path := range glob(t, dir+"/*.jsonl") {
		data, err := os.ReadFile(path)
		check(t, err)
		got = append(got, string(data))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the files hold %q, want %q", got, want)
	}
}

func TestRollsBySize(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		dir := t.TempDir()
		bolt, err := jobtest.UseBolt(file.Bolt{Dir: topology.Path(dir), RollSize: 40}, jobtest.From("in", "n", "a"), jobtest.Config(topology.Config{Guarantee: guarantee}))
		check(t, err)
		for n, a := range []any{nil, nil, nil, long, nil, nil, nil} {
			bolt.Feed(n, a)
		}
		if committer, exact := bolt.Instance().(topology.Committer); exact {
			wantFiles(t, dir)
			exactSink{bolt, committer, t}.end()
		}
		check(t, bolt.Finish())
		check(t, bolt.Close())
		wantFiles(t, dir, records(0, 1), records(2), `{"n":3,"a":"`+long+"\"}\n", records(4, 5), records(6))
		wantNoJournal(t, dir)
	}
}

func TestAQuietFileRollsByAge(t *testing.T) {
	dir := t.TempDir()
	exact := openExact(t, into(dir))
	exact.commit(exact.prepare(1))
	exact.commit(exact.prepare(2))
	check(t, exact.Advance(15*time.Minute))
	exact.commit(exact.prepare())
	wantNoJournal(t, dir)
	exact.end(3)
	wantFiles(t, dir, records(1, 2), records(3))

	dir = t.TempDir()
	bolt, err := jobtest.UseBolt(file.Bolt{Dir: topology.Path(dir), RollAfter: topology.Duration(10 * time.Millisecond)}, jobtest.From("in", "n", "a"))
	check(t, err)
	defer bolt.Close()
	check(t, bolt.Feed(1, nil).Wait())
	check(t, bolt.Advance(time.Second))
	eventually(t, "the journal to go", func() bool { return len(glob(t, dir+"/.gale/*.part")) == 0 })
	wantFiles(t, dir, records(1))
}

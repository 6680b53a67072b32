package e2e

import (
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

// profileText unpacks a profile, in which the names of its measures and functions are plain text.
func profileText(t *testing.T, path string) string {
	t.Helper()
	unpacked, err := gzip.NewReader(strings.NewReader(contents(path)))
	check(t, err)
	data, err := io.ReadAll(unpacked)
	check(t, err)
	return string(data)
}

func TestProfile(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.submit(endless(2))
	j.awaitProgress()
	for kind, mark := range map[string]string{"cpu": "nanoseconds", "mutex": "contentions", "block": "contentions", "heap": "inuse_space"} {
		wantText(t, c.ok("profile", j.name, "--kind", kind, "--for", "100ms"), "go tool pprof")
		wantText(t, profileText(t, c.path(j.name+"-"+kind+".prof")), mark)
	}
	status := j.awaitProgress()
	for i, place := range []string{"1", "2"} {
		c.ok("profile", j.name, "--kind", "goroutine", "--worker", place, "-o", "stacks")
		if got, want := strings.Contains(profileText(t, c.path("stacks")), "exec/spout.go"), status.Workers[i].Executors["numbers"] > 0; got != want {
			t.Errorf("worker %s: a spout in its stacks is %v, but in its status %v", place, got, want)
		}
	}
	wantText(t, c.fails(1, "profile", j.name, "--worker", "3"), "no worker 3", "1 to 2")
	wantText(t, c.fails(1, "profile", j.name, "--kind", "disk"), "disk", "heap")
	wantText(t, c.fails(1, "profile", j.name, "--for", "1h"), "45s")
	for _, who := range [][]string{{"--user", "admin", "--role", "viewer"}, {"--user", "other", "--role", "operator"}} {
		token := strings.TrimSpace(c.knowing(secret).ok(append([]string{"token"}, who...)...))
		wantText(t, c.with("GALE_TOKEN="+token).fails(1, "profile", j.name, "--kind", "heap"), "needs an admin's token")
	}
}

package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

func TestSecretsReachTheirServerAndNothingElse(t *testing.T) {
	t.Parallel()
	// Each has this word in it, which is what is searched for.
	const marker, inline, fromEnv, fromFile, inURL = "swordfish", "swordfish-inline", "swordfish-env", "swordfish-file", "swordfish-url"
	var accepted atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := r.Header.Get("Inline") + r.Header.Get("Env") + r.Header.Get("File") + r.URL.Query().Get("key")
		switch {
		case got != inline+fromEnv+fromFile+inURL:
			t.Errorf("the server got %q", got)
		case string(body) == `{"n":3}`:
			http.Error(w, "no use for "+got, http.StatusBadRequest)
		default:
			accepted.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	start := func(secret string) cluster {
		return newClusterWith(t, func(s sandbox) loopback.Config {
			config := configIn(s, 1, nil)
			config.Secret, config.Env = secret, append(config.Env, "HOOK_KEY="+fromEnv)
			return config
		}).startAll()
	}
	c := start(secret)
	spec := fmt.Sprintf(`
config: {guarantee: exactly-once}
spouts: [{id: numbers, type: sequence, with: {rate: 20}}]
bolts:
  - id: hook
    type: webhook
    with: {url: "%s/?key=%s", headers: {Inline: %s, Env: {env: HOOK_KEY}, File: {file: %q}}}
    inputs: [{from: numbers}]
`, server.URL, inURL, inline, c.write("key", fromFile+"\r\n"))
	j := c.submit(spec)
	c.ok("log-level", j.name, "debug")
	j.await("a dead letter, and calls that passed", func(s types.Topology) bool { return s.DeadLetters > 0 && accepted.Load() > 0 })
	c.ok("backup", c.path("backup.tar"))
	c.ok("savepoint", j.name, c.path("savepoint.tar"))

	seen := map[string]string{
		"a refusal":     c.api(c.Nodes[0]).refused(http.StatusBadRequest, "POST /api/v1/topologies?name=wrong", strings.Replace(spec, "webhook", "webhok", 1)),
		"a plan":        fmt.Sprint(c.api(c.Nodes[0]).call(http.StatusOK, "POST /api/v1/plans?name=planned", spec)),
		"the backup":    contents(c.path("backup.tar")),
		"the savepoint": contents(c.path("savepoint.tar")),
	}
	one := "topologies/" + j.name
	for _, path := range []string{"topologies", "events", "topology/" + j.name, one, one + "/dead-letters", one + "/metrics", one + "/logs"} {
		seen[path] = fmt.Sprint(c.api(c.Nodes[0]).call(http.StatusOK, "GET /api/v1/"+path, ""))
	}
	check(t, filepath.WalkDir(c.path("cluster"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			seen[path] = contents(path)
		}
		return nil // Files come and go.
	}))
	stored := false
	for where, text := range seen {
		stored = stored || strings.HasSuffix(where, "log.db") && strings.Contains(text, "webhook")
		if strings.Contains(text, marker) {
			t.Errorf("%s has a secret", where)
		}
	}
	if !stored {
		t.Error("the Raft log with the spec was not searched")
	}

	c.ok("kill", j.name, "-w", "0")
	j.awaitNoProcess()
	fresh := start(otherSecret)
	fresh.ok("restore", c.path("backup.tar"))
	j = job{fresh, j.name}
	j.await("word of the other secret", func(s types.Topology) bool { return strings.Contains(fmt.Sprint(s), "GALE_SECRET") })
	before := accepted.Load()
	fresh.ok("update", j.name, fresh.write("again.yaml", spec))
	eventually(t, "more calls", func() bool { return accepted.Load() > before })
}

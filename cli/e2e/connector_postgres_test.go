package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/servers/postgres"
)

func TestPostgresKeepsItsGuaranteesThroughAKilledWorkerAndACrashedServer(t *testing.T) {
	t.Parallel()
	db := postgres.ForTest(t)
	query := func(sql string) string {
		t.Helper()
		rows, err := db.Query(sql)
		check(t, err)
		return fmt.Sprint(rows)
	}
	// The table exact has no key, so a repeat would show. Only a check at commit time finds its bad rows.
	query(`create table allowed (n int primary key); insert into allowed select n from generate_series(0, 100000) n where n not in (7, 1207);
		create table exact (n int references allowed deferrable initially deferred);
		create table acked (n int primary key check (n <> 7))`)
	c := sharedCluster(t)
	submit := func(table, guarantee string) job {
		return c.submit(fmt.Sprintf(`
workers: 2
config: {%s}
spouts: [{id: numbers, type: sequence, with: {rate: 500}}]
bolts: [{id: out, type: postgres, parallelism: 2, with: {url: {file: %q}, table: %s}, inputs: [{from: numbers}]}]
`, guarantee, c.write("url", db.URL()), table))
	}
	jobs := map[string]job{"exact": submit("exact", "guarantee: exactly-once, checkpoint_interval: 100ms"), "acked": submit("acked", "")}
	awaitMore := func(atLeast int) {
		t.Helper()
		for table := range jobs {
			goal := strings.Trim(query(fmt.Sprintf("select greatest(max(n) + 100, %d) from %s", atLeast, table)), "[]")
			eventually(t, "more rows in "+table, func() bool {
				return query("select max(n) > "+goal+" from "+table) == "[[t]]"
			})
		}
	}
	awaitMore(100)
	for _, j := range jobs {
		c.signalWorker(j.workerWith(j.awaitStatus(types.Active), "numbers").PID, syscall.SIGKILL)
	}
	awaitMore(0)
	db.Stop()
	for _, j := range jobs {
		j.await("the outage to show", func(s types.Topology) bool { return strings.Contains(fmt.Sprint(s), "cannot write to the table") })
	}
	// This worker dies with checkpoints that it could not publish.
	c.signalWorker(jobs["exact"].workerWith(jobs["exact"].awaitStatus(types.Active), "out").PID, syscall.SIGKILL)
	check(t, db.Start())
	awaitMore(1300)

	exact := jobs["exact"]
	exact.await("two dead letters", func(s types.Topology) bool { return s.DeadLetters == 2 })
	wantText(t, c.ok("dead-letters", exact.name), `{"n":7}`, `{"n":1207}`, "violates foreign key")
	query("insert into allowed values (7), (1207)")
	c.ok("dead-letters", exact.name, "--replay")
	exact.await("the replay", func(s types.Topology) bool { return s.DeadLetters == 0 })
	for _, j := range jobs {
		c.ok("kill", j.name)
	}
	// The spout emitted the two replays as well.
	if status := exact.awaitStatus(types.Killed); status.DeadLetters > 0 ||
		query("select count(*), count(distinct n), max(n) + 1 from exact") != fmt.Sprintf("[[%d %[1]d %[1]d]]", status.Components[0].Emitted-2) {
		t.Errorf("exact has %s of %+v", query("select count(*), count(distinct n), max(n) from exact"), status)
	}
	jobs["acked"].awaitStatus(types.Killed)
	if missing := query("select generate_series(0, max(n)) from acked except select n from acked"); missing != "[[7]]" {
		t.Errorf("acked lacks %s", missing)
	}
	for _, letter := range ask[types.DeadLetters](c.shell, "dead-letters", jobs["acked"].name).Letters {
		if letter.Values["n"] != 7.0 {
			t.Errorf("a good row is a dead letter: %+v", letter)
		}
	}
}

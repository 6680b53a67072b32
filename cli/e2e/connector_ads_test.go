package e2e

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/examples/ads"
	"github.com/galestream/gale/internal/servers/postgres"
)

func TestTheAdsExampleIsExactAfterAWorkerIsKilled(t *testing.T) {
	broker := startKafka(t)
	db := postgres.ForTest(t)
	_, err := db.Query(ads.Table)
	check(t, err)
	check(t, broker.CreateTopic(t.Context(), ads.Topic, 4))
	c := newClusterWith(t, func(s sandbox) loopback.Config {
		config := configIn(s, 1, nil)
		config.Env = append(config.Env, "ADS_DATABASE="+db.URL())
		return config
	}).startAll()

	// Each part is 25 s of event time, so windows are open when the worker dies.
	const part = 10_000
	stream, client := ads.Stream{Start: time.Unix(1_700_000_000, 0), PerSecond: 400}, kafkaClient(t, broker)
	check(t, stream.Produce(t.Context(), client, 0, part))
	// However long the test pauses between parts, no partition may count as idle.
	j := c.submit(strings.NewReplacer(ads.Broker, broker.Addr, "lag: 2s", "lag: 2s, idle: 1h").Replace(ads.Spec))
	table := func() [][]string {
		rows, err := db.Query(ads.Query)
		check(t, err)
		return rows
	}
	eventually(t, "the first windows", func() bool { return len(table()) > 0 })

	victim := j.workerWith(j.awaitStatus(types.Active), "table").PID
	check(t, stream.Produce(t.Context(), client, part, 2*part))
	j.signalWorker(victim, syscall.SIGKILL)
	check(t, stream.Produce(t.Context(), client, 2*part, 3*part))

	// The events end at 75 s, so the windows up to 70 s close.
	want := stream.Views(3 * part)
	maps.DeleteFunc(want, func(window string, _ int) bool { return strings.HasSuffix(window, " 1700000070") })
	eventually(t, "every window", func() bool { return len(table()) >= len(want) })
	for _, row := range table() {
		if row[1] != strconv.Itoa(want[row[0]]) {
			t.Fatalf("%s has %s views, not %d", row[0], row[1], want[row[0]])
		}
	}
	if status := j.awaitStatus(types.Active); slices.Contains(pids(status), victim) || status.Guarantee != "exactly-once" || status.DeadLetters > 0 {
		t.Errorf("the status is %+v", status)
	}
}

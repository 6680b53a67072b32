package kafka_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func markerGroup(d *jobtest.BoltDriver) string { return "gale-" + d.Task().Run() + "-bolt-0" }

// marker returns the one of a task as Kafka's tools see it.
func (to topic) marker(d *jobtest.BoltDriver) (found kadm.OffsetResponse) {
	eventually(to.t, "a transaction to end", func() bool {
		offsets, err := to.admin.FetchOffsets(kadm.RequireStable(to.t.Context()), markerGroup(d))
		found, _ = offsets.Lookup(to.name, 0)
		return (err == nil || errors.Is(err, kerr.GroupIDNotFound)) && found.Err == nil
	})
	return found
}

func (to topic) setOffset(d *jobtest.BoltDriver, at int64, metadata string) {
	offsets := kadm.Offsets{to.name: {0: {Topic: to.name, At: at, LeaderEpoch: -1, Metadata: metadata}}}
	check(to.t, to.admin.CommitAllOffsets(to.t.Context(), markerGroup(d), offsets))
}

func (to topic) deleteMarker(d *jobtest.BoltDriver) {
	eventually(to.t, "the group to go", func() bool {
		_, _ = to.admin.DeleteGroup(to.t.Context(), markerGroup(d)) // it stays while a transaction is ending
		groups, err := to.admin.ListGroups(to.t.Context())
		_, listed := groups[markerGroup(d)]
		return err == nil && !listed
	})
}

func (to topic) values() (values []string) {
	for _, tuple := range to.contents() {
		values = append(values, fmt.Sprint(tuple[0]))
	}
	return values
}

// eachWayToLoseAMarker gives a test a topic, and what loses a task's marker in it. Expiry is like deleting the group.
func eachWayToLoseAMarker(t *testing.T, test func(to topic, lose func(*jobtest.BoltDriver) (emptied bool))) {
	t.Parallel()
	for name, lose := range map[string]func(topic, *jobtest.BoltDriver){
		"deleted": topic.deleteMarker,
		"reset":   func(to topic, d *jobtest.BoltDriver) { to.setOffset(d, 1000, "") },
		"recreated": func(to topic, d *jobtest.BoltDriver) {
			eventually(to.t, "the marker to settle", func() bool { return to.marker(d).Metadata != "" })
			_, err := to.admin.DeleteTopic(to.t.Context(), to.name)
			check(to.t, err)
			eventually(to.t, "the marker to go", func() bool { return to.marker(d).Metadata == "" })
			check(to.t, to.CreateTopic(to.t.Context(), to.name, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			to := newTopic(t, 1)
			test(to, func(d *jobtest.BoltDriver) bool {
				lose(to, d)
				return name == "recreated"
			})
		})
	}
}

func TestARunningTaskGoesOnWithoutItsMarker(t *testing.T) {
	eachWayToLoseAMarker(t, func(to topic, lose func(*jobtest.BoltDriver) bool) {
		run := jobtest.In(jobtest.NewRun())
		d := to.openBolt(to.pairs(), exactlyOnce, run)
		batches := []topology.Batch{to.prepare(d, 1, "a"), to.prepare(d, 2, "b"), to.prepare(d, 3, "c")}
		refused := to.publish(d, batches[0])
		want := []string{"a", "b", "c"}
		if lose(d) {
			want = want[1:]
		}
		refused = append(refused, to.publish(d, batches[1])...)
		successor := to.openBolt(to.pairs(), exactlyOnce, run)
		for _, batch := range batches {
			refused = append(refused, to.publish(successor, batch)...)
		}
		equal(to.t, [][]string{to.values(), refused}, [][]string{want, nil})
	})
}

func TestARestoredBatchWhoseMarkerIsLostIsNeitherRepeatedNorDropped(t *testing.T) {
	eachWayToLoseAMarker(t, func(to topic, lose func(*jobtest.BoltDriver) bool) {
		run := jobtest.In(jobtest.NewRun())
		d := to.openBolt(to.pairs(), exactlyOnce, run)
		first, second := to.prepare(d, 1, "a", "b"), to.prepare(d, 2, "c")
		to.publish(d, first)
		check(to.t, d.Close())
		want := []string{"a", "b", "d"}
		if lose(d) {
			want = want[2:]
		}
		successor := to.openBolt(to.pairs(), exactlyOnce, run)
		equal(to.t, to.publish(successor, first), []string{"a", "b"})
		equal(to.t, to.publish(successor, second), []string{"c"})
		first.Published = true
		equal(to.t, len(to.publish(successor, first)), 0)
		equal(to.t, len(to.publish(successor, to.prepare(successor, 3, "d"))), 0)
		equal(to.t, to.values(), want)
	})
}

func TestAReplacedTaskDoesNotPutBackAnOldMarker(t *testing.T) {
	to := newTopic(t, 1)
	run := jobtest.In(jobtest.NewRun())
	zombie := to.openBolt(to.pairs(), exactlyOnce, run)
	first, second := to.prepare(zombie, 1, "a"), to.prepare(zombie, 2, "b")
	to.publish(zombie, first)
	to.publish(to.openBolt(to.pairs(), exactlyOnce, run), second)
	to.deleteMarker(zombie)
	to.publish(zombie, second)
	equal(t, to.values(), []string{"a", "b"})
}

func TestUndeliveredBatchesFollowTheJobToAnotherCluster(t *testing.T) {
	to := newTopic(t, 1)
	run := jobtest.In(jobtest.NewRun())
	d := to.openBolt(to.pairs(), exactlyOnce, run)
	batches := []topology.Batch{to.prepare(d, 1, "a"), to.prepare(d, 2, "b")}
	check(t, d.Close())
	// The one broker plays the new cluster, which has another id and no marker.
	to.deleteMarker(d)
	described, err := to.admin.BrokerMetadata(t.Context())
	check(t, err)
	for range 2 {
		d = to.openBolt(to.pairs(), exactlyOnce, run)
		for _, batch := range batches {
			batch.Data = bytes.ReplaceAll(batch.Data, []byte(described.Cluster), bytes.Repeat([]byte("x"), len(described.Cluster)))
			equal(t, len(to.publish(d, batch)), 0)
		}
	}
	equal(t, to.values(), []string{"a", "b"})
}

func TestReleasedMarkersAndBatchesAreHonoured(t *testing.T) {
	to := newTopic(t, 1)
	run := jobtest.In(jobtest.NewRun())
	d := to.openBolt(to.pairs(), exactlyOnce, run)
	released := func(checkpoint uint64, value string) topology.Batch {
		from := `{"source":"in","stream":"default","fields":["v"],"topic":"` + to.name + `","key":"","value":"v"}`
		data := fmt.Appendf(binary.AppendUvarint([]byte{1}, uint64(len(from))), "%s\x02\xa1%s", from, value)
		return topology.Batch{Run: d.Task().Run(), Checkpoint: checkpoint, Data: data}
	}
	// A first batch had no marker, as has one whose marker has expired.
	to.publish(d, released(3, "a"))
	if warnings := fmt.Sprint(d.Reported()); !strings.Contains(warnings, "may be duplicates") {
		t.Errorf("it reports %s", warnings)
	}
	check(t, d.Close())
	to.setOffset(d, 5, "")

	d = to.openBolt(to.pairs(), exactlyOnce, run)
	to.publish(d, released(5, "b"))
	to.publish(d, released(6, "c"))
	// A released worker that takes over from this checkpoint reads the offset.
	equal(t, to.marker(d).At, int64(6))
	to.publish(d, to.prepare(d, 7, "d"))
	equal(t, to.marker(d).At, int64(-1))
	equal(t, to.values(), []string{"a", "c", "d"})
	equal(t, len(d.Reported()), 0)
	check(t, d.Close())

	to.setOffset(d, -1, `{"gale":2}`)
	_, err := opened(t, func() (*jobtest.BoltDriver, error) {
		return jobtest.UseBolt(to.pairs(), exactlyOnce, run, jobtest.From("in", "k", "v"))
	})
	if !topology.IsFatal(err) {
		t.Fatalf("a newer marker gave %v", err)
	}
}

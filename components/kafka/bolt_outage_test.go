package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// user returns the bolt of a user who has only the ACLs that it needs, and a quota in bytes a second unless that is 0.
func (to topic) user(quota float64) kafka.Bolt {
	u := tenant{to}
	check(to.t, to.AddUser(to.t.Context(), to.name))
	if quota > 0 {
		_, err := to.admin.AlterClientQuotas(to.t.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &to.name}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: quota}},
		}})
		check(to.t, err)
	}
	// The broker applies changes in order, so it has the quota once it has these.
	u.allow(true, u.onTopic(kadm.OpWrite, ""), u.onTopic(kadm.OpRead, ""),
		grant{acl: u.acl(kadm.OpWrite, kadm.ACLPatternPrefixed).TransactionalIDs("gale-")}, grant{acl: u.acl(kadm.OpRead, kadm.ACLPatternPrefixed).Groups("gale-")})
	return u.bolt()
}

// awaitInput is Wait for a busy machine.
func awaitInput(t *testing.T, in *jobtest.Input) (err error) {
	t.Helper()
	eventually(t, "an input's outcome", func() bool {
		err = in.Wait()
		return !errors.Is(err, jobtest.ErrImpatient)
	})
	return err
}

func (to topic) awaitReport(d *jobtest.BoltDriver, text string) {
	to.t.Helper()
	eventually(to.t, "the status to say "+text, func() bool { return strings.Contains(fmt.Sprint(d.Reported()), text) })
}

func (to topic) awaitThrottling(d *jobtest.BoltDriver) {
	to.t.Helper()
	to.awaitReport(d, "throttling")
	eventually(to.t, "the metric", func() bool { return d.Task().Counter("throttled_ms").Value() > 0 })
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

// Under this quota the batch needs half an hour, and its first step earns a pause that outlasts a transaction.
func TestUnderAQuotaABatchIsPublishedInPartsAndASuccessorGoesOn(t *testing.T) {
	to := newTopic(t, 1)
	run := jobtest.In(jobtest.NewRun())
	d := to.openBolt(to.user(1000), exactlyOnce, run)
	batch := to.prepare(d, 1, numbered(2000, 1000)...)
	ctx, crash := context.WithCancel(t.Context())
	crashed := make(chan error)
	go func() {
		for {
			if err := d.Instance().(topology.Committer).Commit(ctx, batch); err == nil || ctx.Err() != nil {
				crashed <- err
				return
			}
		}
	}()
	eventually(t, "a part of the batch", func() bool { return strings.Contains(to.marker(d).Metadata, "partial") })
	to.awaitThrottling(d)
	crash()
	if <-crashed == nil {
		t.Fatal("it went faster than its quota")
	}
	equal(t, len(to.publish(to.openBolt(to.pairs(), exactlyOnce, run), batch)), 0)
	equal(t, to.numbers(), map[any][]int{nil: upTo(2000)})
}

// The brokers allow a burst of ten seconds' quota.
func TestUnderAQuotaEachRecordIsWrittenOnce(t *testing.T) {
	to := newTopic(t, 1)
	d := to.openBolt(to.user(80_000), jobtest.Config(topology.Config{MessageTimeout: topology.Duration(2 * time.Second)}))
	var inputs []*jobtest.Input
	for _, value := range numbered(1000, 1000) {
		inputs = append(inputs, d.Feed(nil, value))
	}
	check(t, awaitInput(t, inputs[len(inputs)-1]))
	inputs = append(inputs, d.Feed(nil, "001000"))
	for _, in := range inputs {
		check(t, awaitInput(t, in))
	}
	to.awaitThrottling(d)
	equal(t, to.numbers(), map[any][]int{nil: upTo(1001)})
}

func TestAFrozenBrokerReordersLosesAndRepeatsNothing(t *testing.T) {
	to, c := newReplicatedTopic(t, [][]int32{{0, 2}, {1, 2}, {2, 1}}, "min.insync.replicas", "2")
	want := map[any][]int{}
	var drivers []*jobtest.BoltDriver
	var inputs []*jobtest.Input
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.AtMostOnce} {
		drivers = append(drivers, to.openBolt(to.pairs(), jobtest.Config(topology.Config{Guarantee: guarantee, MessageTimeout: topology.Duration(2 * time.Second)})))
	}
	feed := func() {
		for range 200 {
			n := len(inputs)
			key := strconv.Itoa(n % 20)
			want[key] = append(want[key], n)
			inputs = append(inputs, drivers[n%2].Feed(key, fmt.Sprintf("%06d", n)))
		}
	}
	await := func() {
		for _, in := range inputs {
			check(t, awaitInput(t, in))
		}
	}
	feed()
	await()
	c.Brokers[1].Freeze()
	feed()
	for _, d := range drivers {
		to.awaitReport(d, "min.insync.replicas")
	}
	feed()
	c.Brokers[1].Thaw()
	await()
	equal(t, to.numbers(), want)
}

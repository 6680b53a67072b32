package kafka_test

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/job/jobtest"
)

// txn is a transaction that a test writes step by step.
type txn struct {
	topic
	producer *kgo.Client
}

func (to topic) begin(id string) txn {
	x := txn{to, to.client(kgo.TransactionalID(to.name + id))}
	check(to.t, x.producer.BeginTransaction())
	return x
}

func (x txn) add(partition int32, value string) txn {
	check(x.t, x.producer.ProduceSync(x.t.Context(), &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
	return x
}

// finish commits, and waits for the marker in the first partition.
func (x txn) finish() {
	end := func() int64 {
		ends, err := x.admin.ListEndOffsets(x.t.Context(), x.name)
		check(x.t, err)
		return ends[x.name][0].Offset
	}
	before := end()
	check(x.t, x.producer.EndTransaction(x.t.Context(), kgo.TryCommit))
	eventually(x.t, "the marker", func() bool { return end() > before })
}

// interleave leaves a transaction open that began in the middle of one which is committed.
func (to topic) interleave() (open txn) {
	done := to.begin("done").add(0, "done 1")
	open = to.begin("open").add(0, "open 1")
	done.add(0, "done 2").finish()
	to.write(0, "plain")
	return open
}

func TestLatestEmitsWholeTransactions(t *testing.T) {
	to := newTopic(t, 1)
	open := to.interleave()
	s, run := to.spout(), jobtest.NewRun()
	s.Start = "latest"
	d := to.open(s, jobtest.In(run))
	eventually(t, "a position", func() bool { return len(to.read(d, 0)) == 0 && len(to.settle(d)) > 0 })
	check(t, d.Close())
	open.add(0, "open 2").finish()
	to.write(0, "later")
	equal(t, to.read(to.open(s, jobtest.In(run)), 3), []any{"open 1", "open 2", "later"})
}

func TestRunsThatStopAtTheEndShareOutWholeTransactions(t *testing.T) {
	to := newTopic(t, 1)
	s := to.spout()
	s.Group, s.StopAtEnd = to.name, true
	open, run := to.interleave(), jobtest.NewRun()
	check(t, to.open(s, jobtest.In(run)).Close())
	open.add(0, "open 2").finish()
	d := to.open(s, jobtest.In(run))
	equal(t, to.readToEnd(d), []any{"done 1", "done 2", "plain"})
	to.settle(d)
	eventually(t, "the commit", func() bool { return to.committed() == 1 })
	check(t, d.Close())

	// An open transaction at the very end is not waited for.
	last := to.begin("last").add(0, "last")
	_, tuples := to.all(s)
	equal(t, tuples, [][]any{{"open 1", nil}, {"open 2", nil}})
	last.finish()
	_, tuples = to.all(s)
	equal(t, tuples, [][]any{{"last", nil}})
}

func TestNoTransactionIsSplitWhileProducersAreBusy(t *testing.T) {
	to := newTopic(t, 2)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 2)
	for id := range cap(ended) {
		producer := to.client(kgo.TransactionalID(fmt.Sprint(to.name, id)))
		go func() { ended <- writeTransactions(ctx, producer, id) }()
	}
	s := to.spout()
	s.StopAtEnd = true
	to.read(to.open(to.spout()), 1)
	var drivers []*jobtest.SpoutDriver
	for range 4 {
		drivers = append(drivers, to.open(s))
	}
	stop()
	for range cap(ended) {
		check(t, <-ended)
	}
	for _, d := range drivers {
		records := map[any]int{}
		for _, value := range to.readToEnd(d) {
			records[value]++
		}
		maps.DeleteFunc(records, func(_ any, n int) bool { return n == 4 })
		equal(t, records, map[any]int{})
	}
}

// writeTransactions gives each transaction four records of one value, over two partitions.
func writeTransactions(ctx context.Context, producer *kgo.Client, id int) (err error) {
	for n := 0; err == nil && ctx.Err() == nil && n < 1000; n++ {
		err = producer.BeginTransaction()
		for i := int32(0); err == nil && i < 4; i++ {
			err = producer.ProduceSync(context.Background(), &kgo.Record{Partition: i % 2, Value: fmt.Append(nil, id, n)}).FirstErr()
		}
		if err == nil {
			err = producer.EndTransaction(context.Background(), kgo.TryCommit)
		}
	}
	return err
}

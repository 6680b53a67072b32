package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/examples/ads"
	kafkaserver "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kgo"
)

const adPartitions = 4

var adStream = ads.Stream{Start: time.Unix(1_700_000_000, 0), PerSecond: 50_000}

// adBroker starts a broker that has the events.
func (b *bench) adBroker(ctx context.Context) (_ *kafkaserver.Broker, err error) {
	if err := kafkaserver.Installed(); err != nil {
		return nil, notInstalled{err}
	}
	broker, err := kafkaserver.Start()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			broker.Close()
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	if err := broker.CreateTopic(ctx, ads.Topic, adPartitions); err != nil {
		return nil, err
	}
	producer, err := broker.Client()
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	rig.Logf("writing %d ad events to Kafka", b.events)
	return broker, adStream.Produce(ctx, producer, 0, b.events)
}

// kafka times the spout into a bolt that does nothing, in turn with a bare consumer. Both run in this process,
// and are timed from before they connect until they are done with the whole topic.
func (b *bench) kafka(ctx context.Context) error {
	broker, err := b.adBroker(ctx)
	if err != nil {
		return err
	}
	defer broker.Close()
	speedOf := func(consume func(context.Context, string) (int, error)) func() (float64, error) {
		return func() (float64, error) {
			runtime.GC()
			ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
			defer cancel()
			start := time.Now()
			n, err := consume(ctx, broker.Addr)
			if err == nil && n != b.events {
				err = fmt.Errorf("%d records were read, not %d", n, b.events)
			}
			return float64(n) / time.Since(start).Seconds() / 1e6, err
		}
	}
	return b.compare(comparison{
		baseline:   side{"bare franz-go consumer, M records/s", "%.2f", speedOf(b.bareConsumer)},
		subject:    side{"Kafka spout into a null bolt, acked, M records/s", "%.2f", speedOf(nullTopology)},
		shareTitle: "  as a share of the consumer", shareUnit: "%.0f%%", minShare: 70, warmUpRounds: 1,
	})
}

func (b *bench) bareConsumer(ctx context.Context, broker string) (n int, err error) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(ads.Topic))
	if err != nil {
		return 0, err
	}
	defer consumer.Close()
	for n < b.events && err == nil {
		fetches := consumer.PollFetches(ctx)
		fetches.EachRecord(func(*kgo.Record) { n++ })
		err = fetches.Err()
	}
	return n, err
}

func nullTopology(ctx context.Context, broker string) (int, error) {
	t := topology.New("null")
	t.UseSpout("events", kafka.Spout{Brokers: []string{broker}, Topic: ads.Topic, StopAtEnd: true}).Parallelism(2)
	t.BoltFunc("null", func(topology.Tuple, topology.Output) error { return nil }).Shuffle("events")
	built, err := t.Build()
	if err != nil {
		return 0, err
	}
	result, err := local.Run(ctx, built, local.Options{})
	return int(result.Counts["events"].Acked), err
}

// etl times examples/ads on three nodes, from its submission until every window is in PostgreSQL, and checks the totals.
func (b *bench) etl(ctx context.Context) error {
	if err := errors.Join(kafkaserver.Installed(), postgres.Installed()); err != nil {
		return notInstalled{err}
	}
	db, err := postgres.New()
	if err != nil {
		return err
	}
	defer db.Close()
	broker, err := b.adBroker(ctx)
	if err != nil {
		return err
	}
	defer broker.Close()
	c, err := rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: 3, Dir: b.Dir, Env: []string{"ADS_DATABASE=" + db.URL()}})
	if err != nil {
		return err
	}
	defer c.Stop()
	spec := strings.NewReplacer(ads.Broker, broker.Addr, "format: json", "format: json\n      stop_at_end: true").Replace(ads.Spec)
	want := adStream.Views(b.events)
	var rates []float64
	for round := range b.Rounds {
		took, err := runETL(ctx, c.Client, db, spec, want)
		if err != nil {
			return err
		}
		rates = append(rates, float64(b.events)/took.Seconds()/1e6)
		rig.Logf("round %d: %.2f M events/s", round+1, rates[round])
	}
	b.Record("ad events from Kafka to PostgreSQL, exactly once, M events/s", "%.2f", rates, rig.Target{})
	return nil
}

func runETL(ctx context.Context, api *client.Client, db *postgres.Server, spec string, want map[string]int) (time.Duration, error) {
	if _, err := db.Query("drop table if exists campaign_views; " + ads.Table); err != nil {
		return 0, err
	}
	start := time.Now()
	submitted, err := api.Submit(ctx, []byte(spec))
	if err != nil {
		return 0, err
	}
	if _, err := rig.Await(ctx, api, submitted.Name, rig.Finished); err != nil {
		return 0, err
	}
	took := time.Since(start)
	rows, err := db.Query(ads.Query)
	if err != nil {
		return 0, err
	}
	if len(rows) != len(want) {
		return 0, fmt.Errorf("the table has %d rows, not %d", len(rows), len(want))
	}
	for _, row := range rows {
		if row[1] != strconv.Itoa(want[row[0]]) {
			return 0, fmt.Errorf("%s has %s views, not %d", row[0], row[1], want[row[0]])
		}
	}
	return took, nil
}

// Package ads generates the input of the job in ads.yaml, and computes the results that the job should have.
package ads

import (
	"context"
	_ "embed" // for the job's files
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The job's spec, and the statement that makes its table.
var (
	//go:embed ads.yaml
	Spec string
	//go:embed table.sql
	Table string
)

// Broker and Topic are where Spec reads from.
const (
	Broker = "127.0.0.1:9092"
	Topic  = "ad-events"
)

const (
	campaigns    = 100
	adsEach      = 10
	windowMillis = 10_000
	// disorderMillis is how far out of order an event can be. It is less than the job's lag.
	disorderMillis = 1000
)

var types = [...]string{"view", "click", "purchase"}

// Stream is an endless series of events, each of which depends only on its number.
type Stream struct {
	Start time.Time
	// PerSecond is in event time.
	PerSecond int
}

type event struct {
	user, ad int
	kind     string
	millis   int64
}

func (s Stream) event(n int) event {
	r := rand.New(rand.NewPCG(uint64(n), 0))
	return event{r.IntN(1e6), r.IntN(campaigns * adsEach), types[r.IntN(len(types))], s.Start.UnixMilli() + int64(n)*1000/int64(s.PerSecond) - r.Int64N(disorderMillis)}
}

func (e event) campaign() string { return "campaign-" + strconv.Itoa(e.ad/adsEach) }

// Produce writes the events with numbers from first up to end, keyed by their user, and waits until Kafka has them.
func (s Stream) Produce(ctx context.Context, client *kgo.Client, first, end int) error {
	const batchSize = 10_000
	for ; first < end; first += batchSize {
		var records []*kgo.Record
		for n := first; n < min(first+batchSize, end); n++ {
			e := s.event(n)
			value := fmt.Appendf(nil, `{"id":%d,"user":"user-%d","ad":"ad-%d","campaign":"%s","type":"%s","time":%d}`, n, e.user, e.ad, e.campaign(), e.kind, e.millis)
			records = append(records, &kgo.Record{Topic: Topic, Key: strconv.AppendInt(nil, int64(e.user), 10), Value: value})
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// Query reads the table as two columns, which should be the keys and values of Views.
const Query = `select campaign || ' ' || extract(epoch from window_start)::bigint, views from campaign_views`

// Views counts the views among the first events with a plain loop.
func (s Stream) Views(events int) map[string]int {
	views := map[string]int{}
	for n := range events {
		if e := s.event(n); e.kind == "view" {
			views[fmt.Sprint(e.campaign(), " ", e.millis/windowMillis*windowMillis/1000)]++
		}
	}
	return views
}

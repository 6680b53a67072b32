package prom

import (
	"slices"
	"strings"

	"github.com/galestream/gale/internal/metrics"
	"github.com/prometheus/client_golang/prometheus"
)

// series sends metrics that share some labels. Users' text goes only into the values of labels, where any is allowed.
type series struct {
	out            chan<- prometheus.Metric
	labels, values []string
	// descs are by the name of the metric, which has the same labels everywhere.
	descs map[string]*prometheus.Desc
}

func (s series) with(label, value string) series {
	s.labels = append(slices.Clip(s.labels), label)
	s.values = append(slices.Clip(s.values), strings.ToValidUTF8(value, "\uFFFD"))
	return s
}

func (s series) desc(name, help string) *prometheus.Desc {
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc("gale_"+name, help, s.labels, nil)
	}
	return s.descs[name]
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.desc(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s series) counter(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.desc(name, help), prometheus.CounterValue, value, s.values...)
}

var latencyBounds = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// histogram puts each of Gale's fine buckets into the coarse one that holds its middle.
func (s series) histogram(name, help string, h metrics.Histogram) {
	var count uint64
	var sum float64
	buckets := map[float64]uint64{}
	for _, bound := range latencyBounds {
		buckets[bound] = 0
	}
	for latency, n := range h.All {
		count += n
		sum += latency.Seconds() * float64(n)
		for _, bound := range latencyBounds {
			if latency.Seconds() <= bound {
				buckets[bound] += n
			}
		}
	}
	s.out <- prometheus.MustNewConstHistogram(s.desc(name, help), count, sum, buckets, s.values...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

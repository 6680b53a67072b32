package metrics_test

import (
	"testing"

	"github.com/galestream/gale/internal/metrics"
)

func TestLagIsUnknownIfAnyTasksIs(t *testing.T) {
	measured := metrics.Counts{Gauges: map[string]float64{"lag": 3, "lag_unknown": 0}}
	if lag, known := measured.Plus(measured).Lag(); !known || lag != 6 {
		t.Errorf("got %v, %v", lag, known)
	}
	if lag, known := measured.Plus(metrics.Counts{Gauges: map[string]float64{"lag_unknown": 1}}).Lag(); known {
		t.Errorf("got %v from only one of two tasks", lag)
	}
}

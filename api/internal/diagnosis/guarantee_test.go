package diagnosis

import (
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

func TestTuplesWithNoIDGetARemarkOnWhatCanBeLost(t *testing.T) {
	for _, c := range []struct {
		guarantee topology.Guarantee
		executors int
		count     int64
		want      string
	}{
		{topology.AtLeastOnce, 1, 0, "healthy"},
		{topology.AtMostOnce, 1, 1, "healthy"},
		{topology.AtLeastOnce, 1, 1, "pending are lost if the spout's worker dies"},
		{topology.ExactlyOnce, 1, 1, "dead letters in a rollback"},
		{topology.ExactlyOnce, 2, 1, "lost in a rollback"},
	} {
		findings := Of(Facts{
			Spec:       &topology.Spec{Config: topology.Config{Guarantee: c.guarantee}, Spouts: []topology.Component{{ID: "words", Parallelism: c.executors}}},
			Status:     types.Topology{Summary: types.Summary{Status: types.Active}, Guarantee: string(topology.AtMostOnce)},
			Components: map[string]metrics.Component{"words": {Counts: metrics.Counts{Counters: map[string]int64{metrics.WithoutID: c.count}}}},
		})
		if findings[0].Kind != types.FindingHealthy || !strings.Contains(findings[len(findings)-1].Text, c.want) {
			t.Errorf("%+v: %+v", c, findings)
		}
	}
}

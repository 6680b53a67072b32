package diagnosis

import (
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

func TestAStoreOfDeadLettersThatFillsIsFoundLongBeforeItIsFull(t *testing.T) {
	for _, c := range []struct {
		full    float64
		first   string
		mention string
	}{
		{0.05, types.FindingHealthy, ""},
		{0.1, types.FindingHealthy, "9,000 dead letters fill 10% of their store"},
		{0.5, types.FindingDeadLetters, "fill 50%"},
		{1.01, types.FindingDeadLetters, "the dead-letter store is full"},
	} {
		status := types.Topology{Summary: types.Summary{Name: "job", Status: types.Active}, DeadLetters: 9000, LetterStore: &types.LetterStore{Full: c.full}}
		findings := Of(Facts{Spec: new(topology.Spec), Status: status})
		last := findings[len(findings)-1]
		mentioned := last.Kind == types.FindingDeadLetters && strings.Contains(last.Text, c.mention) && strings.Contains(last.Text, "gale dead-letters job")
		if findings[0].Kind != c.first || mentioned != (c.mention != "") {
			t.Errorf("at %v: %+v", c.full, findings)
		}
	}
}

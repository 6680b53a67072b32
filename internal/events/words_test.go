package events

import (
	"strings"
	"testing"
)

func TestFactsArePutIntoWords(t *testing.T) {
	link := Link{Ends: [2]End{{"a", 1, "A"}, {"b", 2, "B"}}}
	for _, c := range []struct {
		what Fact
		why  []Fact
		want string
	}{
		{WorkersMoved.With(1, "a", "b"), []Fact{LinkCut.With(link)}, "job had 1 worker moved from a to b: the link between worker 1 on a (A) and worker 2 on b (B) is cut"},
		{WorkersRemoved.With(3, "a, b"), []Fact{NodeDraining.With("b"), NodeDraining.With("a"), NodeDraining.With("b")}, "job lost 3 workers on a, b: a is being drained; b is being drained"},
		{Failed.With(), []Fact{Message.With("$1 and ${node} are not expanded")}, "job failed: $1 and ${node} are not expanded"},
		{Failed.With(), []Fact{Message.With("x" + strings.Repeat("é", 300)).Shortened()}, "job failed: x" + strings.Repeat("é", 249) + "…"},
		{Code("hibernated").With(7), nil, "hibernated 7: "},
	} {
		if text, cause := Current.Describe("job", "n", c.what, c.why); text+": "+cause != c.want {
			t.Errorf("got %s: %s\nwant %s", text, cause, c.want)
		}
	}
}

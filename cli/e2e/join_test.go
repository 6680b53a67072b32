package e2e

import (
	"fmt"
	"testing"

	"github.com/galestream/gale/api/types"
)

// joinOfCSVAndJSON has a few keys on many tasks, so that hardly a task gets both kinds.
func joinOfCSVAndJSON(sh shell, csvTypes string, follow bool) string {
	sh.write("orders.csv", "id,ts\n1,2025-03-01 09:00:00\n2,2025-03-01 09:00:01\n")
	sh.write("payments.jsonl", `{"order":1,"ts":"2025-03-01 09:00:02"}`+"\n"+`{"order":2,"ts":"2025-03-01 09:00:03"}`+"\n")
	return fmt.Sprintf(`
workers: 2
spouts:
  - {id: orders, type: file, with: {path: orders.csv, format: csv, fields: [id, ts], types: {%s}, follow: %t}, event_time: {field: ts}}
  - {id: payments, type: file, with: {path: payments.jsonl, format: jsonl, fields: [order, ts], follow: %[2]t}, event_time: {field: ts}}
bolts:
  - id: paid
    type: join
    parallelism: 8
    with: {size: 1d, time: ts}
    inputs: [{from: orders, grouping: fields, fields: [id]}, {from: payments, grouping: fields, fields: [order]}]
  - {id: out, type: file, with: {dir: out}, inputs: [{from: paid}]}
`, csvTypes, follow)
}

func TestAJoinOfTextAndNumbersFailsOnSeveralWorkersUntilItHasTypes(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	for _, follow := range []bool{false, true} {
		status := c.submit(joinOfCSVAndJSON(c.shell, "", follow)).awaitStatus(types.Failed)
		wantText(t, status.Reason, `field "id" of orders holds text`, `field "order" of payments holds numbers`, "types")
	}
	c.submit(joinOfCSVAndJSON(c.shell, "id: int", false)).awaitStatus(types.Finished)
	if pairs := records[struct{}](t, c.path("out")); len(pairs) != 2 {
		t.Errorf("there are %d pairs, want 2", len(pairs))
	}
}

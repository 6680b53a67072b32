package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

const fieldsSpec = `workers: 2
spouts: [{id: in, type: file, parallelism: 2, with: {path: "in/*", format: jsonl, fields: [%s], follow: %t}}]
bolts: [{id: out, type: log, inputs: [{from: in}]}]
`

// writeUnlikeFiles makes enough files for each task to have some, and gives only one the key coupon.
func writeUnlikeFiles(sh shell) {
	for i := range 8 {
		sh.write(fmt.Sprint("in/", i), `{"amount":5,"note":null}`+"\n")
	}
	sh.write("in/8", `{"coupon":"x"}`+"\n")
}

// awaitMissing waits until the diagnosis has just these fields as missing.
func (j job) awaitMissing(fields ...string) {
	j.t.Helper()
	j.await(fmt.Sprint("the missing fields ", fields), func(t types.Topology) bool {
		var missing []string
		for _, f := range t.Diagnosis {
			if f.Kind == types.FindingMissingField {
				missing = append(missing, strings.Split(f.Text, `"`)[1])
			}
		}
		return t.Status == types.Active && slices.Equal(missing, fields)
	})
}

func TestAFinishedTopologyNamesTheFieldThatNoWorkerFound(t *testing.T) {
	j := sharedCluster(t).newJob()
	writeUnlikeFiles(j.shell)
	spec := j.write("job.yaml", fmt.Sprintf(fieldsSpec, "amout, note, coupon", false))
	const want = `in lists the field "amout", which none of its records has had; the nearest key that they have is "amount"`
	warned := j.start("submit", spec, "--name", j.name, "--wait").exits(0).stderr()
	if !strings.HasSuffix(warned, "warning: "+want+"\n") || strings.Count(warned, "warning") != 1 {
		t.Errorf("it printed %s", warned)
	}
	wantText(t, j.ok("status", j.name), want)
}

func TestAFieldIsMissingUntilARecordHasItOrItIsNoLongerListed(t *testing.T) {
	c := sharedCluster(t)
	writeUnlikeFiles(c.shell)
	j := c.submit(fmt.Sprintf(fieldsSpec, "amout, note, coupon, error", true))
	j.awaitMissing("amout", "error")
	c.write("in/9", `{"error":"late"}`+"\n")
	j.awaitMissing("amout")

	c.ok("update", j.name, c.write("next.yaml", fmt.Sprintf(fieldsSpec, "amount, Note, coupon, error", true)))
	c.write("in/10", `{"amount":5,"note":null}`+"\n")
	j.awaitMissing("Note")
}

package workers

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// profileSlack is the time that a worker has to write a profile. Added to the longest profile, it is still within rest.CallTimeout.
const profileSlack = 10 * time.Second

// Profile takes a pprof profile of one worker.
func Profile(c *rest.Call) (any, error) {
	q := c.Query()
	kind, kinds := cmp.Or(q.Get("kind"), "cpu"), slices.Concat(control.TimedProfiles, control.InstantProfiles)
	if !slices.Contains(kinds, kind) {
		q.Reject("kind", "one of %s", strings.Join(kinds, ", "))
	}
	span := time.Duration(*q.Duration("for", new(topology.Duration(types.ProfileTime)), time.Millisecond, control.MaxProfileTime))
	number := q.Int("worker", 1, 0, math.MaxInt32)
	t, err := c.Topology()
	if err := cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	reports := c.Node.Surveyor.Collect(c.Context(), t.ID)
	running := slices.DeleteFunc(slices.Clone(t.Workers), func(w fsm.Worker) bool { return reports.PID(t, w) == 0 })
	if len(running) == 0 {
		return nil, rest.Errorf(http.StatusConflict, "%s has no running worker", t.Spec.Name)
	} else if number < 1 || number > len(running) {
		return nil, rest.Errorf(http.StatusNotFound, "%s has no worker %d; choose from 1 to %d", t.Spec.Name, number, len(running))
	}
	answer, err := c.Node.Workers.Worker(c.Context(), t, running[number-1], workercall.Request{
		Method: http.MethodGet, Path: fmt.Sprintf("/profile/%s?for=%dns", kind, span), Limit: span + profileSlack,
	})
	if err != nil {
		return nil, rest.Errorf(http.StatusBadGateway, "worker %d did not send a profile: %w", number, err)
	} else if answer.Status != http.StatusOK {
		return nil, rest.Errorf(answer.Status, "%s", bytes.TrimSpace(answer.Body))
	}
	return rest.Bytes("application/octet-stream", answer.Body), nil
}

package topologies

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/galestream/gale/api/internal/backups"
	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"golang.org/x/sync/semaphore"
)

// Jobs serves the calls whose body is a job: a spec, or the name of an uploaded program.
type Jobs struct {
	// Catalog has the components that specs may name.
	Catalog specfile.Catalog
	// Describe returns the spec of an uploaded program.
	Describe func(ctx context.Context, path string, args []string) (*topology.Spec, error)
	Planner  *nimbus.Planner
	// Inspecting bounds how many uploaded programs and resource folders are examined at once.
	Inspecting *semaphore.Weighted
}

// Submit starts a topology.
func (j *Jobs) Submit(c *rest.Call) (any, error) {
	body, err := c.ReadBody()
	if err != nil {
		return nil, err
	}
	job, err := j.storeJob(c, body)
	q := c.Query()
	cmd := fsm.Command{Submit: job, Fresh: q.Bool("fresh", false)}
	if err := cmp.Or(err, q.Err); err != nil {
		return nil, err
	}
	// A retry gets the first answer, even if the savepoint has been deleted since.
	if !c.IsRetry() {
		cmd.From, err = backups.StartingPoint(c, job.Spec)
		if err != nil {
			return nil, err
		}
	}
	result, err := c.Commit(cmd, body)
	return rest.Created{Body: view.Changed(job.Spec.Name, result)}, err
}

// Update replaces the code or the spec of a running topology.
func (j *Jobs) Update(c *rest.Call) (any, error) {
	q := c.Query()
	wait, timeout := q.Duration("wait", nil, 0, rest.MaxWait), startTimeout(q)
	body, err := c.ReadBody()
	if err := cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	job, err := j.storeJob(c, body)
	if err != nil {
		return nil, err
	}
	return commitUpdate(c, fsm.Command{Replace: &fsm.Replace{Job: *job, Wait: wait, Trial: timeout, Drop: q.Values["drop_state"]}}, body)
}

// Resume starts a killed or failed topology from where it stopped. If the call has a body, that is its new job.
func (j *Jobs) Resume(c *rest.Call) (any, error) {
	q := c.Query()
	resume := &fsm.Resume{Name: c.PathValue("name"), Trial: startTimeout(q), Drop: q.Values["drop_state"]}
	body, err := c.ReadBody()
	if err := cmp.Or(err, q.Err); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		err = checkProgramKept(c)
	} else {
		resume.Job, err = j.storeJob(c, body)
	}
	if err != nil {
		return nil, err
	}
	return commitUpdate(c, fsm.Command{Resume: resume}, body)
}

// startTimeout reads how long a new version has to start.
func startTimeout(q *rest.Query) topology.Duration {
	return *q.Duration("start_timeout", new(topology.Duration(fsm.DefaultTrial)), time.Second, rest.MaxWait)
}

// checkProgramKept refuses to resume a topology whose program or resources have been deleted, as an older Gale did
// when a topology ended.
func checkProgramKept(c *rest.Call) error {
	t, _ := c.Topology() // the commit reports a name that is unknown
	if t == nil || t.Kept || !t.Resumable() {
		return nil
	}
	err := c.Node.Blobs.Confirm(c.Context(), t.Files())
	if errors.Is(err, blob.ErrMissing) {
		return rest.Errorf(http.StatusConflict, "the cluster no longer has the program or the resources of %s; give them with `gale resume %[1]s JOB`", t.Spec.Name)
	}
	return err
}

func commitUpdate(c *rest.Call, cmd fsm.Command, body []byte) (any, error) {
	result, err := c.Commit(cmd, body)
	return types.Updating{Summary: view.Changed(c.PathValue("name"), result), Update: result.Update}, err
}

// Plan says where a job would run. It takes what Submit takes, and commits nothing.
func (j *Jobs) Plan(c *rest.Call) (any, error) {
	body, err := c.ReadBody()
	if err != nil {
		return nil, err
	}
	job, err := j.parseJob(c, body)
	if err != nil {
		return nil, err
	}
	state, err := c.CurrentState("this node may be out of date")
	if err != nil {
		return nil, err
	}
	plan, err := j.Planner.Preview(c.Context(), state, c.Node.Group.Members(), job, time.Now())
	if err != nil {
		return nil, rest.WithStatus(http.StatusConflict, err)
	}
	reply := types.Plan{Name: job.Spec.Name, Scheduler: nimbus.NameOf(state.Settings.Scheduler), Reason: plan[job.ID].Reason, Workers: []types.PlannedWorker{}}
	executors := job.Spec.Executors()
	for _, w := range plan[job.ID].Workers {
		node, _ := state.Node(w.Slot.Node)
		reply.Workers = append(reply.Workers, types.PlannedWorker{
			Node: cmp.Or(node.Name, w.Slot.Node), Executors: view.CountByComponent(executors, w.Executors), Needs: job.Spec.NeedsOf(w.Executors),
		})
	}
	for _, t := range state.All() {
		if t.Outcome == "" && t.Spec.Name == job.Spec.Name {
			reply.Replaces = true
		} else if moved := nimbus.Displaced(t, plan); moved > 0 {
			reply.Disturbs = append(reply.Disturbs, types.Disturbance{Name: t.Spec.Name, Executors: moved, Evicted: len(plan[t.ID].Workers) == 0})
		}
	}
	return reply, nil
}

// Upload stores a program, or a tar of resources, for a job to name.
func Upload(c *rest.Call) (any, error) {
	if c.ContentLength > blob.MaxSize {
		return nil, c.BlobError(blob.ErrTooLarge)
	}
	c.AllowTransfer()
	name, err := c.Node.Blobs.Put(c.Context(), c.Body)
	if errors.Is(err, blob.ErrNoRoom) {
		c.DiscardBody()
	}
	return rest.Created{Body: types.Blob{SHA256: name}}, c.BlobError(err)
}

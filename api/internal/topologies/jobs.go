package topologies

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/galestream/gale/api/internal/backups"
	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"github.com/galestream/gale/topology/specfile/flux"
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

const howToUpload = "`gale submit` uploads a folder for you; over the API, upload a tar of it with PUT /api/v1/blobs, and give its SHA-256 as `resources`"

// storeJob is parseJob, and also puts the job's files on a majority of the voters.
func (j *Jobs) storeJob(c *rest.Call, body []byte) (*fsm.Job, error) {
	job, err := j.parseJob(c, body)
	if err != nil {
		return nil, err
	}
	return job, c.Replicate(job.Files())
}

// parseJob returns the job that a call's body describes, once it has been checked in full.
func (j *Jobs) parseJob(c *rest.Call, body []byte) (*fsm.Job, error) {
	file, err := specfile.Parse(body)
	if err != nil && flux.Is(body) {
		return nil, rest.BadRequestf("this is a Flux file, which needs the files and scripts beside it; give it to `gale submit`, or post a Gale spec")
	} else if err != nil {
		return nil, rest.WithStatus(http.StatusBadRequest, err)
	}
	file.Spec.Name = cmp.Or(c.PathValue("name"), c.Query().Get("name"), file.Spec.Name)
	load := j.catalogSpec
	if file.Program != "" {
		load = j.programSpec
	}
	spec, err := load(c, file)
	if err != nil {
		return nil, err
	}
	job := &fsm.Job{ID: fsm.ID(spec.Name, fsm.NewSuffix()), Owner: c.User.User, Spec: spec, Program: file.Program, Args: file.Args}
	return job, j.checkResources(c, spec)
}

// catalogSpec checks a spec of ready-made components, and encrypts the secrets in it.
func (j *Jobs) catalogSpec(c *rest.Call, file *specfile.File) (*topology.Spec, error) {
	loaded, err := j.Catalog.Accept(file)
	if err != nil {
		return nil, rest.WithStatus(http.StatusBadRequest, err)
	}
	return loaded.Spec, j.Catalog.Seal(loaded.Spec, c.Node.Config.Keys.Seal)
}

// programSpec asks an uploaded program for its spec.
func (j *Jobs) programSpec(c *rest.Call, file *specfile.File) (spec *topology.Spec, err error) {
	err = j.inspect(c, "program", file.Program, func(path string) (err error) {
		spec, err = j.Describe(c.Context(), path, file.Args)
		return err
	})
	if errors.As(err, new(program.InvalidError)) {
		return nil, rest.WithStatus(http.StatusBadRequest, err)
	} else if err != nil {
		return nil, err
	}
	if spec.Resources != "" && file.Spec.Resources == "" {
		return nil, rest.BadRequestf("the program has the resource folder %.200q, which did not come with it. With --resources DIR, %s", spec.Resources, howToUpload)
	}
	spec.Name = cmp.Or(file.Spec.Name, spec.Name)
	spec.Resources = file.Spec.Resources
	if err := spec.Validate(); err != nil {
		return nil, rest.WithStatus(http.StatusBadRequest, err)
	}
	return spec, nil
}

// checkResources makes sure that a spec's resources, if it has any, are a blob that workers can unpack.
func (j *Jobs) checkResources(c *rest.Call, spec *topology.Spec) error {
	if spec.Resources == "" {
		return nil
	}
	if !resources.IsBlob(spec.Resources) {
		return rest.BadRequestf("resources: %.200q is a folder, which the cluster cannot read. %s", spec.Resources, howToUpload)
	}
	spec.Resources = strings.ToLower(spec.Resources)
	return j.inspect(c, "resources", spec.Resources, func(path string) error {
		archive, err := os.Open(path)
		if err != nil {
			return err
		}
		defer archive.Close()
		if err := resources.Check(archive); err != nil {
			return rest.BadRequestf("resources: %w", err)
		}
		return nil
	})
}

// inspect fetches the blob that a key of the spec names, waits for its turn, and calls examine with the file.
func (j *Jobs) inspect(c *rest.Call, key, name string, examine func(path string) error) error {
	path, err := c.Node.Blobs.Path(c.Context(), name)
	if errors.Is(err, blob.ErrMissing) {
		return rest.BadRequestf("%s: %w; upload it first, with PUT /api/v1/blobs", key, err)
	} else if err != nil {
		return c.BlobError(err)
	}
	if err := j.Inspecting.Acquire(c.Context(), 1); err != nil {
		return err
	}
	defer j.Inspecting.Release(1)
	return examine(path)
}

package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"github.com/galestream/gale/topology/specfile/flux"
)

var errFlux = errors.New("this is a Flux file, which needs the files and scripts beside it; give it to `gale submit`, or post a Gale spec")

func (s *server) submit(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	job, err := s.storeJob(c, body)
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(body)
	cmd.Fresh, err = c.flag("fresh", false)
	if err != nil {
		return 0, nil, err
	}
	// A repeat gets its answer even if the savepoint has since been collected.
	cmd.Submit = job
	if !s.answered(cmd) {
		cmd.From, err = s.startingPoint(c, job.Spec)
		if err != nil {
			return 0, nil, err
		}
	}
	summary, err := s.commit(c, job.Spec.Name, cmd)
	return http.StatusCreated, summary, err
}

func (s *server) answered(cmd fsm.Command) bool {
	return slices.ContainsFunc(s.Node.Machine.State().Receipts, func(r fsm.Receipt) bool { return r.Key == cmd.Key })
}

// spread puts blobs that this node has on a majority of the voters.
func (s *server) spread(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.Node.Blobs.Spread(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) update(c call) (int, any, error) {
	wait, waitErr := c.wait(nil)
	trial, trialErr := c.trial()
	if err := cmp.Or(waitErr, trialErr); err != nil {
		c.discardBody()
		return 0, nil, err
	}
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	job, err := s.storeJob(c, body)
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(body)
	cmd.Replace = &fsm.Replace{Job: *job, Wait: wait, Trial: trial, Drop: c.URL.Query()["drop_state"]}
	result, err := s.apply(c.Context(), cmd)
	return http.StatusOK, types.Updating{Summary: summaryAfter(job.Spec.Name, result), Update: result.Update}, err
}

// trial reads how long a new version has to start.
func (c call) trial() (topology.Duration, error) {
	trial, err := c.duration("start_timeout", new(topology.Duration(fsm.DefaultTrial)), time.Second)
	if err != nil {
		return 0, err
	}
	return *trial, nil
}

// storeJob is readJob, and puts the job's files on a majority of the voters.
func (s *server) storeJob(c call, body []byte) (*fsm.Job, error) {
	job, err := s.readJob(c, body)
	if err != nil {
		return nil, err
	}
	return job, s.spread(c.Context(), job.Files())
}

// readJob returns the valid job that a call's body describes.
func (s *server) readJob(c call, body []byte) (*fsm.Job, error) {
	file, err := specfile.Parse(body)
	if err != nil && flux.Is(body) {
		err = errFlux
	}
	if err != nil {
		return nil, failure{http.StatusBadRequest, err}
	}
	file.Spec.Name = cmp.Or(c.PathValue("name"), c.URL.Query().Get("name"), file.Spec.Name)
	job := &fsm.Job{Owner: c.user.User, Program: file.Program, Args: file.Args}
	if file.Program != "" {
		job.Spec, err = s.programSpec(c.Context(), file)
	} else if loaded, loadErr := s.Catalog.Load(file.Spec); loadErr != nil {
		err = failure{http.StatusBadRequest, file.Locate(loadErr)}
	} else {
		job.Spec, err = loaded.Spec, s.Catalog.Seal(loaded.Spec, s.Node.Config.Keys.Seal)
	}
	if err == nil {
		err = s.checkResources(c.Context(), job.Spec)
	}
	if err != nil {
		return nil, err
	}
	job.ID = fsm.ID(job.Spec.Name, fsm.NewSuffix())
	return job, nil
}

// programSpec has an uploaded program describe itself.
func (s *server) programSpec(ctx context.Context, file *specfile.File) (*topology.Spec, error) {
	path, err := s.Node.Blobs.Path(ctx, file.Program)
	if errors.Is(err, blob.ErrMissing) {
		return nil, failf(http.StatusBadRequest, "program: %w; upload it first, with PUT /api/v1/blobs", err)
	} else if err != nil {
		return nil, err
	}
	select {
	case s.describing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	spec, err := s.Describe(ctx, path, file.Args)
	<-s.describing
	if errors.As(err, new(program.Refusal)) {
		return nil, failure{http.StatusBadRequest, err}
	} else if err != nil {
		return nil, err
	}
	if spec.Resources != "" && file.Spec.Resources == "" {
		return nil, failf(http.StatusBadRequest, "the program has the resource folder %.200q, which did not come with it. With --resources DIR, %s", spec.Resources, howToShip)
	}
	spec.Name, spec.Resources = cmp.Or(file.Spec.Name, spec.Name), file.Spec.Resources
	if err := spec.Validate(); err != nil {
		return nil, failure{http.StatusBadRequest, err}
	}
	return spec, nil
}

// describe gives the program an empty folder, as its workers will have.
func describe(ctx context.Context, path string, args []string) (*topology.Spec, error) {
	dir, err := os.MkdirTemp("", "gale-describe-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	return program.Describe(ctx, path, args, dir)
}

func (s *server) upload(c call) (int, any, error) {
	if c.ContentLength > blob.MaxSize {
		return 0, nil, failure{http.StatusRequestEntityTooLarge, blob.ErrTooLarge}
	}
	c.allowTransfer()
	name, err := s.Node.Blobs.Put(c.Context(), c.Body)
	if errors.Is(err, blob.ErrNoRoom) {
		c.discardBody()
	}
	return http.StatusCreated, types.Blob{SHA256: name}, s.explainBlob(err)
}

// explainBlob gives the failure to store a blob its status.
func (s *server) explainBlob(err error) error {
	switch {
	case errors.Is(err, blob.ErrTooLarge):
		return failure{http.StatusRequestEntityTooLarge, err}
	case errors.Is(err, blob.ErrNoRoom):
		return failf(http.StatusInsufficientStorage, "%s: %w, or send this to another node", s.Node.Group.Self().Name, err)
	}
	return err
}

// allowTransfer gives a call the time for a large body or reply.
func (c call) allowTransfer() {
	control, deadline := http.NewResponseController(c.w), time.Now().Add(uploadLimit)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // without them, the server's own apply
}

package topologies

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"github.com/galestream/gale/topology/specfile/flux"
)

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
	loaded, err := j.Catalog.Load(file.Spec)
	if err != nil {
		return nil, rest.WithStatus(http.StatusBadRequest, file.Locate(err))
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

package clustertest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// jobs stands in for uploaded programs. A builder is submitted as a placeholder file, with one argument:
// the key under which its topology is kept here.
type jobs struct {
	catalog specfile.Catalog
	built   sync.Map
}

func (j *jobs) add(t *topology.Topology) (key string) {
	key = rand.Text()
	j.built.Store(key, t)
	return key
}

func (j *jobs) find(args []string) (*topology.Topology, error) {
	t, ok := j.built.Load(strings.Join(args, " "))
	if !ok {
		return nil, errors.New("a clustertest cluster runs no uploaded programs; give the job's builder to Cluster.Submit")
	}
	return t.(*topology.Topology), nil
}

// describe is an api.Config.Describe.
func (j *jobs) describe(_ context.Context, _ string, args []string) (*topology.Spec, error) {
	t, err := j.find(args)
	if err != nil {
		return nil, err
	}
	return t.Spec.Clone(), nil
}

func (j *jobs) code(job fsm.Job, spec *topology.Spec) (topology.Code, error) {
	var t *topology.Topology
	var err error
	if job.Program == "" {
		t, err = j.catalog.Load(spec)
	} else {
		t, err = j.find(job.Args)
	}
	if err != nil {
		return topology.Code{}, err
	}
	return t.Code, nil
}

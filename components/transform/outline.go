package transform

import (
	"errors"

	"github.com/galestream/gale/topology"
)

type Filter struct{}

func (Filter) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Filter) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

type Map struct{}

func (Map) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Map) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

type Route struct{}

func (Route) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Route) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

type JSON struct{}

func (JSON) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (JSON) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

type Extract struct{}

func (Extract) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Extract) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

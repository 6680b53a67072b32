package redis

import (
	"errors"

	"github.com/galestream/gale/topology"
)

type Spout struct{}

func (Spout) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Spout) OpenSpout(topology.Task) (topology.Spout, error) { return nil, errors.ErrUnsupported }

type Bolt struct{}

func (Bolt) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Bolt) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

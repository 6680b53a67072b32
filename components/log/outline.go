package log

import (
	"errors"

	"github.com/galestream/gale/topology"
)

type Bolt struct{}

func (Bolt) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Bolt) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

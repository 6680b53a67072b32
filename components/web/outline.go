package web

import (
	"errors"

	"github.com/galestream/gale/topology"
)

type Ingest struct{}

func (Ingest) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Ingest) OpenSpout(topology.Task) (topology.Spout, error) { return nil, errors.ErrUnsupported }

type Feed struct{}

func (Feed) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Feed) OpenSpout(topology.Task) (topology.Spout, error) { return nil, errors.ErrUnsupported }

type Webhook struct{}

func (Webhook) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.ErrUnsupported
}

func (Webhook) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

package jobtest

import (
	"cmp"
	"fmt"

	"github.com/galestream/gale/topology"
)

// Feed is fixed input for Complete, in place of a spout's own. The feeds of one spout are emitted one
// after another by its first task.
type Feed struct {
	Spout string
	// Stream is the default one if empty.
	Stream string
	// Tuples holds the values of each tuple.
	Tuples [][]any
}

func replaceSpouts(t *topology.Topology, feeds []Feed) error {
	for _, feed := range feeds {
		spout := t.Code.Spouts[feed.Spout]
		if spout == nil {
			return fmt.Errorf("there is no spout %q to feed", feed.Spout)
		}
		fed, already := spout.(fedSpout)
		if !already {
			fed.Declarer = spout
		}
		fed.feeds = append(fed.feeds, feed)
		t.Code.Spouts[feed.Spout] = fed
	}
	return nil
}

// fedSpout declares what the spout that it stands in for does.
type fedSpout struct {
	topology.Declarer
	feeds []Feed
}

func (s fedSpout) OpenSpout(task topology.Task) (topology.Spout, error) {
	_, fed := task.Position(feedSplit)
	return &feeder{feeds: s.feeds, first: task.Index() == 0, fed: fed}, nil
}

const feedSplit = "feeds"

// feeder emits everything in one call, so its position is all or nothing.
type feeder struct {
	feeds      []Feed
	first, fed bool
}

func (f *feeder) Next(out topology.Output) error {
	if !f.first || f.fed {
		return topology.ErrEnd
	}
	for _, feed := range f.feeds {
		stream := out.Stream(cmp.Or(feed.Stream, topology.DefaultStream))
		for _, values := range feed.Tuples {
			stream.Emit(values...)
		}
	}
	f.fed = true
	return topology.ErrEnd
}

func (f *feeder) Positions() map[string]string {
	if !f.fed {
		return nil
	}
	return map[string]string{feedSplit: "done"}
}

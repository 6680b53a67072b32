package snapshot

import (
	"context"
	"iter"
	"slices"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// Saved is the records that one task starts with. The task's own goroutine reads them from the layers, as it asks for them.
//
// If they cannot be read, the topology is failed, and the call waits for ctx to end. A task that is stopped half
// restored is never captured.
type Saved struct {
	snapshotter *Snapshotter
	ctx         context.Context
	component   string
	groups      state.Groups
}

// SavedFor returns those of the task at an index, among so many.
func (s *Snapshotter) SavedFor(ctx context.Context, component string, index, count int) Saved {
	return Saved{s, ctx, component, state.GroupsOf(index, count)}
}

// Await waits until the layers are at hand, and reports false if ctx ends first.
func (s Saved) Await() bool {
	return system.Await(s.ctx, s.snapshotter.epoch.System, s.snapshotter.restored)
}

// Tables lists those in which the task owns a record. It follows Await.
func (s Saved) Tables() []string {
	return slices.DeleteFunc(slices.Clone(s.snapshotter.tables[s.component]), func(table string) bool {
		found := false
		s.read(table, s.groups, func(state.Record) bool {
			found = true
			return false
		})
		return !found
	})
}

// Records yields those of one table.
func (s Saved) Records(table string) iter.Seq[state.Record] {
	groups := s.groups
	if state.Shared(table) {
		groups = state.Groups{To: wire.KeyGroups}
	}
	return func(yield func(state.Record) bool) {
		if s.Await() {
			s.read(table, groups, yield)
		}
	}
}

func (s Saved) read(table string, groups state.Groups, yield func(state.Record) bool) {
	e := s.snapshotter.epoch
	wanted := segment.Share{}.With(s.component, groups)
	for i, shard := range e.From.Shards {
		if len(wanted.Within(s.snapshotter.shares[i])) == 0 {
			continue
		}
		more, err := s.readShard(shard, table, groups, yield)
		if err != nil {
			s.snapshotter.failRestore(err)
			system.Await(s.ctx, e.System, nil)
		}
		if !more {
			return
		}
	}
}

func (s Saved) readShard(shard manifest.Shard, table string, groups state.Groups, yield func(state.Record) bool) (more bool, err error) {
	records, err := shard.ReadTable(s.component, table, groups, s.snapshotter.restoring.index)
	if err != nil {
		return false, err
	}
	for n := 0; n%1024 != 0 || s.ctx.Err() == nil; n++ {
		r, err := records()
		if r == nil {
			return err == nil, err
		}
		if len(r.Value) > 0 && !yield(r.Record) {
			break
		}
	}
	return false, nil
}

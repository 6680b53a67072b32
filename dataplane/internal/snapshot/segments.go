package snapshot

import (
	"sync"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
)

// segments opens the blobs of a committed checkpoint, and holds them until it is closed. It fetches only those that this
// machine lacks. It is safe for concurrent use.
type segments struct {
	epoch *epoch.Epoch
	spool *segment.Spool
	fetch manifest.Fetch

	mu      sync.Mutex
	blobs   map[string]segment.Blob
	indexes map[string]*indexing
	kept    []segment.Kept
}

// indexing has its result once done is closed.
type indexing struct {
	done  chan struct{}
	index *segment.Index
	err   error
}

func (s *Snapshotter) newSegments(fetch manifest.Fetch) *segments {
	return &segments{epoch: s.epoch, spool: s.spool, fetch: fetch, blobs: map[string]segment.Blob{}, indexes: map[string]*indexing{}}
}

func (s *segments) open(name string) (segment.Blob, error) {
	s.mu.Lock()
	blob := s.blobs[name]
	s.mu.Unlock()
	if blob != nil {
		return blob, nil
	}
	kept, err := s.obtain(name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[name] = kept.Blob
	s.kept = append(s.kept, kept)
	return kept.Blob, nil
}

func (s *segments) obtain(name string) (segment.Kept, error) {
	if err := s.epoch.Ctx.Err(); err != nil {
		return segment.Kept{}, err
	}
	if local, ok := s.epoch.Cluster.(control.LocalBlobs); ok {
		if kept, err := local.OpenBlob(name); err == nil {
			return kept, nil
		}
	}
	data, err := s.fetch(name)
	if err != nil {
		return segment.Kept{}, err
	}
	return s.spool.Keep(data)
}

// index opens a segment once, however many tasks ask for it at the same time.
func (s *segments) index(name string) (*segment.Index, error) {
	s.mu.Lock()
	x, begun := s.indexes[name]
	if !begun {
		x = &indexing{done: make(chan struct{})}
		s.indexes[name] = x
	}
	s.mu.Unlock()
	if !begun {
		x.index, x.err = s.newIndex(name)
		close(x.done)
	} else if e := s.epoch; !system.Await(e.Ctx, e.System, x.done) {
		return nil, e.Ctx.Err()
	}
	return x.index, x.err
}

func (s *segments) newIndex(name string) (*segment.Index, error) {
	blob, err := s.open(name)
	if err != nil {
		return nil, err
	}
	return segment.NewIndex(blob)
}

func (s *segments) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.kept {
		kept.Release()
	}
	s.kept = nil
	clear(s.blobs)
	clear(s.indexes)
}

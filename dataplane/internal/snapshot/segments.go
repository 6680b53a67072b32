package snapshot

import (
	"sync"

	"github.com/galestream/gale/dataplane/internal/epoch"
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
	indexes map[string]*segment.Index
	kept    []segment.Kept
}

func (s *Snapshotter) newSegments(fetch manifest.Fetch) *segments {
	return &segments{epoch: s.epoch, spool: s.spool, fetch: fetch, blobs: map[string]segment.Blob{}, indexes: map[string]*segment.Index{}}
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

func (s *segments) index(name string) (*segment.Index, error) {
	s.mu.Lock()
	index := s.indexes[name]
	s.mu.Unlock()
	if index != nil {
		return index, nil
	}
	blob, err := s.open(name)
	if err == nil {
		index, err = segment.NewIndex(blob)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.indexes[name] = index
	return index, err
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

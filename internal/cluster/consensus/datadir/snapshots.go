package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	snapshotsName = raftName + "/snapshots"
	keptSnapshots = 2
)

// snapshotStore makes each failure the directory's Fault. Raft would only log it and try again, and a
// node that needs the snapshot would stay behind for good.
type snapshotStore struct {
	raft.SnapshotStore
	d *Dir
}

func (d *Dir) openSnapshots(log hclog.Logger) error {
	files, err := raft.NewFileSnapshotStoreWithLogger(d.file(raftName), keptSnapshots, log)
	if err != nil {
		return d.unusable(snapshotsName, err)
	}
	d.Snapshots = snapshotStore{files, d}
	entries, listErr := os.ReadDir(d.file(snapshotsName))
	listed, err := files.List()
	if err := errors.Join(listErr, err); err != nil {
		return d.unusable(snapshotsName, err)
	}
	for _, entry := range entries {
		name := path.Join(snapshotsName, entry.Name())
		if strings.HasSuffix(name, ".tmp") {
			_ = os.RemoveAll(d.file(name)) // An unfinished one only takes room.
			continue
		}
		// Raft skips a snapshot whose description it cannot read, and would start as if it had never had it.
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); err == nil && (len(listed) == 0 || index > listed[0].Index) {
			return d.damaged(path.Join(name, "meta.json"), errors.New("it cannot be read"))
		}
	}
	return nil
}

func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.SnapshotStore.Open(id)
	if err != nil {
		// One that newer snapshots have just replaced is not damaged.
		listed, _ := s.List()
		if len(listed) == 0 || slices.ContainsFunc(listed, func(m *raft.SnapshotMeta) bool { return m.ID == id }) {
			s.d.fail(s.d.damaged(path.Join(snapshotsName, id, "state.bin"), err))
		}
	}
	return meta, content, err
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err != nil {
		return nil, s.written(err)
	}
	return snapshotSink{sink, s}, nil
}

// written passes on the result of a write.
func (s snapshotStore) written(err error) error {
	if err != nil {
		s.d.fail(s.d.unusable(snapshotsName, err))
	}
	return err
}

type snapshotSink struct {
	raft.SnapshotSink
	store snapshotStore
}

func (s snapshotSink) Write(p []byte) (int, error) {
	n, err := s.SnapshotSink.Write(p)
	return n, s.store.written(err)
}

func (s snapshotSink) Close() error { return s.store.written(s.SnapshotSink.Close()) }

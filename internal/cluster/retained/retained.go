// Package retained keeps, on each voter, a recent version of every topology together with all its blobs.
//
// A checkpoint is committed once a majority has each blob, so any one voter may lack part of the last. If that voter
// is all that is left of a cluster, `gale recover` falls back on what it has retained.
package retained

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/durable"
)

// folder has a file for each topology, named by its id.
type folder string

func folderOf(dataDir string) folder { return folder(filepath.Join(dataDir, "retained")) }

const ext = ".json"

func (f folder) path(id string) string { return filepath.Join(string(f), id+ext) }

type file struct {
	// Format is that of the replicated state.
	Format int `json:"format"`
	fsm.Version
}

// Read returns the versions in a data directory. It skips a file that it cannot read.
func Read(dataDir string) []fsm.Version { return folderOf(dataDir).read() }

func (f folder) read() (versions []fsm.Version) {
	entries, _ := os.ReadDir(string(f)) // it is made with the first file
	for _, entry := range entries {
		path := filepath.Join(string(f), entry.Name())
		var stored file
		data, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(data, &stored) != nil || stored.Format < 1 || stored.Format > fsm.Format {
			continue
		}
		if t := stored.Topology; t != nil && t.Spec != nil && path == f.path(t.ID) {
			versions = append(versions, stored.Version)
		}
	}
	return versions
}

// write returns once the version is durable, so that the blobs of the last may go.
func (f folder) write(v fsm.Version) error {
	data, err := json.Marshal(file{fsm.Format, v})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(f.path(v.Topology.ID), data)
}

// removeOthers removes every file that is not a wanted topology's, and so what a crash left half written.
func (f folder) removeOthers(wanted map[string]bool) (failure error) {
	entries, _ := os.ReadDir(string(f)) // as above
	for _, entry := range entries {
		name := entry.Name()
		if filepath.Ext(name) == ext && wanted[name[:len(name)-len(ext)]] {
			continue
		}
		if err := os.Remove(filepath.Join(string(f), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("remove an old file: %w", err)
		}
	}
	return failure
}

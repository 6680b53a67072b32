// Package backup is the format of backups and savepoints. Each is a tar archive of a manifest, a state, and every
// blob that the state needs, in that order. The manifest has the hash of the state, which names the blobs by theirs.
package backup

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
)

// Backup is a cluster's topologies at one moment.
type Backup struct {
	Taken      time.Time       `json:"taken"`
	Topologies []*fsm.Topology `json:"topologies"`
	// Omitted lists the topologies that could not be backed up.
	Omitted []Omission `json:"omitted,omitempty"`
	// Hash identifies an archive that has been read.
	Hash string `json:"-"`
}

// Omission says why a topology is not in a backup.
type Omission struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Blobs lists the blobs that the topologies need.
func (b *Backup) Blobs() []string {
	var names []string
	for _, t := range b.Topologies {
		names = append(names, t.Blobs()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Write writes the archive. paths gives the file of each blob.
func (b *Backup) Write(w io.Writer, paths map[string]string) error {
	return backupKind.write(w, b, b.Taken, paths)
}

// Read reads and checks a whole archive. It passes each blob to keep, which may be nil, before it is known
// to be good. Its error is ErrUnusable, unless it is keep's own.
func Read(r io.Reader, keep Keep) (b *Backup, err error) {
	b = new(Backup)
	b.Hash, err = backupKind.read(r, b, keep)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// validate keeps out of the replicated state what no submit could have put there.
func (b *Backup) validate() error {
	names := map[string]bool{}
	for i, t := range b.Topologies {
		if t == nil || t.Spec == nil || t.Stop != nil || t.Update.Is(fsm.OnTrial) || t.Update.Is(fsm.Stopping) || names[t.Spec.Name] {
			return fmt.Errorf("topology %d is malformed", i+1)
		}
		if err := validateSaved(t.Saved()); err != nil {
			return err
		}
		names[t.Spec.Name] = true
	}
	return nil
}

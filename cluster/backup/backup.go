// Package backup is the format of a backup: a tar archive of a manifest, the topologies, and every blob
// that they need, in that order. The manifest has the hash of the topologies, which name the blobs by theirs.
package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
)

// Format is the version of the archive, and of the topologies in it.
const Format = 1

const (
	manifestName = "gale-backup.json"
	stateName    = "state.json"
	blobPrefix   = "blobs/"

	maxManifest = 64 << 10
	maxState    = 512 << 20
)

// ErrUnusable means that an archive is damaged, cut short, too new, or no backup at all.
var ErrUnusable = errors.New("the backup cannot be used")

type manifest struct {
	Format int    `json:"format"`
	State  string `json:"state_sha256"`
}

// Backup is a cluster's topologies at one moment.
type Backup struct {
	Taken      time.Time       `json:"taken"`
	Topologies []*fsm.Topology `json:"topologies"`
	// Hash identifies an archive that has been read.
	Hash string `json:"-"`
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

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Write writes the archive. paths gives the file of each blob.
func (b *Backup) Write(w io.Writer, paths map[string]string) error {
	state, err := json.Marshal(b)
	if err != nil {
		return err
	}
	head, _ := json.Marshal(manifest{Format, hashOf(state)}) // a number and a string always encode
	archive := tar.NewWriter(w)
	if err := b.add(archive, manifestName, int64(len(head)), bytes.NewReader(head)); err != nil {
		return err
	}
	if err := b.add(archive, stateName, int64(len(state)), bytes.NewReader(state)); err != nil {
		return err
	}
	for _, name := range b.Blobs() {
		if err := b.addFile(archive, blobPrefix+name, paths[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (b *Backup) add(archive *tar.Writer, name string, size int64, content io.Reader) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: b.Taken.Truncate(time.Second)})
	if err == nil {
		_, err = io.Copy(archive, content)
	}
	return err
}

func (b *Backup) addFile(archive *tar.Writer, name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return b.add(archive, name, info.Size(), f)
}

// Read reads and checks a whole archive. It passes each blob to keep, which may be nil, before it is known
// to be good. Its error is ErrUnusable, unless it is keep's own.
func Read(r io.Reader, keep func(blob io.Reader) error) (*Backup, error) {
	archive := tar.NewReader(r)
	b, err := readState(archive)
	if err != nil {
		return nil, err
	}
	missing := map[string]bool{}
	for _, name := range b.Blobs() {
		missing[name] = true
	}
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && len(missing) == 0:
			return b, nil
		case errors.Is(err, io.EOF):
			return nil, damaged(fmt.Errorf("blob %.12s is missing", slices.Min(slices.Collect(maps.Keys(missing)))))
		case err != nil:
			return nil, damaged(err)
		}
		name := strings.TrimPrefix(header.Name, blobPrefix)
		if !missing[name] {
			return nil, damaged(fmt.Errorf("%.80q does not belong in it", header.Name))
		}
		if err := readBlob(archive, name, keep); err != nil {
			return nil, err
		}
		delete(missing, name)
	}
}

func readBlob(archive *tar.Reader, name string, keep func(io.Reader) error) error {
	hash := sha256.New()
	var keepErr error
	if keep != nil {
		keepErr = keep(io.TeeReader(archive, hash))
	}
	// A tar reader repeats its error, which tells a fault in the archive from one in keep.
	if _, err := io.Copy(hash, archive); err != nil {
		return damaged(err)
	}
	if hex.EncodeToString(hash.Sum(nil)) != name {
		return damaged(fmt.Errorf("blob %.12s does not match its hash", name))
	}
	return keepErr
}

func readState(archive *tar.Reader) (*Backup, error) {
	var m manifest
	data, err := readFile(archive, manifestName, maxManifest)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	switch {
	case m.Format > Format:
		return nil, fmt.Errorf("%w: it has format %d, but this gale reads only up to %d; upgrade it", ErrUnusable, m.Format, Format)
	case err != nil || m.Format < 1:
		return nil, fmt.Errorf("%w: it is not from `gale backup`, or its start is damaged", ErrUnusable)
	}
	b := &Backup{Hash: m.State}
	if data, err = readFile(archive, stateName, maxState); err != nil {
		return nil, damaged(err)
	}
	if hashOf(data) != m.State {
		return nil, damaged(errors.New(stateName + " does not match its hash"))
	}
	if err = json.Unmarshal(data, b); err == nil {
		err = b.validate()
	}
	if err != nil {
		return nil, damaged(err)
	}
	return b, nil
}

// validate keeps out of the replicated state what no submit could have put there.
func (b *Backup) validate() error {
	names := map[string]bool{}
	for i, t := range b.Topologies {
		if t == nil || t.Spec == nil || t.Stop != nil || names[t.Spec.Name] {
			return fmt.Errorf("topology %d is malformed", i+1)
		}
		if err := t.Spec.Validate(); err != nil {
			return err
		}
		names[t.Spec.Name] = true
	}
	return nil
}

func readFile(archive *tar.Reader, name string, limit int64) ([]byte, error) {
	header, err := archive.Next()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if header.Name != name || header.Size > limit {
		return nil, fmt.Errorf("%s is missing or too large", name)
	}
	return io.ReadAll(archive)
}

func damaged(cause error) error {
	return fmt.Errorf("%w: it is damaged or cut short (%w); use another copy", ErrUnusable, cause)
}

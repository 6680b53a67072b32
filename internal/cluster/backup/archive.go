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
)

// Format is the version of an archive, and of the state in it. A reader of version 1 would miss spouts' state and
// undelivered records, and bring back dead letters that have been replayed.
const Format = 2

const (
	stateName  = "state.json"
	blobPrefix = "blobs/"

	maxManifest = 64 << 10
)

// ErrUnusable means that an archive is damaged, cut short, too new, or something else altogether.
var ErrUnusable = errors.New("cannot be used")

// Keep is called with each blob of an archive, and its name, before that name has been checked.
type Keep = func(name string, blob io.Reader) error

// kind is a sort of archive, named as the command that writes it.
type kind struct {
	name     string
	maxState int64
}

var (
	backupKind    = kind{"backup", 512 << 20}
	savepointKind = kind{"savepoint", 16 << 20}
)

func (k kind) manifestName() string { return "gale-" + k.name + ".json" }

// contents is what an archive holds besides blobs.
type contents interface {
	Blobs() []string
	validate() error
}

type header struct {
	Format int    `json:"format"`
	State  string `json:"state_sha256"`
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (k kind) write(w io.Writer, s contents, taken time.Time, paths map[string]string) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	head, _ := json.Marshal(header{Format, hashOf(data)}) // a number and a string always encode
	archive := writer{tar.NewWriter(w), taken.Truncate(time.Second)}
	if err := archive.add(k.manifestName(), int64(len(head)), bytes.NewReader(head)); err != nil {
		return err
	}
	if err := archive.add(stateName, int64(len(data)), bytes.NewReader(data)); err != nil {
		return err
	}
	for _, name := range s.Blobs() {
		if err := archive.addFile(blobPrefix+name, paths[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}

type writer struct {
	*tar.Writer
	taken time.Time
}

func (w writer) add(name string, size int64, content io.Reader) error {
	err := w.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.taken})
	if err == nil {
		_, err = io.Copy(w, content)
	}
	return err
}

func (w writer) addFile(name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return w.add(name, info.Size(), f)
}

// read fills in a state, and returns its hash.
func (k kind) read(r io.Reader, into contents, keep Keep) (string, error) {
	archive := tar.NewReader(r)
	hash, err := k.readState(archive, into)
	if err != nil {
		return "", err
	}
	missing := map[string]bool{}
	for _, name := range into.Blobs() {
		missing[name] = true
	}
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && len(missing) == 0:
			return hash, nil
		case errors.Is(err, io.EOF):
			return "", k.damaged(fmt.Errorf("blob %.12s is missing", slices.Min(slices.Collect(maps.Keys(missing)))))
		case err != nil:
			return "", k.damaged(err)
		}
		name := strings.TrimPrefix(header.Name, blobPrefix)
		if !missing[name] {
			return "", k.damaged(fmt.Errorf("%.80q does not belong in it", header.Name))
		}
		if err := k.readBlob(archive, name, keep); err != nil {
			return "", err
		}
		delete(missing, name)
	}
}

func (k kind) readBlob(archive *tar.Reader, name string, keep Keep) error {
	hash := sha256.New()
	var keepErr error
	if keep != nil {
		keepErr = keep(name, io.TeeReader(archive, hash))
	}
	// A tar reader repeats its error, which tells a fault in the archive from one in keep.
	if _, err := io.Copy(hash, archive); err != nil {
		return k.damaged(err)
	}
	if hex.EncodeToString(hash.Sum(nil)) != name {
		return k.damaged(fmt.Errorf("blob %.12s does not match its hash", name))
	}
	return keepErr
}

func (k kind) readState(archive *tar.Reader, into contents) (hash string, err error) {
	var m header
	data, err := readFile(archive, k.manifestName(), maxManifest)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	switch {
	case m.Format > Format:
		return "", k.unusable("it has format %d, but this gale reads only up to %d; upgrade it", m.Format, Format)
	case err != nil || m.Format < 1:
		return "", k.unusable("it is not from `gale %s`, or its start is damaged", k.name)
	}
	data, err = readFile(archive, stateName, k.maxState)
	if err != nil {
		return "", k.damaged(err)
	}
	if hashOf(data) != m.State {
		return "", k.damaged(errors.New(stateName + " does not match its hash"))
	}
	return m.State, k.decode(data, into)
}

func (k kind) decode(data []byte, into contents) error {
	err := json.Unmarshal(data, into)
	if err == nil {
		err = into.validate()
	}
	if err != nil {
		return k.damaged(err)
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

func (k kind) unusable(format string, args ...any) error {
	return fmt.Errorf("the %s %w: %w", k.name, ErrUnusable, fmt.Errorf(format, args...))
}

func (k kind) damaged(cause error) error {
	return k.unusable("it is damaged or cut short (%w); use another copy", cause)
}

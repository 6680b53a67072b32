// Package datadir holds what a node must remember to stay a member: its
// identity, its Raft log and its snapshots, under one lock.
//
// The identity and the log live and die together. A voter that kept its id but
// lost its log would vote as if it had promised nothing, and could cost the
// cluster committed entries, so a directory with only one of them is refused.
package datadir

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/galestream/gale/internal/durable"
)

const (
	lockName     = "node.lock"
	identityName = "identity.json"
	raftName     = "raft"
	logName      = raftName + "/log.db"

	privateDir  = 0o700
	privateFile = 0o600
)

// Errors to test for with errors.Is.
var (
	ErrInUse   = errors.New("in use by another node")
	ErrRemoved = errors.New("this node was removed from its cluster")
)

// Dir is an open data directory. Other parts of a node may keep their own
// files in it.
type Dir struct {
	// Identity is as it was when the directory was opened.
	Identity  Identity
	Log       *raftboltdb.BoltStore
	Snapshots raft.SnapshotStore

	path string
	lock *flock.Flock

	faults   context.Context // Its cause is the Fault.
	fail     context.CancelCauseFunc
	panicked atomic.Bool
}

// Exists reports whether a node has ever used the directory.
func Exists(path string) bool {
	_, identityErr := os.Stat(filepath.Join(path, identityName))
	_, logErr := os.Stat(filepath.Join(path, logName))
	return !errors.Is(identityErr, os.ErrNotExist) || !errors.Is(logErr, os.ErrNotExist)
}

// Open locks the directory, making it and a new identity if need be.
func Open(path string, log hclog.Logger) (*Dir, error) {
	if err := os.MkdirAll(path, privateDir); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	d := &Dir{path: path}
	d.faults, d.fail = context.WithCancelCause(context.Background())
	d.lock = flock.New(d.file(lockName), flock.SetPermissions(privateFile))
	switch locked, err := d.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory %s: %w", path, err)
	case !locked:
		return nil, fmt.Errorf("the data directory %s is %w: stop that one, or give this one its own --data-dir", path, ErrInUse)
	}
	if err := d.load(log); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Dir) load(log hclog.Logger) (err error) {
	d.Identity, err = d.readIdentity()
	fresh := errors.Is(err, os.ErrNotExist)
	if err != nil && !fresh {
		return err
	}
	if d.Identity.Removed {
		return d.removed()
	}
	info, err := os.Stat(d.file(logName))
	newLog := errors.Is(err, os.ErrNotExist) || (err == nil && info.Size() == 0)
	if newLog && d.Identity.Cluster != "" {
		return d.damaged(logName, errors.New("it is missing or empty"))
	}
	if err := os.MkdirAll(d.file(raftName), privateDir); err != nil {
		return d.unusable(raftName, err)
	}
	if err := d.openSnapshots(log); err != nil {
		return err
	}
	if err := d.openLog(newLog); err != nil {
		if newLog {
			_ = os.Remove(d.file(logName)) // Half made on a full disk, it would later pass for damaged.
		}
		return err
	}
	var used bool
	if err := d.Use(func() (err error) {
		used, err = raft.HasExistingState(d.Store(), d.Store(), d.Snapshots)
		return err
	}); err != nil {
		return err
	}
	if used && d.Identity.Cluster == "" {
		return d.damaged(identityName, errors.New("it is missing, or older than the Raft log"))
	}
	if !fresh {
		return nil
	}
	d.Identity = Identity{Node: NewID()}
	return errors.Join(durable.SyncDir(d.file(raftName)), d.Save(d.Identity))
}

// openLog opens an existing log read-only first. Opening it for Raft also writes to it, and a failure to write must
// not be taken for damage.
func (d *Dir) openLog(isNew bool) error {
	open := func(readOnly bool) (*raftboltdb.BoltStore, error) {
		options := &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly}
		return raftboltdb.New(raftboltdb.Options{Path: d.file(logName), BoltOptions: options, MsgpackUseNewTimeFormat: true})
	}
	if !isNew {
		if err := d.guard(logName, reading, func() error {
			log, err := open(true)
			if err != nil {
				return err
			}
			return log.Close()
		}); err != nil {
			return err
		}
	}
	return d.guard(logName, writing, func() (err error) {
		d.Log, err = open(false)
		return err
	})
}

// Bootstrap writes the founders as the first entry of the Raft log, unless the
// log has begun. Raft must not be running.
func (d *Dir) Bootstrap(config *raft.Config, founders []raft.Server) error {
	return d.Use(func() error {
		if last, err := d.Store().LastIndex(); err != nil || last > 0 {
			return err
		}
		// Raft writes its term and then its first entry. After a crash between the
		// two it would refuse to try again, so it is shown an empty term store; it
		// starts as well from term 0.
		_, transport := raft.NewInmemTransport("")
		return raft.BootstrapCluster(config, d.Store(), raft.NewInmemStore(), d.Snapshots, transport, raft.Configuration{Servers: founders})
	})
}

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

// Close closes the log and frees the directory.
func (d *Dir) Close() error {
	var err error
	if d.Log != nil && !d.panicked.Load() { // A panic may have left bbolt's locks held.
		err = d.Log.Close()
	}
	return errors.Join(err, d.lock.Unlock())
}

const (
	// format is the version of the whole directory's layout.
	format = 1

	// IDLength is the length of a node's or a cluster's id.
	IDLength = 20
)

// Identity says whose directory this is.
type Identity struct {
	Node string `json:"node"`
	// Cluster is written before any Raft state, so a node without it has none.
	Cluster string `json:"cluster,omitempty"`
	// Founders is the first Raft configuration. It is here only while this
	// node founds the cluster, so that it can finish after a crash.
	Founders []raft.Server `json:"founders,omitempty"`
	// Removed means that the cluster has removed this node, which can never start from here again.
	Removed bool `json:"removed,omitempty"`
}

type identityFile struct {
	Format int `json:"format"`
	Identity
}

// NewID returns a random id for a node or a cluster.
func NewID() string {
	id := make([]byte, IDLength/2)
	rand.Read(id)
	return hex.EncodeToString(id)
}

func validID(id string) bool {
	_, err := hex.DecodeString(id)
	return err == nil && len(id) == IDLength
}

// readIdentity returns an error that is os.ErrNotExist if there is no file.
func (d *Dir) readIdentity() (Identity, error) {
	data, err := os.ReadFile(d.file(identityName))
	if err != nil {
		return Identity{}, err
	}
	var stored identityFile
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.Format > format:
		return Identity{}, fmt.Errorf("%s has format %d and this Gale reads format %d: run the newer Gale that wrote it",
			d.file(identityName), stored.Format, format)
	case err != nil:
		return Identity{}, d.damaged(identityName, err)
	case stored.Format != format || !validID(stored.Node) || (stored.Cluster != "" && !validID(stored.Cluster)):
		return Identity{}, d.damaged(identityName, errors.New("it holds no valid identity"))
	}
	return stored.Identity, nil
}

// Save replaces the stored identity, atomically and durably.
func (d *Dir) Save(identity Identity) error {
	data, _ := json.Marshal(identityFile{Format: format, Identity: identity}) // strings and numbers always encode
	if err := durable.WriteFile(d.file(identityName), append(data, '\n')); err != nil {
		return d.unusable(identityName, err)
	}
	return nil
}

// Retire records that the cluster has removed this node. It returns an error that is ErrRemoved.
func (d *Dir) Retire(cluster string) error {
	return errors.Join(d.removed(), d.Save(Identity{Node: d.Identity.Node, Cluster: cluster, Removed: true}))
}

func (d *Dir) removed() error {
	return fmt.Errorf("%w: to join again as a new member, empty its data directory %s and start it with --join", ErrRemoved, d.path)
}

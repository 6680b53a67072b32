// Package devcluster lets commands find a cluster that `gale dev` or `gale demo` runs for the same user.
package devcluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// Record describes a running cluster. Only its owner can read it.
type Record struct {
	URLs    []string  `json:"urls"`
	Secret  string    `json:"secret"`
	Started time.Time `json:"started"`
	// Temporary marks a short-lived cluster, such as that of `gale demo`. Commands choose it last.
	Temporary bool `json:"brief,omitempty"`
}

// Home is the user's folder for Gale's development files.
func Home() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "gale"), err
}

func folder() (string, error) {
	home, err := Home()
	return filepath.Join(home, "running"), err
}

// Announce publishes a record until withdraw is called or the process ends.
func Announce(r Record) (withdraw func(), err error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, strconv.Itoa(os.Getpid())+".json")
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	withdraw = func() { remove(path, lock) }
	if err := renameio.WriteFile(path, data, 0o600); err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

// remove deletes a record and releases its lock, which the caller holds. If that fails, Running still skips the record.
func remove(path string, lock *flock.Flock) {
	_ = os.Remove(path)
	_ = os.Remove(lock.Path())
	_ = lock.Unlock()
}

// Running lists the clusters that are running, best choice first.
func Running() []Record {
	dir, err := folder()
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(dir) // there may never have been one
	var records []Record
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		lock := flock.New(path + ".lock")
		if abandoned, _ := lock.TryRLock(); abandoned {
			remove(path, lock)
			continue
		}
		var r Record
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &r) == nil {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b Record) int {
		switch {
		case a.Temporary == b.Temporary:
			return b.Started.Compare(a.Started)
		case a.Temporary:
			return 1
		}
		return -1
	})
	return records
}

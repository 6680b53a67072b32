package datadir

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"syscall"
)

// Failed is closed when the directory has let Raft down, and Fault then says how. The node must exit.
func (d *Dir) Failed() <-chan struct{} { return d.faults.Done() }

// Fault names the file that could not be read or written, and the way out. It is nil until Failed.
func (d *Dir) Fault() error { return context.Cause(d.faults) }

// Use runs a function that hands the stores to Raft, and returns the Fault if there is one. Any other
// failure is taken for damage.
func (d *Dir) Use(use func() error) (err error) {
	done := make(chan struct{})
	go func() {
		defer close(done) // The log store ends the goroutine that it fails.
		err = d.guard(raftName, use)
	}()
	<-done
	if fault := d.Fault(); fault != nil {
		return fault
	}
	return err
}

// guard explains the failure of some work on a file. It also catches panics and memory faults, which are
// how bbolt and Raft report some kinds of damage.
func (d *Dir) guard(name string, work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			d.panicked.Store(true)
			err = d.damaged(name, fmt.Errorf("%v", cause))
		}
	}()
	err = work()
	switch {
	case err == nil:
		return nil
	case fromSystem(err):
		return d.unusable(name, err)
	}
	return d.damaged(name, err)
}

// fromSystem reports whether the system refused a call, as on a full disk, so that the data may be sound.
func fromSystem(err error) bool {
	// bbolt and Raft keep only the text of these.
	for _, text := range []string{"file resize error", "file sync error", "failed to save current term"} {
		if strings.Contains(err.Error(), text) {
			return true
		}
	}
	return errors.As(err, new(syscall.Errno))
}

func (d *Dir) unusable(name string, cause error) error {
	return fmt.Errorf("cannot use %s (%w): free some space on its disk, or mend what else is wrong, and start the node again",
		d.file(name), cause)
}

func (d *Dir) damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): move the directory %s away and start the node with --join, "+
		"and it returns as a new member with a copy of the cluster's state; if it was the only node, use `gale restore`",
		d.file(name), cause, d.path)
}

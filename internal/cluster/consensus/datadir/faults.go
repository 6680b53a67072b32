package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"
)

// Faults ends when a read or a write for Raft has failed. Fault then says why, and the node must exit.
func (d *Dir) Faults() context.Context { return d.faults }

// Fault names the file that could not be read or written, and says what to do. It is nil until Faults ends.
func (d *Dir) Fault() error { return context.Cause(d.faults) }

// Use runs a function that hands the stores to Raft, and returns the Fault if there is one. Any other
// failure is taken for damage.
func (d *Dir) Use(use func() error) (err error) {
	// It has a goroutine of its own, which the log store ends after a fault.
	var running sync.WaitGroup
	running.Go(func() { err = d.guard(raftName, reading, use) })
	running.Wait()
	return cmp.Or(d.Fault(), err)
}

// access is what some work does with a file. It decides how a failure is explained, because bbolt does not always wrap
// the system's errors.
type access int

const (
	// A read that fails has found damage, unless the system refused it.
	reading access = iota
	// A write that fails was refused by the system, as on a full disk, and the data may be sound.
	writing
)

// guard runs some work on a file, and explains its failure. It also catches panics and memory faults, which are
// how bbolt and Raft report some kinds of damage.
func (d *Dir) guard(name string, how access, work func() error) (err error) {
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
	case how == writing || errors.As(err, new(syscall.Errno)):
		return d.unusable(name, err)
	}
	return d.damaged(name, err)
}

func (d *Dir) unusable(name string, cause error) error {
	return fmt.Errorf("cannot use %s (%w): free some space on its disk, or fix whatever else is wrong, and start the node again",
		d.file(name), cause)
}

func (d *Dir) damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): move the directory %s away and start the node with --join, "+
		"and it returns as a new member with a copy of the cluster's state; if it was the only node, use `gale restore`",
		d.file(name), cause, d.path)
}

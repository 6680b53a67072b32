package datadir

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyAReadOrAPanicIsTakenForDamage(t *testing.T) {
	// As bbolt reports a file that cannot grow.
	unwrapped := errors.New(syscall.ENOSPC.Error())
	for _, c := range []struct {
		how  access
		work func() error
		want string
	}{
		{writing, func() error { return unwrapped }, "cannot use"},
		{writing, func() error { panic("a page is out of range") }, "is damaged"},
		{reading, func() error { return fmt.Errorf("read: %w", syscall.EACCES) }, "cannot use"},
		{reading, func() error { return errors.New("invalid database") }, "is damaged"},
	} {
		if err := new(Dir).guard(logName, c.how, c.work); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, not %q", err, c.want)
		}
	}
}

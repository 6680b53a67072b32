package redis_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/redis"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// wantRefused checks that a tuple becomes a dead letter for a reason.
func (s store) wantRefused(in *jobtest.Input, reason string) {
	s.Helper()
	if err := in.Wait(); !topology.IsBadRecord(err) || !strings.Contains(err.Error(), reason) {
		s.Errorf("want %q, got %.300v", reason, err)
	}
}

func TestAKeyThatTheUserMayNotWriteGoesAlone(t *testing.T) {
	s := newStore(t)
	s.do("acl", "setuser", "default", "resetkeys", "~out:good")
	d := s.bolt(redis.Bolt{Stream: "out:{k}"})
	// The first record has no success to be compared with.
	forbidden := []*jobtest.Input{d.Feed("secret", "first")}
	s.same(topology.IsTransient(d.AwaitReport()), true)
	var want []any
	for n := range 100 {
		if n%10 == 0 {
			forbidden = append(forbidden, d.Feed("secret", n))
			continue
		}
		d.Feed("good", n)
		want = append(want, fmt.Sprint(n))
	}
	s.check(d.Flush())
	for _, in := range append(forbidden, d.Feed("secret", "last")) {
		s.wantRefused(in, `"out:secret": NOPERM`)
	}
	s.same(s.values("out:good"), want)
}

func TestAUserWhoMayWriteNothingFailsANewTaskAndLaterIsAnOutage(t *testing.T) {
	s := newStore(t)
	working := s.bolt(redis.Bolt{Stream: "out:{k}"})
	s.check(working.Feed("k", 0).Wait())
	s.do("acl", "setuser", "default", "-xadd")
	fresh := s.bolt(redis.Bolt{Stream: "out:{k}"})
	held := working.Feed("k", 1)
	fresh.Feed("k", 2)
	s.same(topology.IsTransient(fresh.AwaitReport()) && topology.IsTransient(working.AwaitReport()), true)
	s.check(fresh.Advance(10 * time.Second))
	s.await("the failure", func() bool { all := fresh.Reported(); return topology.IsFatal(all[len(all)-1]) })
	s.check(fresh.Close())
	s.do("acl", "setuser", "default", "+xadd")
	s.check(held.Wait())
	s.same(s.values("out:k"), []any{"0", "1"})
}

func TestAPermissionThatIsGoneForAWhileReordersNothing(t *testing.T) {
	s, address := newStore(t).behindProxy("")
	d := s.bolt(redis.Bolt{Hash: "h:{k}"})
	s.check(d.Feed("k", "before").Wait())
	// The first of these holds the bolt up until the others are in one batch.
	fed := make(chan struct{})
	address.before.Store(&trap{"holder", func() bool { <-fed; return true }})
	d.Feed("k", "holder")
	s.await("the write", func() bool { return address.before.Load() == nil })
	older, newer := d.Feed("k", "older"), d.Feed("k", "newer")
	allow := func(permission string) { s.Client.Do(s.Context(), "acl", "setuser", "default", permission) }
	address.before.Store(&trap{"older", func() bool { allow("-hset"); return true }})
	close(fed)
	s.await("some tries", func() bool { return len(d.Reported()) > 1 })
	address.before.Store(&trap{"newer", func() bool { allow("+hset"); return true }})
	s.check(older.Wait())
	s.check(newer.Wait())
	s.same(s.do("hget", "h:k", "v"), "newer")
}

func TestAKeyThatTheUserMayWriteIsFoundAmongManyOthers(t *testing.T) {
	s := newStore(t)
	s.do("acl", "setuser", "default", "resetkeys", "~out:good")
	d, err := jobtest.UseBolt(redis.Bolt{URL: topology.Secret{Text: s.url}, Stream: "out:{k}"}, jobtest.From("rows", "k", "v"), jobtest.Restarted())
	s.check(err)
	defer d.Close()
	d.Feed("secret", 0)
	s.same(topology.IsTransient(d.AwaitReport()), true)
	good := d.Feed("good", 1)
	for n := range 100 {
		d.Feed("secret", n)
	}
	s.check(good.Wait())
}

func TestAUserWhoMayNotUseMultiDoesNotRepeatEntriesForEver(t *testing.T) {
	s := newStore(t)
	s.do("acl", "setuser", "default", "-multi")
	d, err := jobtest.UseBolt(redis.Bolt{URL: topology.Secret{Text: s.url}, Stream: "out"}, jobtest.From("rows", "v"), jobtest.Restarted())
	s.check(err)
	defer d.Close()
	in := d.Feed(1)
	s.await("some tries", func() bool { return len(d.Reported()) > 3 })
	s.do("acl", "setuser", "default", "+multi")
	s.check(in.Wait())
	s.same(s.values("out"), []any{"1"})
}

func TestAValueThatIsTooLargeForTheServerGoesAlone(t *testing.T) {
	t.Parallel()
	for limit, size := range map[string]string{"proto-max-bulk-len": "1mb", "client-query-buffer-limit": "1mb", "maxmemory": "3mb"} {
		t.Run(limit, func(t *testing.T) {
			s := newStore(t)
			s.do("config", "set", limit, size)
			d := s.bolt(redis.Bolt{Stream: "out"})
			d.Feed("k", 1)
			large := d.Feed("k", strings.Repeat("x", 3<<20))
			s.check(d.Feed("k", 2).Wait())
			s.wantRefused(large, limit)
			s.same(s.values("out"), []any{"1", "2"})
		})
	}
}

func TestAFullServerBlamesNoLargeRecord(t *testing.T) {
	s := newStore(t)
	d := s.bolt(redis.Bolt{Hash: "h:{k}"})
	s.do("config", "set", "maxmemory", 1)
	large := d.Feed("k", strings.Repeat("x", 1<<20))
	s.await("some tries", func() bool { return len(d.Reported()) > 3 })
	s.do("config", "set", "maxmemory", 0)
	s.check(large.Wait())
	s.same(s.do("hlen", "h:k"), int64(2))
}

func TestAFrozenServerIsNotSentABatchTwice(t *testing.T) {
	s, address := newStore(t).behindProxy("?read_timeout=300ms")
	d := s.bolt(redis.Bolt{Stream: "out"})
	s.check(d.Feed("k", 1).Wait())
	address.before.Store(&trap{"xadd", func() bool { s.Freeze(); return true }})
	earlier := len(d.Reported())
	in := d.Feed("k", 2)
	s.await("some timeouts", func() bool { return len(d.Reported()) > earlier+1 })
	s.Thaw()
	s.check(in.Wait())
	s.same(s.values("out"), []any{"1", "2"})
	s.same(reported(d, "no progress"), true)
}

func TestASlowLinkIsNotCutOffWhileItMoves(t *testing.T) {
	s, address := newStore(t).behindProxy("?read_timeout=1s")
	bolt, value := s.bolt(redis.Bolt{Stream: "in"}), strings.Repeat("x", 8<<10)
	address.pause.Store(int64(20 * time.Millisecond))
	for range 200 {
		bolt.Feed("k", value)
	}
	s.check(bolt.Flush())
	s.same(s.do("xlen", "in"), int64(200))
	s.wantEmits(s.spout(redis.Spout{Fields: []string{"k"}}), strings.Fields(strings.Repeat("k ", 200))...)
}

func TestAHashEndsUpWithItsValuesAndItsExpiry(t *testing.T) {
	s, address := newStore(t).behindProxy("")
	d := s.bolt(redis.Bolt{Hash: "h:{k}", TTL: topology.Duration(time.Hour)})
	for key, beforeExpire := range map[string]func() bool{
		"cut":     func() bool { return false },
		"ran out": func() bool { return s.Client.Del(s.Context(), "h:ran out").Err() == nil },
	} {
		address.before.Store(&trap{"pexpire", beforeExpire})
		s.check(d.Feed(key, 1).Wait())
		s.same(s.do("hget", "h:"+key, "v"), "1")
		s.same(s.do("ttl", "h:"+key).(int64) > 0, true)
	}
	s.do("acl", "setuser", "default", "-pexpire")
	forbidden := s.bolt(redis.Bolt{Hash: "h:{k}", TTL: topology.Duration(time.Hour)})
	forbidden.Feed("k", 1)
	s.same(topology.IsFatal(forbidden.AwaitReport()), true)
}

func TestANewPasswordInAFileIsPickedUp(t *testing.T) {
	s := newStore(t)
	path := filepath.Join(t.TempDir(), "password")
	s.check(os.WriteFile(path, []byte(s.Password), 0o600))
	d := s.bolt(redis.Bolt{Stream: "out", Password: topology.Secret{File: path}})
	s.check(d.Feed("k", 1).Wait())
	s.check(os.WriteFile(path, []byte("new"), 0o600))
	s.do("config", "set", "requirepass", "new")
	s.do("client", "kill", "type", "normal")
	s.check(d.Feed("k", 2).Wait())
}

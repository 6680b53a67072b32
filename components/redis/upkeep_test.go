package redis_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/redis"
	server "github.com/galestream/gale/internal/servers/redis"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func (s store) awaitGroup() {
	s.await("the group's count of reads", func() bool {
		groups, _ := s.Client.Do(s.Context(), "xinfo", "groups", "in").Slice()
		return len(groups) == 1 && !strings.Contains(fmt.Sprint(groups), "entries-read:<nil>")
	})
}

// burst adds entries all at once, and trims the stream to a length.
func (s store) burst(count, length int) {
	s.do("eval", `for n = 1, ARGV[1] do redis.call('xadd', 'in', 'maxlen', ARGV[2], '*', 'n', n) end return 0`, 0, count, length)
}

func TestEachEntryThatIsTrimmedUnreadIsReportedOnce(t *testing.T) {
	s := newStore(t)
	open := func() []*jobtest.SpoutDriver {
		return []*jobtest.SpoutDriver{s.spout(redis.Spout{}, jobtest.AsTask(0, 2)), s.spout(redis.Spout{}, jobtest.AsTask(1, 2))}
	}
	tasks, emitted, added := open(), 0, 0
	readAll := func(more int) {
		s.Helper()
		added += more
		s.await("each entry to be read or reported", func() bool {
			for _, d := range tasks {
				emits, err := d.Poll()
				s.check(err)
				s.check(d.AckAll())
				emitted += len(emits)
			}
			return emitted+int(trimmedUnread(tasks...)) >= added && len(s.pending()) == 0
		})
		s.same(emitted+int(trimmedUnread(tasks...)), added)
	}
	s.awaitGroup()
	for _, length := range []int{10, 0, 100, 1} {
		s.burst(100, length)
		readAll(100)
	}
	s.same(trimmedUnread(tasks...), int64(90+100+99))
	s.same(reported(tasks[0], "90 entries of the stream in") || reported(tasks[1], "90 entries of the stream in"), true)

	// The topology is stopped, and then it is behind.
	for _, d := range tasks {
		s.check(d.Close())
	}
	s.burst(5000, 4000)
	tasks, emitted, added = open(), 0, 0
	s.await("the tasks to be full", func() bool { return tasks[0].Task().Gauge("pending").Value() == 2*768 })
	s.same(trimmedUnread(tasks...), int64(1000))
	s.do("xtrim", "in", "maxlen", 5)
	s.await("the report", func() bool { return trimmedUnread(tasks...) == 5000-2*768-5 })
	readAll(5000)
}

func TestRemovingWhatWasReadOrNeverWantedIsNoLoss(t *testing.T) {
	t.Parallel()
	for start, want := range map[string][]string{"earliest": {"3", "4"}, "latest": {"4"}} {
		t.Run(start, func(t *testing.T) {
			s := newStore(t)
			s.add(1, 2, 3)
			s.do("xtrim", "in", "maxlen", 1)
			settings := redis.Spout{Start: start, ReclaimAfter: topology.Duration(time.Second)}
			first := s.spout(settings)
			s.awaitGroup()
			s.add(4)
			s.wantEmits(first, want...)
			s.do("eval", `redis.call('xdel', 'in', 3, 4) return redis.call('xadd', 'in', 5, 'n', 5)`, 0)
			s.wantEmits(first, "5")
			s.awaitPending(1)
			s.check(first.AckAll())
			s.check(first.Close())
			s.add(6)
			s.do("xtrim", "in", "minid", 6)
			second := s.spout(settings)
			s.wantEmits(second, "6")
			s.same(trimmedUnread(first, second)+first.Task().Counter("trimmed").Value(), int64(0))
			s.same(len(first.Reported())+len(second.Reported()), 0)
		})
	}
}

func TestAServerThatRestartsAfterTheSpoutStoppedShowsNoLoss(t *testing.T) {
	t.Parallel()
	durable := server.ForTest(t, "--appendonly", "yes", "--enable-debug-command", "yes")
	s := store{t, durable, durable.URL()}
	s.burst(2000, 2000)
	first := s.spout(redis.Spout{})
	s.await("the task to be full", func() bool {
		groups := s.Client.XInfoGroups(s.Context(), "in").Val()
		return len(groups) == 1 && groups[0].Pending == 768
	})
	s.check(first.Close())
	s.do("debug", "loadaof")
	s.do("xtrim", "in", "maxlen", 2000-768)
	second := s.spout(redis.Spout{})
	s.await("a read", func() bool { emits, _ := second.Poll(); return len(emits) > 0 })
	s.same(trimmedUnread(second), int64(0))
}

func TestOnlyTheSpoutsDeadConsumersAreRemovedOnceTheirEntriesAreClaimed(t *testing.T) {
	s, address := newStore(t).behindProxy("")
	s.add(1)
	settings := redis.Spout{ReclaimAfter: topology.Duration(time.Second)}
	gone := s.spout(settings, jobtest.AsTask(1, 2))
	s.wantEmits(gone, "1")
	s.check(gone.Close())
	consumers := func() []goredis.XInfoConsumer { return s.Client.XInfoConsumers(s.Context(), "in", "g").Val() }
	prefix := strings.TrimSuffix(consumers()[0].Name, "1")
	// The last gets an entry just as it is about to be removed.
	late := prefix + "3"
	for _, name := range []string{"7", prefix + "2", prefix + "2.0", late} {
		s.do("xgroup", "createconsumer", "in", "g", name)
	}
	s.await("idleness", func() bool { return consumers()[4].Idle > time.Second })
	address.before.Store(&trap{"DELCONSUMER", func() bool {
		s.Client.Eval(s.Context(), `redis.call('xadd', 'in', 2, 'n', 2) return redis.call('xreadgroup', 'group', 'g', ARGV[1], 'streams', 'in', '>')`, nil, late)
		time.Sleep(1100 * time.Millisecond)
		return true
	}})
	d := s.spout(settings)
	s.wantEmits(d, "1", "2")
	s.await("fewer consumers", func() bool { return len(consumers()) <= 3 })
	var left []string
	for _, consumer := range consumers() {
		left = append(left, consumer.Name)
	}
	s.same(left, []string{"7", prefix + "0", prefix + "2.0"})
	s.same(len(s.pending()), 2)
}

func TestAUserWhoMayNotRunScriptsStillReads(t *testing.T) {
	t.Parallel()
	for _, lacks := range []string{"-@scripting", "-xread", "-xgroup"} {
		t.Run(lacks, func(t *testing.T) {
			s := newStore(t)
			s.do("xgroup", "create", "in", "g", 0, "mkstream")
			s.do("acl", "setuser", "default", lacks)
			d := s.spout(redis.Spout{})
			for n := 1; n <= 2; n++ {
				s.add(n)
				s.wantEmits(d, fmt.Sprint(n))
			}
			s.check(d.AckAll())
			s.awaitPending(0)
			s.same(len(d.Reported()), 0)
		})
	}
}

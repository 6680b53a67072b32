package redis_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/galestream/gale/components/redis"
	server "github.com/galestream/gale/internal/servers/redis"
	"github.com/galestream/gale/job/jobtest"
)

// pair is a primary and its replica behind one address.
type pair struct {
	store
	replica store
	address *proxy
}

func newPair(t *testing.T, options string) pair {
	primary, address := newStore(t).behindProxy(options)
	p := pair{primary, store{t, server.ForTest(t), primary.url}, address}
	p.do("config", "set", "repl-diskless-sync", "no")
	p.replica.follow(primary)
	p.awaitReplica()
	return p
}

func (s store) follow(primary store) {
	host, port, _ := net.SplitHostPort(primary.Addr)
	s.do("config", "set", "masterauth", primary.Password)
	s.do("replicaof", host, port)
}

func (p pair) awaitReplica() {
	mark := p.do("incr", "mark")
	p.await("the replica", func() bool { return p.replica.Client.Get(p.Context(), "mark").Val() == fmt.Sprint(mark) })
}

// promote lets the replica take writes, which leaves it behind from then on.
func (p pair) promote() {
	p.replica.do("replicaof", "no", "one")
	p.replica.do("acl", "setuser", "default", ">"+p.Password)
}

func (p pair) switchOver() { p.address.target.Store(p.replica.Server) }

// demotions are the states in which an old primary can be left, by what it then answers.
var demotions = map[string]func(pair){
	"READONLY": func(p pair) { p.follow(p.replica) },
	"MASTERDOWN": func(p pair) {
		p.do("config", "set", "replica-serve-stale-data", "no", "replica-read-only", "no")
		p.do("replicaof", "127.0.0.1", p.Port+1) // a reserved port, on which nothing listens
	},
	"NOREPLICAS": func(p pair) { p.do("config", "set", "min-replicas-to-write", 1) },
	"LOADING": func(p pair) {
		p.replica.do("eval", `for n = 1, 2000 do redis.call('set', 'filler' .. n, string.rep(n, 300)) end return 0`, 0)
		p.replica.do("config", "set", "repl-diskless-sync", "no", "rdbcompression", "no")
		p.do("config", "set", "key-load-delay", 100_000, "loading-process-events-interval-bytes", 1024)
		p.do("incr", "diverged")
		p.follow(p.replica)
		p.await("loading", func() bool { return strings.Contains(p.do("info", "persistence").(string), "\nloading:1") })
	},
	"silence": func(p pair) { p.address.silent.Store(p.Server) },
}

func (s store) values(stream string) (all []any) {
	for _, entry := range s.Client.XRange(s.Context(), stream, "-", "+").Val() {
		all = append(all, entry.Values["v"])
	}
	return all
}

func TestBothFollowAFailover(t *testing.T) {
	t.Parallel()
	for name, demote := range demotions {
		t.Run(name, func(t *testing.T) {
			options := ""
			if name == "silence" {
				options = "?read_timeout=1s"
			}
			p := newPair(t, options)
			bolt, spout := p.bolt(redis.Bolt{Stream: "out"}), p.spout(redis.Spout{})
			p.check(bolt.Feed("k", 1).Wait())
			p.add(1)
			p.wantEmits(spout, "1")
			p.awaitReplica()
			p.promote()
			p.switchOver()
			demote(p)

			p.check(bolt.Feed("k", 2).Wait())
			p.same(p.replica.values("out"), []any{"1", "2"})
			p.replica.add(2)
			p.wantEmits(spout, "2")
			p.check(spout.AckAll())
			p.replica.awaitPending(0)
		})
	}
}

func TestANewPrimaryThatIsBehindHasNothingSkippedOrAckedTooSoon(t *testing.T) {
	p := newPair(t, "")
	d := p.spout(redis.Spout{})
	p.add(1)
	p.wantEmits(d, "1")
	p.awaitReplica()
	p.promote()
	p.add(2, 3, 4, 5)
	p.wantEmits(d, "2", "3", "4", "5")

	// Of the ids that are in flight, 2 is now another consumer's entry, 3 another entry, and 4 the same entry again.
	p.replica.do("xadd", "in", 2, "n", "new 2")
	p.replica.do("xreadgroup", "group", "g", "other", "streams", "in", ">")
	p.replica.do("xadd", "in", 3, "n", "new 3")
	p.replica.add(4)
	p.switchOver()
	p.follow(p.replica)
	p.wantEmits(d, "new 3")
	for _, id := range []string{"2-0", "3-0", "5-0", "1-0", "4-0"} {
		p.check(d.Ack(id))
	}
	p.replica.awaitPending(2)
	pending := p.replica.pending()
	p.same([]string{pending[0].ID, pending[0].Consumer, pending[1].ID}, []string{"2-0", "other", "3-0"})
	p.check(d.Ack("3-0"))
	p.replica.add(5)
	p.wantEmits(d, "5")
	p.check(d.AckAll())
	p.replica.awaitPending(1)
}

func TestLatestSkipsNothingIfTheNewPrimaryLacksItsStart(t *testing.T) {
	p := newPair(t, "")
	p.add(1)
	p.awaitReplica()
	p.promote()
	p.add(5)
	d := p.spout(redis.Spout{Start: "latest"})
	p.awaitGroup()
	p.switchOver()
	p.follow(p.replica)
	p.replica.awaitGroup()
	p.replica.add(2)
	p.wantEmits(d, "2")
}

func TestAFailoverIsNoLossOfEntriesThatWereReadAndTrimmed(t *testing.T) {
	p := newPair(t, "")
	d := p.spout(redis.Spout{})
	p.add(1, 2, 3)
	p.wantEmits(d, "1", "2", "3")
	p.await("the count of reads", func() bool {
		groups := p.replica.Client.XInfoGroups(p.Context(), "in").Val()
		return len(groups) == 1 && groups[0].EntriesRead == 3
	})
	p.promote()
	p.replica.do("xadd", "in", "maxlen", 1, 4, "n", 4)
	p.switchOver()
	p.follow(p.replica)
	p.wantEmits(d, "4")
	p.same(trimmedUnread(d), int64(0))
}

func reported(d interface{ Reported() []error }, text string) bool {
	return strings.Contains(fmt.Sprint(d.Reported()), text)
}

func trimmedUnread(tasks ...*jobtest.SpoutDriver) (sum int64) {
	for _, d := range tasks {
		sum += d.Task().Counter("trimmed_unread").Value()
	}
	return sum
}

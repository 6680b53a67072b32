package redis_test

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/redis"
	server "github.com/galestream/gale/internal/servers/redis"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// store is a server of one test's own.
type store struct {
	*testing.T
	*server.Server
	// url is what spouts and bolts are given.
	url string
}

func newStore(t *testing.T) store {
	t.Parallel()
	s := server.ForTest(t)
	return store{t, s, s.URL()}
}

func (s store) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s store) do(command ...any) any {
	s.Helper()
	reply, err := s.Client.Do(s.Context(), command...).Result()
	s.check(err)
	return reply
}

func (s store) same(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("got %#v, want %#v", got, want)
	}
}

func (s store) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("gave up waiting for ", what)
		}
	}
}

// add makes entries whose ids and n are the numbers.
func (s store) add(numbers ...int) {
	for _, n := range numbers {
		s.do("xadd", "in", n, "n", n)
	}
}

func (s store) spout(settings redis.Spout, options ...jobtest.Option) *jobtest.SpoutDriver {
	s.Helper()
	settings.URL.Text, settings.Stream, settings.Group = s.url, "in", "g"
	if settings.Fields == nil {
		settings.Fields = []string{"n"}
	}
	d, err := jobtest.UseSpout(settings, options...)
	s.check(err)
	s.Cleanup(func() { d.Close() })
	return d
}

func (s store) wantEmits(d *jobtest.SpoutDriver, want ...string) {
	s.Helper()
	var got []string
	s.await(fmt.Sprint(want), func() bool {
		emits, err := d.Poll()
		s.check(err)
		for _, e := range emits {
			got = append(got, strings.TrimSpace(fmt.Sprintln(e.Values...)))
		}
		return len(got) >= len(want)
	})
	s.same(got, want)
}

func (s store) pending() []goredis.XPendingExt {
	return s.Client.XPendingExt(s.Context(), &goredis.XPendingExtArgs{Stream: "in", Group: "g", Start: "-", End: "+", Count: 100}).Val()
}

func (s store) awaitPending(n int) {
	s.Helper()
	s.await(fmt.Sprint(n, " pending entries"), func() bool { return len(s.pending()) == n })
}

func TestOnlyWhatIsCompleteIsAckedAndTheRestComesAgain(t *testing.T) {
	s := newStore(t)
	s.add(1, 2, 3, 4)
	first := s.spout(redis.Spout{Fields: []string{"n", "missing"}, IDField: "id"})
	s.wantEmits(first, "1 <nil> 1-0", "2 <nil> 2-0", "3 <nil> 3-0", "4 <nil> 4-0")
	s.check(first.Ack("2-0"))
	s.check(first.Close())
	s.same(len(s.pending()), 3)

	s.do("xdel", "in", "3-0")
	s.add(5)
	second := s.spout(redis.Spout{})
	s.wantEmits(second, "1", "4", "5")
	s.check(second.AckAll())
	s.awaitPending(0)
	s.same(second.Task().Counter("trimmed").Value(), int64(1))
}

func TestItReclaimsFromTheDeadAndNotFromTheSlow(t *testing.T) {
	s := newStore(t)
	settings := redis.Spout{ReclaimAfter: topology.Duration(2 * time.Second)}
	s.add(1)
	slow := s.spout(settings, jobtest.AsTask(0, 2))
	s.wantEmits(slow, "1")
	// In one transaction, a consumer that then dies gets the next two. They are younger than the slow one's.
	tx := s.Client.TxPipeline()
	tx.Do(s.Context(), "xadd", "in", 2, "n", 2)
	tx.Do(s.Context(), "xadd", "in", 3, "n", 3)
	tx.Do(s.Context(), "xreadgroup", "group", "g", "dead", "streams", "in", ">")
	tx.Do(s.Context(), "xdel", "in", "3-0")
	_, err := tx.Exec(s.Context())
	s.check(err)
	other := s.spout(settings, jobtest.AsTask(1, 2))
	var emits []jobtest.Emit
	s.await("the dead consumer's entry", func() bool {
		for _, d := range []*jobtest.SpoutDriver{slow, other} {
			more, err := d.Poll()
			s.check(err)
			emits = append(emits, more...)
		}
		return len(emits) > 0
	})
	s.same(jobtest.Values(emits), [][]any{{"2"}})
	s.awaitPending(2)
	if first := s.pending()[0]; !strings.HasSuffix(first.Consumer, ".0") || first.RetryCount != 1 {
		t.Errorf("the slow task's entry was delivered again: %+v", first)
	}
}

func TestALostGroupIsMadeAgainAndSkipsNothing(t *testing.T) {
	s := newStore(t)
	s.add(1)
	d := s.spout(redis.Spout{Start: "latest"})
	s.await("the group", func() bool { return len(s.Client.XInfoGroups(s.Context(), "in").Val()) == 1 })
	s.add(2)
	s.wantEmits(d, "2")
	s.do("eval", `redis.call('xgroup', 'destroy', 'in', 'g') return redis.call('xadd', 'in', '3', 'n', '3')`, 0)
	s.wantEmits(d, "3")
	s.do("eval", `redis.call('del', 'in') return redis.call('xadd', 'in', '4', 'n', '4')`, 0)
	s.wantEmits(d, "4")
	s.check(s.Restart())
	s.check(d.AckAll())
	s.add(5)
	s.wantEmits(d, "5")
	s.awaitPending(1)
	for _, err := range d.Reported() {
		if !topology.IsTransient(err) {
			t.Error(err)
		}
	}
}

func TestItShowsItsLagAndReadsOnlySoFarAhead(t *testing.T) {
	s := newStore(t)
	s.do("eval", `for n = 1, 2000 do redis.call('xadd', 'in', '*', 'n', n) end return 0`, 0)
	task := s.spout(redis.Spout{}).Task()
	s.await("the gauges", func() bool { return task.Gauge("pending").Value() == 768 && task.Gauge("lag").Value() == 2000-768 })
}

func TestBadEntriesAreRejected(t *testing.T) {
	s := newStore(t)
	s.do("xadd", "in", 1, "data", "{")
	s.do("xadd", "in", 2, "other", "{}")
	s.do("xadd", "in", 3, "data", strings.Repeat(" ", 4<<20)+"{}")
	s.do("xadd", "in", 4, "data", `{"n": 9007199254740993}`)
	d := s.spout(redis.Spout{Format: "json"})
	s.wantEmits(d, "9007199254740993")
	if r := d.Rejected(); len(r) != 3 || r[0].Raw != "{" || !strings.Contains(r[1].Cause.Error(), "entry 2-0 of the stream in") {
		t.Errorf("it rejected %.200v", r)
	}
	s.check(d.AckAll())
	s.awaitPending(0)
}

func (s store) bolt(settings redis.Bolt) *jobtest.BoltDriver {
	s.Helper()
	settings.URL.Text = s.url
	d, err := jobtest.UseBolt(settings, jobtest.Read(topology.Input{From: "rows", Grouping: topology.Global}, "k", "v"))
	s.check(err)
	s.Cleanup(func() { d.Close() })
	return d
}

func TestHashesGetTheirFieldsAndBadRecordsGoAlone(t *testing.T) {
	s := newStore(t)
	s.do("set", "{h}:taken", "text")
	d := s.bolt(redis.Bolt{Hash: "{{h}}:{k}", TTL: topology.Duration(time.Hour)})
	inputs := []*jobtest.Input{
		d.Feed("taken", nil), d.Feed(nil, 1), d.Feed("nan", math.NaN()),
		d.Feed(1, "old"), d.Feed(1, uint64(math.MaxUint64)), d.Feed("a b\r\n", []any{1.5, "x"}), d.Feed(3, true), d.Feed(3, nil), d.Feed(4, time.Unix(1, 0)),
	}
	for i, in := range inputs {
		if err := in.Wait(); topology.IsBadRecord(err) != (i < 3) || err != nil && i >= 3 {
			t.Errorf("input %d: %v", i, err)
		}
	}
	for key, v := range map[string]string{"1": "18446744073709551615", "a b\r\n": `[1.5,"x"]`, "4": "1970-01-01T00:00:01Z"} {
		s.same(s.Client.HGetAll(s.Context(), "{h}:"+key).Val(), map[string]string{"k": key, "v": v})
	}
	s.same(s.do("hlen", "{h}:3"), int64(1))
	s.same(s.do("ttl", "{h}:taken"), int64(-1))
	s.same(s.do("ttl", "{h}:1").(int64) > 0, true)
}

func TestEqualValuesAreOneKeyAndAreWrittenAsTheyAre(t *testing.T) {
	s := newStore(t)
	d := s.bolt(redis.Bolt{Hash: "h:{k}", Fields: []string{"v"}})
	price, moment := value.NewDecimal(150, 2), time.Unix(0, 0).In(value.FixedZone(3600))
	for _, row := range [][]any{{1.5, "old"}, {price, price}, {moment.UTC(), "old"}, {moment, moment}} {
		s.check(d.Feed(row...).Wait())
	}
	s.same(s.do("hget", "h:1.5", "v"), "1.50")
	s.same(s.do("hget", "h:1970-01-01T00:00:00Z", "v"), "1970-01-01T01:00:00+01:00")
	s.same(s.do("dbsize"), int64(2))
}

func TestAStreamThatHasUsedUpItsIDsRefusesOnlyItsOwnRecords(t *testing.T) {
	s := newStore(t)
	s.do("xadd", "out:full", "18446744073709551615-18446744073709551615", "v", 0)
	s.do("acl", "setuser", "default", "-xinfo")
	d := s.bolt(redis.Bolt{Stream: "out:{k}"})
	full, other := d.Feed("full", 1), d.Feed("other", 2)
	s.same(topology.IsBadRecord(full.Wait()), true)
	s.check(other.Wait())
}

// refusingServer answers every command with one error.
func refusingServer(t *testing.T, reply string) topology.Secret {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					if strings.HasPrefix(lines.Text(), "*") {
						_, _ = fmt.Fprintf(conn, "-%s\r\n", reply) // the client may have gone
					}
				}
			}()
		}
	}()
	return topology.Secret{Text: "redis://" + listener.Addr().String()}
}

func TestOnlyAReplyThatShowsWrongSettingsFailsANewTask(t *testing.T) {
	t.Parallel()
	for reply, fatal := range map[string]bool{
		"ERR the primary is failing over":                            false,
		"ERR max number of clients reached":                          false,
		"LOADING Redis is loading the dataset in memory":             false,
		"ERR DB index is out of range":                               true,
		"ERR unknown command 'xinfo'":                                true,
		"ERR AUTH <password> called without any password configured": true,
	} {
		url := refusingServer(t, reply)
		spout, err := jobtest.UseSpout(redis.Spout{URL: url, Stream: "in", Fields: []string{"n"}})
		if err != nil {
			t.Fatal(err)
		}
		if err := spout.AwaitReport(); topology.IsFatal(err) != fatal || !strings.Contains(fmt.Sprint(err), reply) {
			t.Errorf("after %q the spout reported %v; fatal: %v", reply, err, !fatal)
		}
		spout.Close()
		bolt, err := jobtest.UseBolt(redis.Bolt{URL: url, Stream: "out"}, jobtest.From("rows", "k"))
		if topology.IsFatal(err) != fatal {
			t.Errorf("after %q the bolt opened with %v", reply, err)
		}
		if err == nil {
			bolt.Close()
		}
	}
}

func TestAnOutageHoldsEntriesBackAndRepeatsNone(t *testing.T) {
	s := newStore(t)
	d := s.bolt(redis.Bolt{Stream: "out", Fields: []string{"v"}})
	s.check(d.Feed("k", 0).Wait())
	for i, outage := range []struct{ setting, reply string }{{"maxmemory", "OOM"}, {"min-replicas-to-write", "NOREPLICAS"}} {
		s.do("config", "set", outage.setting, 1)
		first, second := d.Feed("k", 2*i+1), d.Feed("k", 2*i+2)
		s.await(outage.reply, func() bool { return strings.Contains(fmt.Sprint(d.Reported()), outage.reply) })
		s.same(first.Outcome(), jobtest.Held)
		s.do("config", "set", outage.setting, 0)
		s.check(second.Wait())
	}
	var got []any
	for _, entry := range s.Client.XRange(s.Context(), "out", "-", "+").Val() {
		got = append(got, entry.Values["v"])
	}
	s.same(got, []any{"0", "1", "2", "3", "4"})

	trimming := s.bolt(redis.Bolt{Stream: "out", MaxLen: 10})
	for n := range 500 {
		trimming.Feed("k", n)
	}
	s.check(trimming.Flush())
	s.same(s.do("xlen", "out").(int64) < 200, true)
}

func TestEntriesInStateThatIsNotKeptStayPending(t *testing.T) {
	s := newStore(t)
	s.add(1, 2)
	first := s.spout(redis.Spout{}, jobtest.Volatile())
	s.wantEmits(first, "1", "2")
	s.check(first.AckAll())
	s.check(first.Close())
	s.wantEmits(s.spout(redis.Spout{}), "1", "2")
}

func TestARestartedTaskWaitsOutARefusal(t *testing.T) {
	s := newStore(t)
	s.do("set", "in", "text")
	d := s.spout(redis.Spout{}, jobtest.Restarted())
	s.same(topology.IsTransient(d.AwaitReport()), true)
	s.do("del", "in")
	s.add(1)
	s.wantEmits(d, "1")
}

func TestWrongSettingsAreFatalAndShowNoPassword(t *testing.T) {
	s := newStore(t)
	wantFatal := func(err error, reply string) {
		t.Helper()
		if text := fmt.Sprint(err); !topology.IsFatal(err) || !strings.Contains(text, reply) || strings.Contains(text, "hunter2") || strings.Contains(text, s.Password) {
			t.Errorf("want %s, got %v", reply, err)
		}
	}
	wrong := topology.Secret{Text: "hunter2"}
	_, err := jobtest.UseBolt(redis.Bolt{URL: topology.Secret{Text: s.URL()}, Password: wrong, Stream: "out"}, jobtest.From("rows", "k"))
	wantFatal(err, "WRONGPASS")
	wantFatal(s.spout(redis.Spout{Password: wrong}).AwaitReport(), "WRONGPASS")
	s.do("set", "in", "text")
	wantFatal(s.spout(redis.Spout{}).AwaitReport(), "WRONGTYPE")
	d := s.bolt(redis.Bolt{Stream: "in"})
	d.Feed(1, 2)
	wantFatal(d.AwaitReport(), "WRONGTYPE")
}

func TestEntriesInStateThatIsNotKeptStayPendingHoweverManyTheyAre(t *testing.T) {
	const count = 50
	s := newStore(t)
	settings := redis.Spout{ReclaimAfter: topology.Duration(time.Second)}
	tasks := []*jobtest.SpoutDriver{
		s.spout(settings, jobtest.Volatile(), jobtest.AsTask(0, 2)),
		s.spout(settings, jobtest.Volatile(), jobtest.AsTask(1, 2)),
	}
	opened, emitted := time.Now(), 0
	readUntil := func(what string, done func() bool) {
		s.Helper()
		s.await(what, func() bool {
			for _, d := range tasks {
				s.check(d.Next())
				emitted += len(d.Take())
				s.check(d.AckAll())
			}
			return done()
		})
	}
	// In a real run, a checkpoint lies between the opening and the first ack.
	readUntil("the tasks to settle", func() bool { return time.Since(opened) > time.Second })
	for n := range count {
		s.add(n + 1)
	}
	readUntil("the first entries to lie idle", func() bool {
		pending := s.pending()
		return emitted >= count && (len(pending) < count || slices.ContainsFunc(pending, func(p goredis.XPendingExt) bool { return p.Idle > 2*time.Second }))
	})

	// After an error, a consumer reads its pending entries again.
	s.Stop()
	s.await("the outage", func() bool { return len(tasks[0].Reported()) > 0 && len(tasks[1].Reported()) > 0 })
	s.check(s.Start())
	s.add(count + 1)
	readUntil("one more", func() bool { return emitted > count })
	s.check(errors.Join(tasks[0].Close(), tasks[1].Close()))
	s.same(emitted, count+1)
	s.same(len(s.pending()), count+1)
}

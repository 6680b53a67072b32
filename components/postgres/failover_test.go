package postgres_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	server "github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/topology"
)

// step is something that happens to the servers once every scenario is ready for it.
type step struct {
	ready sync.WaitGroup
	done  chan struct{}
}

// failover is one scenario's view of a primary and its replica.
type failover struct {
	*pipeline
	replica *server.Server
	steps   []*step
}

func (f *failover) next() {
	s := f.steps[0]
	f.steps = f.steps[1:]
	s.ready.Done()
	<-s.done
}

// replicationStops returns once the replica has all that is written so far, and will get no more.
func (f *failover) replicationStops() { f.next() }

// failsOver returns once the replica is promoted, and the old primary is back as a read-only server.
func (f *failover) failsOver() {
	f.next()
	f.Server = f.replica
}

func TestAFailoverToAReplicaThatIsBehind(t *testing.T) {
	t.Parallel()
	primary := server.ForTest(t)
	replica, err := primary.Replica()
	must(t, err)
	t.Cleanup(replica.Close)
	steps := []*step{{done: make(chan struct{})}, {done: make(chan struct{})}}
	tests := map[string]func(*testing.T){}
	add := func(name string, scenario func(*failover), guarantees ...topology.Guarantee) {
		for _, guarantee := range guarantees {
			for _, s := range steps {
				s.ready.Add(1)
			}
			tests[name+"/"+string(guarantee)] = func(t *testing.T) {
				f := &failover{replica: replica, steps: steps}
				defer func() {
					for _, s := range f.steps {
						s.ready.Done()
					}
				}()
				f.pipeline = newPipeline(t, primary, guarantee)
				f.url = strings.Replace(f.url, "/postgres?", fmt.Sprintf(",127.0.0.1:%d/postgres?keepalives=1&", replica.Port), 1)
				scenario(f)
			}
		}
	}
	exact, once := topology.ExactlyOnce, topology.AtLeastOnce
	add("quiet", lostRowsComeBackWithNoNewOnes, exact, once, topology.AtMostOnce)
	add("busy", lostRowsComeBackBeforeNewOnes, exact, once)
	add("new", evenTheFirstRowsComeBack, exact)
	add("clean", whatWasReplicatedIsNotMissed, exact, once)
	add("large", whatGaleNoLongerHasIsReported, exact, once)
	add("restarted", func(f *failover) { aLaterTaskNoticesTheLoss(f, 1, 1) }, exact)
	add("fewer tasks", func(f *failover) { aLaterTaskNoticesTheLoss(f, 3, 2) }, exact)
	add("more tasks", func(f *failover) { aLaterTaskNoticesTheLoss(f, 2, 5) }, exact)
	add("new url", aReplicaIsKnownAtAnotherAddress, exact)

	var scenarios sync.WaitGroup
	defer scenarios.Wait()
	scenarios.Go(func() { together(t, tests) })
	old, promoted := database{T: t, Server: primary}, database{T: t, Server: replica}
	for i, happen := range []func(){
		func() {
			end := old.sql("select pg_switch_wal()")
			old.await("the replica", func() bool { return promoted.sql("select pg_last_wal_replay_lsn() >= '"+end+"'") == "t" })
			promoted.sql("alter system set primary_conninfo = ''")
			promoted.sql("select pg_reload_conf()")
			old.await("replication to stop", func() bool { return old.sql("select count(*) from pg_stat_replication") == "0" })
		},
		func() {
			must(t, primary.Demote())
			promoted.sql("select pg_promote()")
		},
	} {
		end := sync.OnceFunc(func() { close(steps[i].done) })
		defer end()
		steps[i].ready.Wait()
		happen()
		end()
	}
}

func lostRowsComeBackWithNoNewOnes(f *failover) {
	f.tasks = 2
	f.run()
	f.write(10)
	f.replicationStops()
	f.write(10)
	f.write(10)
	f.failsOver()
	f.wantAll()
	f.awaitLog("are written again")
	f.stop()
}

func lostRowsComeBackBeforeNewOnes(f *failover) {
	f.in("alter table @.t add arrival serial")
	f.run()
	f.write(10)
	f.replicationStops()
	f.feed <- []any{-1, "a dead letter"}
	f.write(10)
	f.write(10)
	f.failsOver()
	f.send(10, "")
	f.wantAll()
	f.want("select count(*) from (select n - lag(n) over (order by arrival) step from "+f.schema+".t) steps where step <> 1", "0")
	if result := f.stop(); result.Dead != 1 {
		f.Errorf("it made %d dead letters", result.Dead)
	}
}

func evenTheFirstRowsComeBack(f *failover) {
	f.replicationStops()
	f.run()
	f.write(10)
	f.write(10)
	f.failsOver()
	f.wantAll()
	f.stop()
}

func whatWasReplicatedIsNotMissed(f *failover) {
	f.run()
	f.write(10)
	f.replicationStops()
	f.failsOver()
	f.wantNoAlarm()
	f.wantAll()
}

func whatGaleNoLongerHasIsReported(f *failover) {
	f.run()
	f.write(1)
	f.replicationStops()
	f.write(1)
	f.send(17, strings.Repeat("x", 1<<20))
	f.write(1)
	f.write(1)
	f.failsOver()
	f.awaitLog(`lost commits.* wrote from 20\S+ up to 20\S+ are missing`)
	if f.guarantee == topology.ExactlyOnce {
		f.want("select n from "+f.schema+".t", "0")
		f.sql(f.awaitLog(advice)[1])
	}
	f.write(1)
	f.stop()
	f.want("select n from "+f.schema+".t where n not between 2 and 19 order by n", "0 20 21")
}

func aLaterTaskNoticesTheLoss(f *failover, before, after int) {
	f.tasks = before
	f.run()
	f.write(30)
	f.replicationStops()
	f.write(30)
	f.write(30)
	f.stop()
	f.failsOver()
	f.tasks = after
	f.run()
	f.awaitLog(`lost commits.* wrote from 20\S+ up to 20\S+ are missing`)
	f.send(30, "")
	f.want("select max(n) from "+f.schema+".t", "29")
	f.sql(f.awaitLog(advice)[1])
	f.write(30)
	f.stop()
	f.run()
	f.wantNoAlarm()
	f.want("select count(*), count(distinct n) from "+f.schema+".t where n not between 30 and 89", "100|100")
}

func aReplicaIsKnownAtAnotherAddress(f *failover) {
	f.replicationStops()
	f.url = f.URL()
	f.run()
	f.write(1)
	f.write(1)
	f.stop()
	f.failsOver()
	f.url = f.URL()
	f.run()
	f.awaitLog("lost commits.* marker of task 0 is gone")
	f.sql(f.awaitLog(advice)[1])
	f.write(1)
	f.stop()
}

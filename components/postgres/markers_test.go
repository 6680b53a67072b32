package postgres_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// driven is an exactly-once bolt that a test drives by itself.
type driven struct {
	topology.Auditor
	*jobtest.BoltDriver
	p *pipeline
}

// open starts a task from receipts.
func (p *pipeline) open(open func(topology.Task) (topology.Bolt, error), run *jobtest.Run, receipts ...[]byte) driven {
	p.Helper()
	d, err := jobtest.Bolt(open, jobtest.From("rows", "n"), jobtest.In(run), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	must(p.T, err)
	p.Cleanup(func() { d.Close() })
	t := driven{d.Instance().(topology.Auditor), d, p}
	must(p.T, t.Audit(p.Context(), receipts))
	return t
}

func (t driven) batch(checkpoint uint64, numbers ...int) topology.Batch {
	for _, n := range numbers {
		t.Feed(n)
	}
	data, err := t.Prepare()
	must(t.p.T, err)
	return topology.Batch{Run: t.Task().Run(), Checkpoint: checkpoint, Data: data, Refuse: noLetters}
}

func (t driven) commit(b topology.Batch) {
	t.p.Helper()
	must(t.p.T, t.Commit(t.p.Context(), b))
}

// twoBatches publishes 1 and 2, and returns what the checkpoint that has the second would have.
func (p *pipeline) twoBatches(run *jobtest.Run) (second topology.Batch, receipt []byte) {
	t := p.open(p.bolt().OpenBolt, run)
	defer t.Close()
	t.commit(t.batch(1, 1))
	second, receipt = t.batch(2, 2), t.Receipt()
	t.commit(second)
	return second, receipt
}

func (p *pipeline) wantRows(want string) {
	p.Helper()
	p.want("select n from "+p.schema+".t order by n", want)
}

func slowDeadLettersBlockNoOne(p *pipeline) {
	t := p.open(p.bolt().Hasty(time.Minute, time.Second), jobtest.NewRun())
	batch, calls := t.batch(1, 1, -1, 2), 0
	batch.Refuse = func(context.Context, []topology.Refusal) error {
		calls++
		p.await("the server to end the transaction", func() bool { return p.in("select count(*) from pg_locks where relation = '@.t'::regclass") == "0" })
		return nil
	}
	p.await("the commit", func() bool { return t.Commit(p.Context(), batch) == nil })
	p.wantRows("1 2")
	if calls != 1 {
		p.Errorf("the letters were stored %d times", calls)
	}
}

func aMoveIsNoLossAndNoRepeat(p *pipeline) {
	home, url := p.schema, p.url
	p.sql("create database elsewhere")
	other := strings.Replace(url, "/postgres?", "/elsewhere?", 1)
	psql := func(statements string) string {
		out, err := p.Server.Run("psql", "-AtX", "-v", "ON_ERROR_STOP=1", "-c", statements, other)
		must(p.T, err)
		return strings.TrimSpace(out)
	}
	psql("create schema " + home + "; create table " + home + ".t (n int, filler text)")
	p.in("create schema @_2; create table @_2.t (n int, filler text)")
	for _, schema := range []string{home, home + "_2", home, home + "_2"} {
		p.schema = schema
		p.run()
		p.wantNoAlarm()
	}
	p.url, p.schema = other, home
	p.run()
	p.send(10, "")
	p.await("the rows", func() bool { return psql("select count(*) from "+home+".t where n >= 40") == "10" })
	p.stop()
	p.url = url
	p.run()
	p.wantNoAlarm()
	if got := p.in("select count(*), (select count(*) from @_2.t) from @.t") + "|" + psql("select count(*) from "+home+".t"); got != "30|20|10" {
		p.Errorf("the three places have %s rows", got)
	}

	// A dump is the same database, at whatever address.
	psql("drop schema " + home + " cascade")
	_, err := p.Server.Run("pg_dump", "--inserts", "-n", home, "-f", "dump.sql", url)
	must(p.T, err)
	_, err = p.Server.Run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", "dump.sql", other)
	must(p.T, err)
	p.url = other
	p.run()
	p.send(10, "")
	p.await("the rows", func() bool { return psql("select count(*), count(distinct n) from "+home+".t") == "40|40" })
	p.send(1, "")
	p.await("the row", func() bool { return psql("select count(*) from "+home+".t") == "41" })
	p.stop()
	// The first database is now an old copy.
	p.url = url
	p.run()
	p.awaitLog("lost commits")
}

func aDeletedMarkerRepeatsNothing(p *pipeline) {
	p.run()
	p.write(5)
	p.in("truncate @.gale_commits")
	p.sql(p.awaitLog(advice)[1])
	p.write(5)
	p.stop()
	p.wantAll()
}

func aSavepointRaisesNoAlarm(p *pipeline) {
	second, receipt := p.twoBatches(jobtest.NewRun())
	p.open(p.bolt().OpenBolt, jobtest.NewRun(), receipt).commit(second)
	p.wantRows("1 2")

	p.in("truncate @.t, @.gale_commits")
	t := p.open(p.bolt().OpenBolt, jobtest.NewRun(), receipt)
	t.commit(second)
	t.commit(t.batch(3, 3))
	p.wantRows("2 3")
}

func aRestoredBatchIsWrittenAgain(p *pipeline) {
	run := jobtest.NewRun()
	second, receipt := p.twoBatches(run)
	p.in("delete from @.t where n = 2; update @.gale_commits set checkpoint = 1 where shard = 0")
	second.Published = true
	p.open(p.bolt().OpenBolt, run, receipt).commit(second)
	p.wantRows("1 2")
}

// aPublishedBatchIsNotRepeated restores the last batch of a clean stop where its marker is not.
func aPublishedBatchIsNotRepeated(p *pipeline) {
	run, home := jobtest.NewRun(), p.schema
	t := p.open(p.bolt().OpenBolt, run)
	only := t.batch(5, 1)
	p.await("a receipt with the server's time", func() bool { return strings.Contains(string(t.Receipt()), `"database"`) })
	receipt := t.Receipt()
	t.commit(only)
	must(p.T, t.Close())
	only.Published = true
	restore := func(run *jobtest.Run, receipts ...[]byte) {
		t := p.open(p.bolt().OpenBolt, run, receipts...)
		t.commit(only)
		must(p.T, t.Close())
	}

	// An update goes back to a schema that the bolt used before.
	p.schema += "_2"
	p.in("create schema @; create table @.t (n int);" + createMarkers +
		"insert into @.gale_commits values ('" + only.Run + "', '" + t.Task().Component() + "', 0, 2, now())")
	restore(run, receipt)
	p.wantRows("")

	p.schema = home
	p.in("truncate @.gale_commits")
	restore(jobtest.NewRun(), receipt) // from a savepoint
	restore(run)                       // from a checkpoint with no receipts
	p.wantRows("1")

	p.in("truncate @.gale_commits")
	t = p.open(p.bolt().OpenBolt, run, receipt)
	statement := regexp.MustCompile(advice).FindStringSubmatch(fmt.Sprint(t.Commit(p.Context(), only)))
	if statement == nil {
		p.Fatal("it does not ask about the missing marker")
	}
	p.sql(statement[1])
	t.commit(only)
	p.wantRows("1")
}

// createMarkers is from the manual.
const createMarkers = `create table @.gale_commits (
	run text, component text, shard integer, checkpoint bigint not null, written timestamptz not null, primary key (run, component, shard));`

const day = 24 * time.Hour

func onlyExpiredRowsAreRemoved(p *pipeline) {
	quiet, released := jobtest.NewRun(), jobtest.NewRun()
	_, receipt := p.twoBatches(quiet)
	// The released version began this run, so a savepoint of it may have no receipt.
	t := p.open(p.bolt().OpenBolt, released)
	p.in("insert into @.gale_commits values ('" + t.Task().Run() + "', '" + t.Task().Component() + "', 0, 1, now())")
	t.commit(t.batch(2, 3))
	must(p.T, t.Close())
	p.in(`update @.gale_commits set written = now() - interval '100 days';
		insert into @.gale_commits select run, 'out', shard, 1, now() - days * interval '1 day' from (values
			('gone', -2, 95), ('gone', -1, 91), ('gone', 0, 200), ('gone', 1, 91), ('stopped', -1, 89), ('stopped', 0, 200),
			('downgraded', -1, 200), ('downgraded', 0, 1), ('downgraded', 1, 200)) old (run, shard, days)`)
	p.open(p.bolt().OpenBolt, quiet, receipt).batch(3)
	p.await("the old rows to go", func() bool { return p.in("select count(*) from @.gale_commits where run = 'gone'") == "0" })
	p.want("select count(*) from "+p.schema+".gale_commits", "8")
}

func theDocumentedGrantsAreEnough(p *pipeline) {
	p.asNewUser()
	p.in(createMarkers + `insert into @.gale_commits values ('old', 'out', -1, 0, 'epoch')`)
	if p.guarantee == topology.ExactlyOnce {
		p.in("grant select, insert, update on @.gale_commits to @")
	}
	p.run()
	p.write(10)
	p.wantNoAlarm()
	if log := p.log.String(); strings.Contains(log, "cannot") || strings.Contains(log, "does not show") {
		p.Error("it complains")
	}
}

func anExpiredMarkerRepeatsNothing(p *pipeline) {
	run := jobtest.NewRun()
	second, receipt := p.twoBatches(run)
	receipt = postgres.Backdate(receipt, 100*day)
	p.in("truncate @.gale_commits")

	// It was stopped cleanly, and is resumed. The checkpoint is restored again after the marker is back.
	second.Published = true
	for range 2 {
		t := p.open(p.bolt().OpenBolt, run, receipt)
		t.commit(second)
		t.batch(3)
		p.await("the marker", func() bool { return p.in("select checkpoint from @.gale_commits where shard = 0") == "2" })
		must(p.T, t.Close())
	}
	p.wantRows("1 2")

	// This is a savepoint of it while it ran, so only an operator can say.
	p.in("truncate @.gale_commits")
	second.Published = false
	t := p.open(p.bolt().OpenBolt, jobtest.NewRun(), receipt)
	err := t.Commit(p.Context(), second)
	_, statement, _ := strings.Cut(fmt.Sprint(err), "perhaps again, run: ")
	if !topology.IsTransient(err) || statement == "" {
		p.Fatal(err)
	}
	p.wantRows("1 2")
	p.sql(statement)
	t.commit(second)
	p.wantRows("1 2 2")
}

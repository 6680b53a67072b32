package postgres_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/components/postgres"
	server "github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/topology"
)

// scene is a schema and a user of its own, so that tests can share a server at the same time. The user's messages are
// in German.
type scene struct {
	database
	name string
}

var scenes atomic.Int64

func newScene(t *testing.T, s *server.Server, guarantee topology.Guarantee) scene {
	c := scene{database{T: t, Server: s, guarantee: guarantee}, fmt.Sprint("scene", scenes.Add(1))}
	c.database.sql(fmt.Sprintf(`create role %[1]s login password '%[2]s'; create schema %[1]s authorization %[1]s;
		alter role %[1]s set lc_messages = 'C.UTF-8'; alter default privileges in schema %[1]s grant all on tables to %[1]s;
		alter default privileges in schema %[1]s grant all on sequences to %[1]s`, c.name, s.Password))
	return c
}

// inScene makes statements run in the scene's schema, and puts the name of its user for $user.
func (c scene) inScene(statements string) string {
	return "set search_path = " + c.name + ", public; " + strings.ReplaceAll(statements, "$user", c.name)
}

func (c scene) sql(statements string) string {
	c.Helper()
	return c.database.sql(c.inScene(statements))
}

func (c scene) want(query, want string) {
	c.Helper()
	c.database.want(c.inScene(query), want)
}

func (c scene) bolt(key ...string) postgres.Bolt {
	return postgres.Bolt{URL: topology.Secret{Text: strings.Replace(c.URL(), "gale:", c.name+":", 1)}, Table: "t", Key: key}
}

// running is a topology that writes the fields k and v.
type running struct {
	scene
	feed   chan []any
	errors errorCounter
	// finish returns k of each dead letter.
	finish func() string
}

func (c scene) run(bolt postgres.Bolt) *running {
	r := &running{scene: c, feed: make(chan []any, 1000)}
	wait := c.start(bolt, "k v", r.feed, &r.errors)
	r.finish = func() string {
		close(r.feed)
		result, err := wait()
		if err != nil {
			c.Fatal(err, result.Errors)
		}
		var dead []string
		for _, l := range result.DeadLetters {
			c.Log(l.Error)
			dead = append(dead, fmt.Sprint(l.Values["k"]))
		}
		slices.Sort(dead)
		return strings.Join(dead, " ")
	}
	return r
}

func (r *running) send(from, to int) {
	for k := from; k <= to; k++ {
		r.feed <- []any{k, k}
	}
}

func (r *running) awaitRows(n int) {
	r.Helper()
	r.await(fmt.Sprint(n, " rows"), func() bool { return r.sql("select count(*) from t") == fmt.Sprint(n) })
}

func (r *running) awaitError() {
	r.Helper()
	r.await("a failed write", func() bool { return r.errors.Load() > 0 })
}

func trigger(when, body string) string {
	return `create function f() returns trigger language plpgsql as $$ begin ` + body + `; return new; end $$;
		create trigger f ` + when + ` insert or update on t for each row execute function f();`
}

func onInserts(body string) string {
	return strings.Replace(trigger("after", body), " or update", "", 1)
}

func TestRowsWithARealServer(t *testing.T) {
	t.Parallel()
	s := server.ForTest(t)
	// LANGUAGE applies in any locale but C, which saves installing one.
	command := s.Command
	s.Command = func() *exec.Cmd {
		cmd := command()
		cmd.Env = append(cmd.Env, "LANGUAGE=de")
		return cmd
	}
	s.Stop()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	database{T: t, Server: s}.sql("create extension citext")
	run := func(name string, test func(scene), guarantees ...topology.Guarantee) {
		for _, guarantee := range guarantees {
			t.Run(name+"/"+string(guarantee), func(t *testing.T) {
				t.Parallel()
				test(newScene(t, s, guarantee))
			})
		}
	}
	once, exact := topology.AtLeastOnce, topology.ExactlyOnce
	both := []topology.Guarantee{once, exact}
	for i, f := range tableFaults {
		run(f.name+"/insert", func(c scene) { f.isAnOutage(c, c.bolt()) }, both[i%2])
		run(f.name+"/upsert", func(c scene) { f.isAnOutage(c, c.bolt("k")) }, both[1-i%2])
	}
	for i, f := range rowFaults {
		run(f.name+"/insert", func(c scene) { f.isADeadLetter(c, c.bolt()) }, both[i%2])
		run(f.name+"/upsert", func(c scene) { f.isADeadLetter(c, c.bolt("k")) }, both[1-i%2])
	}
	after := rowFault{"raises after the write", plainTable + trigger("after", "if new.k = 7 then raise insufficient_privilege; end if")}
	run(after.name, func(c scene) { after.isADeadLetter(c, c.bolt("k")) }, once)
	run("trigger on inserts", aTriggerOnInsertsHidesNoOtherFault, exact)
	run("slow table", aSlowTableMakesNoDeadLetter, exact)
	run("own timeout", galesOwnTimeoutGrows, exact)
	run("many bad rows", func(c scene) { aLaterRowShowsThatTheTableWorks(c, 25) }, exact)
	run("few bad rows", func(c scene) { aLaterRowShowsThatTheTableWorks(c, 3) }, once) // a spout starts with few pending
	run("trickle", laterRowsShowAnOutage, exact)
	run("language", messagesAreTranslated, once)
	run("types", typesAreReadAgain, both...)
	run("slow batch", aSlowBatchIsHalved, exact)
	run("locks", aHeldLockIsWaitedFor, both...)
	run("deferrable", aDeferrableKeyIsNamed, once)
	run("last row", aBadLastRowNeedsNoLaterOne, exact)
	run("long outage", aLongOutageOfFewRowsMakesNoDeadLetter, exact)
	run("no repeats", aTriggerThatRefusesRepeatsIsNoOutage, exact)
	run("restart", theTablesOwnRowsShowThatItWorks, once)
	run("lookalike", aSequenceThatIsBehindMakesNoRepeat, exact)
	run("null partition", aNullPartitionKeyIsTheRowsFault, exact)
	run("select", aRepeatNeedsSelect, once)
	run("own ranges", ownRangesDoNotDependOnTheServer, once)
	run("model", upsertsEqualOneByOne, exact)
	run("put off", aRowThatWasPutOffOverwritesNothing, exact)
	run("once", aKeyIsWrittenOnce, exact)
	run("shuffle", aShuffleDoesNotDeadlock, exact)
	run("links", rowsThatDependOnEachOtherKeepTheirOrder, exact)
	run("hidden type", aKeysTypeNeedsNoPrivilege, exact)
}

func messagesAreTranslated(c scene) {
	c.sql("create table t (k int check (k > 0), v int)")
	result, err := c.try(c.bolt(), "k v", []any{0, 0})
	if err != nil || len(result.DeadLetters) != 1 {
		c.Fatal(result, err)
	}
	if cause := result.DeadLetters[0].Error; !strings.Contains(cause, "FEHLER") {
		c.Skip("this PostgreSQL has no German messages, so the other tests have run in English: ", cause)
	}
}

// tableFault is a change that keeps good rows out, and its repair.
type tableFault struct{ name, create, breaks, repairs string }

const (
	plainTable   = "create table t (k int primary key, v int);"
	serialTable  = "create table t (k int primary key, v int, id serial unique);"
	emptyTrigger = "create function g() returns trigger language plpgsql as 'begin return new; end'; create trigger g before insert on t for each row execute function g();"
	auditTable   = "create table audit (k int);"
)

var tableFaults = []tableFault{
	{"not null", plainTable, "alter table t add x int not null default 0; alter table t alter x drop default", "alter table t drop x"},
	{"not null and a trigger", plainTable + emptyTrigger, "alter table t add x int not null default 0; alter table t alter x drop default", "alter table t drop x"},
	{"not null domain", plainTable + "create domain d as int not null", "alter table t add x d default 0; alter table t alter x drop default", "alter table t drop x"},
	{"check on another column", plainTable, "alter table t add x int, add check (x is not null) not valid", "alter table t drop x"},
	{"foreign key on another column", plainTable + "create table p (n int primary key)", "alter table t add x int references p, alter x set default 1", "insert into p values (1)"},
	{"used-up sequence", serialTable, "select setval('t_id_seq', 2147483647)", "select setval('t_id_seq', 100)"},
	{"overflowing sequence", serialTable + "alter sequence t_id_seq as bigint", "select setval('t_id_seq', 2147483647)", "select setval('t_id_seq', 100)"},
	{"sequence behind", serialTable + emptyTrigger, "alter sequence t_id_seq minvalue 0 maxvalue 1 cycle restart; update t set id = k - 1", "alter sequence t_id_seq no maxvalue restart 100"},
	{
		"partition", "create table t (k int primary key, v int) partition by range (k); create table a partition of t for values from (0) to (5)",
		"", "create table b partition of t default",
	},
	{"revoked", plainTable, "revoke insert on t from $user", "grant insert on t to $user"},
	{"revoked for a trigger", plainTable + auditTable + trigger("after", "if new.k = 7 then insert into audit values (7); end if"), "revoke insert on audit from $user", "grant insert on audit to $user"},
	{"changed for a trigger", plainTable + auditTable + trigger("after", "insert into audit values (new.k)"), "truncate audit; alter table audit add x int not null", "alter table audit drop x"},
	{"trigger that refuses all inserts", plainTable, onInserts("raise 'closed'"), "drop function f cascade"},
	{
		"changed for a partition's trigger", "create table t (k int primary key, v int) partition by range (k); create table a partition of t default;" +
			auditTable + strings.Replace(onInserts("insert into audit values (new.k)"), " on t ", " on a ", 1),
		"truncate audit; alter table audit add x int not null", "alter table audit drop x",
	},
	{
		"changed for a trigger's branch", plainTable + auditTable + trigger("after", "if tg_op = 'INSERT' then insert into audit values (new.k); end if"),
		"truncate audit; alter table audit add x int not null", "alter table audit drop x",
	},
	{"no policy", plainTable, "alter table t enable row level security", "create policy p on t using (true)"},
	{"trigger that refuses all", plainTable, trigger("before", "raise 'closed'"), "drop function f cascade"},
	{"all rows slow", plainTable + "alter role $user set statement_timeout = 300", trigger("before", "perform pg_sleep(60)"), "drop function f cascade"},
}

func (f tableFault) isAnOutage(c scene, bolt postgres.Bolt) {
	c.sql(f.create)
	r := c.run(bolt)
	r.send(1, 2)
	r.awaitRows(2)
	c.sql(f.breaks)
	r.send(3, 50)
	r.awaitError()
	c.sql(f.repairs)
	c.wantDead(r.finish(), "")
	c.want("select count(*) from t", "50")
}

// rowFault is a table that refuses the row whose k is 7.
type rowFault struct{ name, create string }

func raises(code string) rowFault {
	return rowFault{"raises " + code, plainTable + trigger("before", "if new.k = 7 then raise 'no' using errcode = '"+code+"'; end if")}
}

var rowFaults = []rowFault{
	raises("42501"), raises("40001"), raises("53100"),
	raises("57014"), raises("08006"), raises("2200H"), raises("23505"),
	{"slow row", plainTable + "alter role $user set statement_timeout = 500;" + trigger("before", "if new.k = 7 then perform pg_sleep(60); end if")},
	{"a second trigger", plainTable + strings.Replace(emptyTrigger, "before", "after", 1) + trigger("before", "if new.k = 7 then raise 'no'; end if")},
	{"policy", plainTable + "alter table t enable row level security; create policy p on t using (k <> 7)"},
	{"generated column", "create table t (k int primary key, v int, x int generated always as (1 / (v - 7)) stored)"},
	{"bad query in a trigger", plainTable + trigger("before", "if new.k = 7 then perform to_tsquery('a b ('); end if")},
	{"filled by a trigger", "create table t (k int primary key, v int, x int not null);" + trigger("before", "new.x = nullif(new.k, 7)")},
}

// The bad row comes alone, and no other follows it.
func (f rowFault) isADeadLetter(c scene, bolt postgres.Bolt) {
	c.sql(f.create)
	r := c.run(bolt)
	r.send(1, 6)
	r.awaitRows(6)
	r.send(7, 7)
	c.wantDead(r.finish(), "7")
}

func typesAreReadAgain(c scene) {
	c.sql("create table t (k int, v jsonb)")
	r := c.run(c.bolt())
	for k, step := range []struct {
		change string
		value  any
		want   string
	}{
		{"", "word", `"word"`},
		{"alter table t alter v type text", "word", "word"},
		{"alter table t alter v type bytea using null", `\`, `\x5c`},
		{"alter table t alter v type int using null", 1.0, "1"},
		{"alter table t alter v type numeric", 1.5, "1.5"},
		{"drop table t; create table t (k int, v timestamp)", 0, "1970-01-01 00:00:00"},
		{"alter table t rename v to old; alter table t add v text", "today", "today"},
	} {
		c.sql(step.change)
		r.feed <- []any{k, step.value}
		query := fmt.Sprint("select v from t where k = ", k)
		c.await(step.want, func() bool { return c.sql(query) != "" })
		c.want(query, step.want)
	}
	c.wantDead(r.finish(), "")
}

func aSlowBatchIsHalved(c scene) {
	c.sql(plainTable + "alter role $user set statement_timeout = 500;" + trigger("before", "perform pg_sleep(0.01)"))
	var rows [][]any
	for k := range 60 {
		rows = append(rows, []any{k, k})
	}
	c.wantDead(c.open(c.bolt(), "k", "v").commit(rows, 20), "")
	c.want("select count(*) from t", "60")
}

func aSlowTableMakesNoDeadLetter(c scene) {
	c.sql(plainTable + "insert into t values (0, 0); alter role $user set statement_timeout = 200;" + trigger("before", "perform pg_sleep(60)"))
	task := c.open(c.bolt(), "k", "v")
	commit := task.prepare([][]any{{1, 1}})
	for range 2 {
		if dead, err := commit(); err == nil {
			c.Fatalf("it committed with the dead letters %q", dead)
		}
		task.pass(time.Hour)
	}
}

func galesOwnTimeoutGrows(c scene) {
	c.sql(plainTable + trigger("before", "perform pg_sleep(0.5)"))
	task := c.open(c.bolt(), "k", "v")
	postgres.SetFallback(task.driver.Instance(), 100*time.Millisecond)
	commit := task.prepare([][]any{{1, 1}})
	c.await("the commit", func() bool {
		task.pass(time.Hour)
		_, err := commit()
		return err == nil
	})
	c.want("select * from t", "1|1")
}

func aTriggerOnInsertsHidesNoOtherFault(c scene) {
	c.sql(plainTable + "insert into t values (1, 1), (2, 2);" + strings.Replace(emptyTrigger, "before", "after", 1) +
		trigger("before", "if new.k = 7 or new.v < old.v then raise 'no'; end if"))
	task := c.open(c.bolt("k"), "k", "v")
	c.wantDead(task.commit([][]any{{7, 7}}, 1), "7")
	c.wantDead(task.commit([][]any{{2, 1}}, 1), "2")
}

func aHeldLockIsWaitedFor(c scene) {
	c.sql(plainTable + "alter role $user set statement_timeout = 300")
	other, err := pgconn.Connect(c.Context(), c.URL())
	if err != nil {
		c.Fatal(err)
	}
	defer other.Close(c.Context())
	r := c.run(c.bolt("k"))
	r.send(1, 5)
	r.awaitRows(5)
	lock := "lock t"
	if c.guarantee == topology.ExactlyOnce {
		lock = "select from t where k = 3 for update"
	}
	if err := other.Exec(c.Context(), c.inScene("begin; "+lock)).Close(); err != nil {
		c.Fatal(err)
	}
	r.send(1, 30)
	r.awaitError()
	other.Close(c.Context())
	c.wantDead(r.finish(), "")
	c.want("select count(*) from t", "30")
}

func aDeferrableKeyIsNamed(c scene) {
	c.sql("create table t (k int primary key deferrable initially deferred, v int)")
	if _, err := c.try(c.bolt("k"), "k v", []any{1, 1}); !strings.Contains(fmt.Sprint(err), "NOT DEFERRABLE") {
		c.Errorf("got %v", err)
	}
	c.wantDead(c.write(c.bolt(), "v k", []any{1, 1}, []any{1, 1}, []any{2, 1}), "2")
}

// No good row can be tried again here, since it would meet itself before the trigger runs.
func aBadLastRowNeedsNoLaterOne(c scene) {
	c.sql(plainTable + trigger("after", "if new.k > 2 then raise 'no'; end if"))
	c.wantDead(c.commit(c.bolt(), [][]any{{1, 1}, {2, 2}, {3, 3}, {4, 4}}), "3 4")
	c.want("select k from t order by k", "1 2")
}

func aLaterRowShowsThatTheTableWorks(c scene, bad int) {
	c.sql(plainTable + onInserts("if new.k < 99 then raise 'no'; end if"))
	r := c.run(c.bolt())
	r.send(1, bad)
	r.awaitError()
	r.send(99, 99)
	if dead := strings.Fields(r.finish()); len(dead) != bad {
		c.Error("the dead letters are ", dead)
	}
	c.want("select k from t", "99")
}

func laterRowsShowAnOutage(c scene) {
	c.sql(plainTable + trigger("before", "raise 'closed'"))
	task := c.open(c.bolt(), "k", "v")
	commit := task.prepare([][]any{{0, 0}})
	for k := range 20 {
		task.driver.Feed(k+1, 0)
	}
	for range 2 {
		if dead, err := commit(); err == nil {
			c.Fatalf("it committed with the dead letters %q", dead)
		}
		task.pass(time.Hour)
	}
}

func aLongOutageOfFewRowsMakesNoDeadLetter(c scene) {
	c.sql(serialTable + "alter sequence t_id_seq as bigint; create table space as select true free;" +
		trigger("before", "if not (select free from space) then raise disk_full; end if"))
	task := c.open(c.bolt("k"), "k", "v")
	for k, outage := range [][2]string{
		{"update space set free = false", "update space set free = true"},
		{"select setval('t_id_seq', 2147483647)", "select setval('t_id_seq', 100)"},
		{"create or replace function f() returns trigger language plpgsql as $$ begin raise 'closed'; end $$", "drop function f cascade"},
	} {
		c.wantDead(task.commit([][]any{{k, 0}}, 1), "")
		c.sql(outage[0])
		commit := task.prepare([][]any{{9, 9}})
		for range 3 {
			if dead, err := commit(); err == nil {
				c.Fatalf("after %s, it committed with the dead letters %q", outage[0], dead)
			}
			task.pass(time.Hour)
		}
		c.sql(outage[1])
	}
}

func aTriggerThatRefusesRepeatsIsNoOutage(c scene) {
	c.sql(plainTable + trigger("before", "if new.v <= old.v then raise 'not newer'; end if"))
	task := c.open(c.bolt("k"), "k", "v")
	c.wantDead(task.commit([][]any{{1, 5}, {2, 5}}, 1), "")
	commit := task.prepare([][]any{{1, 4}})
	_, _ = commit()
	task.pass(time.Hour)
	if dead, err := commit(); dead != "1" || err != nil {
		c.Error(dead, err)
	}
}

func theTablesOwnRowsShowThatItWorks(c scene) {
	c.sql(plainTable + "insert into t values (1, null);" + trigger("before", "if new.k = 7 then raise 'no'; end if"))
	c.wantDead(c.write(c.bolt("k"), "k v", []any{7, 7}), "7")
	c.want("select * from t", "1|")
}

func aSequenceThatIsBehindMakesNoRepeat(c scene) {
	c.sql("create table t (id serial primary key, k int, v int); insert into t values (1, 0, 0)")
	c.wantDead(c.commit(c.bolt(), [][]any{{0, 0}}), "")
	c.want("select count(*) from t", "2")
}

func aNullPartitionKeyIsTheRowsFault(c scene) {
	c.sql("create table t (k int, v int check (v <> 3)) partition by range (v); create table a partition of t for values from (0) to (5)")
	c.wantDead(c.commit(c.bolt(), [][]any{{1, 1}, {2, nil}, {3, 3}}), "2 3")
}

func aRepeatNeedsSelect(c scene) {
	c.sql(plainTable)
	r := c.run(c.bolt())
	r.send(1, 1)
	r.awaitRows(1)
	c.sql("revoke select on t from $user")
	r.send(1, 2)
	r.awaitError()
	c.sql("grant select on t to $user")
	c.wantDead(r.finish(), "")

	c.sql("revoke all on t from $user; grant insert (k, v) on t to $user")
	result, err := c.try(c.bolt(), "k v", []any{1, 1}, []any{3, 3})
	if err != nil || len(result.DeadLetters) != 1 || !strings.Contains(result.DeadLetters[0].Error, "SELECT") {
		c.Error(result, err)
	}
	c.want("select k from t order by k", "1 2 3")
}

func ownRangesDoNotDependOnTheServer(c scene) {
	c.sql("create type span as range (subtype = timestamptz); create table t (k span, v span_multirange); alter role $user set timezone = 'Asia/Tokyo'")
	c.wantDead(c.write(c.bolt(), "k v", []any{"[2031-05-02,)", "{[2031-05-02,)}"}), "")
	c.want("select lower(k), lower(v) from t", "2031-05-02 00:00:00+00|2031-05-02 00:00:00+00")
}

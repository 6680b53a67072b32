package postgres_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// task is a bolt that is given whole checkpoints.
type task struct {
	scene
	driver *jobtest.BoltDriver
}

var runs atomic.Int64

func (c scene) open(bolt postgres.Bolt, fields ...string) task {
	c.Helper()
	driver, err := jobtest.UseBolt(bolt, jobtest.Read(topology.Input{From: "rows", Grouping: topology.Global}, fields...),
		jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(func() { driver.Close() })
	return task{c, driver}
}

// prepare returns a function that tries to write rows in one transaction, and returns the first field of each dead letter.
func (t task) prepare(rows [][]any) func() (dead string, err error) {
	t.Helper()
	for _, row := range rows {
		t.driver.Feed(row...)
	}
	committer := t.driver.Instance().(topology.Committer)
	data, err := committer.Prepare()
	if err != nil {
		t.Error(err)
	}
	var dead []string
	batch := topology.Batch{Run: fmt.Sprint("run", runs.Add(1)), Checkpoint: 1, Data: data}
	batch.Refuse = func(_ context.Context, refusals []topology.Refusal) error {
		for _, r := range refusals {
			tuple, _ := topology.Unpack(r.Fields, r.Packed)
			dead = append(dead, fmt.Sprint(tuple.At(0).Any()))
		}
		return nil
	}
	return func() (string, error) {
		err := committer.Commit(t.Context(), batch)
		return strings.Join(dead, " "), err
	}
}

// commit fails the test unless one of so many tries succeeds.
func (t task) commit(rows [][]any, tries int) (dead string) {
	t.Helper()
	commit := t.prepare(rows)
	dead, err := commit()
	for ; err != nil && tries > 1; tries-- {
		dead, err = commit()
	}
	if err != nil {
		t.Error(err)
	}
	return dead
}

func (t task) pass(d time.Duration) {
	t.Helper()
	if err := t.driver.Advance(d); err != nil {
		t.Fatal(err)
	}
}

func (c scene) commit(bolt postgres.Bolt, rows [][]any) string {
	c.Helper()
	return c.open(bolt, "k", "v").commit(rows, 2)
}

// The model is the server itself, given each row in a statement of its own.
func upsertsEqualOneByOne(c scene) {
	c.sql(`create type level as enum ('low', 'high', 'highest');
		create collation anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		create function attempt(statement text) returns void language plpgsql as
			'begin execute statement; exception when data_exception or integrity_constraint_violation then null; end'`)
	type column struct {
		typeName, index string
		values          []any
	}
	keys := []column{
		{"int", "(k)", []any{1, "01", 2, 3, "one", nil}},
		{"int", "(k) nulls not distinct", []any{1, 2, nil}},
		{"citext", "(k)", []any{"a", "A", "b", "B", `"\`, "NULL", "", nil}},
		{"numeric", "(k)", []any{"1.5", "1.50", "1.500", "2", "2.0", "NaN"}},
		{"numeric(2,1)", "(k)", []any{"1.51", "1.49", "1.44", "100"}},
		{"varchar(2)", "(k)", []any{"ab", "abc", "ab ", "a"}},
		{"text", "(k collate anycase)", []any{"a", "A", "b", "B"}},
		{"int[]", "(k)", []any{"{1,2}", "{1, 2}", "{}", "{null}"}},
	}
	versions := []column{
		{},
		{"int", "", []any{1, 2, 10, -1, "ten", nil}},
		{"level", "", []any{"low", "high", "highest", "none", nil}},
		{"text collate anycase", "", []any{"a", "A", "B", "c"}},
		{"money", "", []any{"$9", 10, "9.001", "$1,000"}},
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(values []any) any { return values[random.IntN(len(values))] }
	literal := func(v any) string {
		if v == nil {
			return "null"
		}
		return fmt.Sprintf("'%v'", v)
	}
	for i := range 2 * len(keys) {
		key, version := keys[i/2], versions[i%len(versions)]
		bolt, guard := c.bolt("k"), ""
		if version.values == nil {
			version = versions[1]
		} else {
			bolt.Version, guard = "ver", " where model.ver is null or model.ver <= excluded.ver"
		}
		c.sql(fmt.Sprintf(`drop table if exists t, model; create table t (n int check (n %% 3 > 0), k %s, ver %s);
			create unique index on t %s; create table model (like t including all)`, key.typeName, version.typeName, key.index))
		task := c.open(bolt, "n", "k", "ver")
		for range 3 {
			var rows [][]any
			oneByOne := ""
			for range 2 + random.IntN(20) {
				row := []any{random.IntN(1000), pick(key.values), pick(version.values)}
				rows = append(rows, row)
				oneByOne += fmt.Sprintf(`select attempt($$insert into model values (%d, %s, %s)
					on conflict (k) do update set n = excluded.n, ver = excluded.ver%s$$);`, row[0], literal(row[1]), literal(row[2]), guard)
			}
			task.commit(rows, 1)
			if got, want := c.sql("select t::text from t order by 1"), c.sql(oneByOne+"select model::text from model order by 1"); got != want {
				c.Fatalf("with a key of %s and the version %q of %s, %v\n got %s\nwant %s", key.typeName, bolt.Version, version.typeName, rows, got, want)
			}
		}
		task.driver.Close()
	}
}

// The first row is refused until another has been written, and no probe can show that, since each waits for a lock.
func aRowThatWasPutOffOverwritesNothing(c scene) {
	c.sql("create table t (k numeric primary key, v int);" + trigger("after", `if current_setting('lock_timeout') = '1ms' then raise lock_not_available;
		elsif new.v = 1 and not exists (select from t where v <> 1) and old is null then raise 'not yet'; end if`))
	c.open(c.bolt("k"), "k", "v").commit([][]any{{"1.0", 1}, {"1.00", 2}}, 5)
	c.want("select v from t", "2")
}

func aKeyIsWrittenOnce(c scene) {
	c.sql("create table t (k int primary key, v int check (v >= 0)); create table log (n serial, k int);" + trigger("after", "insert into log (k) values (new.k)"))
	var rows [][]any
	for v := range 20_000 {
		rows = append(rows, []any{3 - v%3, v})
	}
	c.wantDead(c.commit(c.bolt("k"), append(rows, []any{2, -1})), "2")
	c.want("select * from t order by k", "1|19997 2|19999 3|19998")
	c.want("select k from log order by n", "1 2 3")
}

func aShuffleDoesNotDeadlock(c scene) {
	c.sql("create table t (k citext primary key, v int check (v % 1009 <> 7))")
	bolt := c.bolt("k")
	bolt.Version = "v"
	var tasks sync.WaitGroup
	for n, prefix := range []string{"k", "K", "k"} {
		task := c.open(bolt, "k", "v")
		tasks.Go(func() {
			var rows [][]any
			for i, k := range rand.New(rand.NewPCG(uint64(n), 0)).Perm(2500) {
				rows = append(rows, []any{fmt.Sprint(prefix, k), i}, []any{fmt.Sprint(prefix, k), -1})
			}
			task.commit(rows, 1)
			slices.Reverse(rows)
			task.commit(rows, 1)
		})
	}
	tasks.Wait()
	c.want("select count(*) from t", "2500")
}

func rowsThatDependOnEachOtherKeepTheirOrder(c scene) {
	const stored = "insert into t values (1, 'a'), (2, 'b')"
	for _, test := range []struct {
		create     string
		rows       [][]any
		dead, want string
	}{
		{"create table t (k int primary key, v text unique);" + stored, [][]any{{1, "x"}, {2, "a"}, {1, "b"}}, "", "1|b 2|a"},
		{"create table t (k int primary key, v text); create unique index on t (lower(v))", [][]any{{2, "a"}, {1, "A"}, {2, "a"}}, "1", "2|a"},
		{"create table t (k int primary key, v int references t)", [][]any{{3, nil}, {2, 3}, {1, 2}, {0, 9}}, "0", "1|2 2|3 3|"},
		{
			"create table t (k int primary key, v int); insert into t values (1, 0);" + trigger("after", "if new.v > old.v + 1 then raise 'a step is missing'; end if"),
			[][]any{{1, 1}, {1, 2}, {1, 3}, {1, 4}, {1, 5}}, "", "1|5",
		},
		{"create table t (k text primary key, v int);" + trigger("before", "new.k = lower(new.k)"), [][]any{{"a", 1}, {"A", 2}}, "", "a|2"},
	} {
		c.sql("drop table if exists t; drop function if exists f;" + test.create)
		c.wantDead(c.commit(c.bolt("k"), test.rows), test.dead)
		c.want("select * from t order by k", test.want)
	}

	c.sql("drop table t; drop function f; create table t (k int primary key, v int);" +
		trigger("before", "if new.v > 0 and not exists (select from t where k = new.v) then raise 'no parent'; end if"))
	versioned := c.bolt("k")
	versioned.Version = "v"
	c.wantDead(c.commit(versioned, [][]any{{2, 0}, {1, 2}}), "")
}

func aKeysTypeNeedsNoPrivilege(c scene) {
	c.sql("create schema hidden; create type hidden.color as enum ('red', 'blue'); create table t (k hidden.color primary key, v int)")
	c.wantDead(c.commit(c.bolt("k"), [][]any{{"red", 1}, {"pink", 2}, {"red", 3}}), "pink")
	c.want("select * from t", "red|3")
}

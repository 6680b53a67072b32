package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/tlsconfig"
	server "github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// database is the server, and the guarantee that a test runs under.
type database struct {
	*testing.T
	*server.Server
	guarantee topology.Guarantee
}

func (d database) sql(statements string) string {
	d.Helper()
	rows, err := d.Query(statements)
	if err != nil {
		d.Fatal(err)
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, " ")
}

func (d database) want(query, want string) {
	d.Helper()
	if got := d.sql(query); got != want {
		d.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

func (d database) await(what string, done func() bool) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatal("gave up waiting for ", what)
		}
	}
}

type list struct{ rows <-chan []any }

func (list) Positions() map[string]string { return nil }

func (l list) Next(out topology.Output) error {
	select {
	case row, more := <-l.rows:
		if !more {
			return topology.ErrEnd
		}
		out.Emit(row...)
	default:
	}
	return nil
}

// start runs a topology, and returns what waits for its end. errors counts the warnings that it logs.
func (d database) start(bolt postgres.Bolt, fields string, rows <-chan []any, errors *errorCounter) func() (local.Result, error) {
	d.Helper()
	if bolt.URL.IsZero() {
		bolt.URL.Text = d.URL()
	}
	b := topology.New("test")
	b.Config.Guarantee = d.guarantee
	if d.guarantee == topology.ExactlyOnce {
		b.Config.CheckpointInterval = topology.Duration(20 * time.Millisecond)
	}
	b.Spout("rows", func(topology.Task) (topology.Spout, error) { return list{rows}, nil }).Fields(strings.Fields(fields)...)
	b.UseBolt("out", bolt).Global("rows")
	built, err := b.Build()
	if err != nil {
		d.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
	var result local.Result
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		result, err = local.Run(ctx, built, local.Options{Log: slog.New(slog.NewTextHandler(errors, nil))})
	}()
	return func() (local.Result, error) {
		<-done
		return result, err
	}
}

// errorCounter counts the log lines that tell of a failed write.
type errorCounter struct{ atomic.Int64 }

func (c *errorCounter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "cannot write") {
		c.Add(1)
	}
	return len(line), nil
}

func (d database) try(bolt postgres.Bolt, fields string, rows ...[]any) (local.Result, error) {
	d.Helper()
	feed := make(chan []any, len(rows))
	for _, row := range rows {
		feed <- row
	}
	close(feed)
	return d.start(bolt, fields, feed, new(errorCounter))()
}

// write returns the first field of each dead letter, sorted.
func (d database) write(bolt postgres.Bolt, fields string, rows ...[]any) string {
	d.Helper()
	result, err := d.try(bolt, fields, rows...)
	if err != nil {
		d.Fatal(err, result.Errors)
	}
	var dead []string
	for _, l := range result.DeadLetters {
		d.Log(l.Error)
		dead = append(dead, fmt.Sprint(l.Values[strings.Fields(fields)[0]]))
	}
	slices.Sort(dead)
	return strings.Join(dead, " ")
}

func (d database) wantDead(got, want string) {
	d.Helper()
	if got != want {
		d.Errorf("the dead letters are %q, not %q", got, want)
	}
}

func TestWithARealServer(t *testing.T) {
	s := server.ForTest(t)
	run := func(test func(database), name string, guarantees ...topology.Guarantee) {
		for _, guarantee := range guarantees {
			t.Run(name+"/"+string(guarantee), func(t *testing.T) {
				d := database{t, s, guarantee}
				d.sql("drop schema public cascade; create schema public")
				test(d)
			})
		}
	}
	once, exact := topology.AtLeastOnce, topology.ExactlyOnce
	run(valuesKeepTheirMeaning, "values", once)
	run(numbersKeepTheirDigits, "numbers", once, exact)
	run(timesDoNotDependOnTheServer, "times", once)
	run(aDurationIsThatInterval, "intervals", exact)
	run(equalValuesAreOneKey, "keys", once)
	run(aReleasedBatchIsWritten, "released", exact)
	run(oddNamesStayNames, "names", exact)
	run(wideRowsFitTheProtocol, "wide", exact)
	run(badRowsGoAlone, "bad rows", once, exact)
	run(theLastUpsertWins, "upserts", once, exact, topology.AtMostOnce)
	run(repeatsAreNoDeadLetters, "repeats", once)
	run(aRepeatTakesNoOtherRowWithIt, "lookalikes", exact)
	run(wrongSettingsFailAtOnce, "settings", exact)
	run(aRestartedTaskWaitsForItsTable, "restart", once)
	run(outagesLoseNothingAndKeepTheOrder, "outages", once, exact)
	run(aBatchIsPublishedOnce, "markers", exact)
	run(aLargeCheckpointRefusesTheRightRows, "large", exact)
	run(copyStoresWhatInsertsDo, "copy", exact)
	run(rulesTriggersAndUnitsSeeAnInsert, "no copy", exact)
	run(copySkipsNoCheck, "copy checks", exact)
	run(upsertsMayTradeUniqueValues, "trades", exact)
}

func valuesKeepTheirMeaning(d database) {
	moment := time.Date(2030, 1, 31, 12, 0, 0, 123456000, time.FixedZone("", 3600))
	cases := []struct {
		column string
		value  any
		want   string
	}{
		{"bigint", int64(math.MaxInt64), "9223372036854775807"},
		{"numeric", uint64(math.MaxUint64), "18446744073709551615"},
		{"bigint", 3e9, "3000000000"},
		{"integer", "42", "42"},
		{"float8", 0.1, "0.1"},
		{"float8", math.Inf(-1), "-Infinity"},
		{"float8", math.NaN(), "NaN"},
		{"boolean", true, "true"},
		{"text", nil, "null"},
		{"text", "", ""},
		{"text", `'); drop table t; -- $1 \ é`, `'); drop table t; -- $1 \ é`},
		{"text", []any{1, "a"}, `[1,"a"]`},
		{"bytea", []byte{0, 255}, `\x00ff`},
		{"bytea", `\x`, `\x5c78`},
		{"timestamptz", moment, "2030-01-31 11:00:00.123456+00"},
		{"timestamp", moment.UnixMilli(), "2030-01-31 11:00:00.123"},
		{"timestamp", "2030-01-31T12:00:00+01:00", "2030-01-31 11:00:00"},
		{"moment", moment.UnixMilli(), "2030-01-31 11:00:00.123+00"},
		{"date", moment, "2030-01-31"},
		{"jsonb", map[string]any{"n": []any{int64(math.MaxInt64), nil}}, `{"n": [9223372036854775807, null]}`},
		{"jsonb", `{"a":1}`, `{"a": 1}`},
		{"json", "12", `"12"`},
		{"text[]", []any{`a"\,`, nil, "NULL", ""}, `{"a\"\\,",NULL,"NULL",""}`},
		{"integer[]", []any{[]any{1, 2}, []any{3, 4}}, "{{1,2},{3,4}}"},
		{"moment[]", []any{0}, `{"1970-01-01 00:00:00+00"}`},
	}
	var fields, columns []string
	var row []any
	for i, c := range cases {
		fields, columns, row = append(fields, fmt.Sprint("c", i)), append(columns, fmt.Sprint("c", i, " ", c.column)), append(row, c.value)
	}
	d.sql("create domain moment as timestamptz; create table t (id serial, " + strings.Join(columns, ",") + ")")
	d.wantDead(d.write(postgres.Bolt{Table: "t"}, strings.Join(fields, " "), row), "")
	got, err := d.Query("select coalesce(" + strings.Join(fields, "::text, 'null'), coalesce(") + "::text, 'null') from t")
	if err != nil || len(got) != 1 {
		d.Fatal(got, err)
	}
	for i, c := range cases {
		if got[0][i] != c.want {
			d.Errorf("%#v in a column of %s is %s, not %s", c.value, c.column, got[0][i], c.want)
		}
	}
}

func oddNamesStayNames(d database) {
	d.sql(`create schema "My.Schema"; create table "My.Schema"."a""; b.$1" ("select" int primary key, "X y" text); create table "Mixed" (n int)`)
	odd := postgres.Bolt{Schema: "My.Schema", Table: `a"; b.$1`, Columns: map[string]string{"select": "n", "X y": "s"}, Key: []string{"select"}}
	d.write(odd, "n s unused", []any{1, "a", 0}, []any{1, "b", 0})
	d.want(`select * from "My.Schema"."a""; b.$1"`, "1|b")
	for range 2 {
		d.write(postgres.Bolt{Table: "public.Mixed"}, "n", []any{1})
	}
	d.want(`select * from "Mixed"`, "1 1")
}

func wideRowsFitTheProtocol(d database) {
	var fields []string
	var row []any
	for i := range 200 {
		fields, row = append(fields, fmt.Sprint("c", i)), append(row, i)
	}
	d.sql("create table t (" + strings.Join(fields, " int,") + " int)")
	c, batch := d.prepare(fields, slices.Repeat([][]any{row}, 400))
	if err := c.Commit(d.Context(), batch); err != nil {
		d.Fatal(err)
	}
	d.want("select count(*), min(c199) from t", "400|199")
}

func badRowsGoAlone(d database) {
	d.sql(`create table parents (id int primary key); insert into parents values (1);
		create table t (n int primary key check (n <> 11), s varchar(3) not null, parent int references parents deferrable initially deferred, q tsquery);
		create function veto() returns trigger language plpgsql as $$ begin
			if new.n = 17 then raise exception 'no' using errcode = 'ZZ001'; end if; return new; end $$;
		create trigger veto before insert on t for each row execute function veto()`)
	var rows [][]any
	for n := range 300 {
		rows = append(rows, []any{n, "ok", 1, "a"})
	}
	rows[12][1], rows[13][1], rows[14][1], rows[15][2], rows[16][2], rows[18][3] = "long", "a\x00", nil, 2, "one", "a b ("
	rows[19][1], rows[20][2] = "\xff", 1.5
	rows = append(rows, []any{21, "new", 1, "a"})
	d.wantDead(d.write(postgres.Bolt{Table: "t"}, "n s parent q", rows...), "11 12 13 14 15 16 17 18 19 20 21")
	d.want("select count(*), max(s) from t", "290|ok")
}

func theLastUpsertWins(d database) {
	d.sql("create table t (k int primary key, v int check (v >= 0))")
	var rows [][]any
	for v := range 300 {
		rows = append(rows, []any{v, strings.Repeat("0", v/2%2) + fmt.Sprint(v%2)})
	}
	d.write(postgres.Bolt{Table: "t", Key: []string{"k"}}, "v k", append(rows, []any{-1, 1})...)
	d.want("select * from t order by k", "0|298 1|299")
	d.write(postgres.Bolt{Table: "t", Key: []string{"k"}, Version: "v"}, "k v", []any{0, 5}, []any{1, 400}, []any{1, 350})
	d.write(postgres.Bolt{Table: "t", Key: []string{"k"}}, "k", []any{0}, []any{2})
	d.want("select * from t order by k", "0|298 1|400 2|")
}

func repeatsAreNoDeadLetters(d database) {
	d.sql("create table t (n int primary key, j json, price numeric(5,1), note text)")
	one, two := []any{1, []any{1}, 1.25, nil}, []any{2, "x", 2, "b"}
	d.write(postgres.Bolt{Table: "t"}, "n j price note", one, two)
	d.wantDead(d.write(postgres.Bolt{Table: "t"}, "n j price note", one, []any{3, 3, 3, 3}, two, []any{2, "y", 2, "b"}), "2")
	d.want("select n, j from t order by n", `1|[1] 2|"x" 3|3`)
}

func aRepeatTakesNoOtherRowWithIt(d database) {
	for _, index := range []string{"(id)", "(kind) where id is not null", "((id + 1))"} {
		d.sql(`drop table if exists t; create table t (id int, kind varchar(3)); create unique index on t ` + index + `;
			insert into t values (1, 'buy'), (null, 'hit')`)
		c, batch := d.prepare([]string{"id", "kind"}, [][]any{{1, "buy"}, {nil, "hit"}})
		batch.Run = index
		if err := c.Commit(d.Context(), batch); err != nil {
			d.Fatal(err)
		}
		d.want("select kind from t order by kind", "buy hit hit")
	}
}

func wrongSettingsFailAtOnce(d database) {
	d.sql(`create table t (n int, v int); create table strict (n int, v int, needed int not null);
		create role guest login password 'guest-secret'; grant usage on schema public to guest; grant insert on strict, t to guest; create table closed (n int, v int)`)
	guest := topology.Secret{Text: strings.Replace(d.URL(), "gale:"+d.Password, "guest:guest-secret", 1)}
	for want, bolt := range map[string]postgres.Bolt{
		"does not exist":          {Table: "missing"},
		`no column "w"`:           {Table: "t", Columns: map[string]string{"w": "v"}},
		`["needed"] cannot be`:    {Table: "strict"},
		"no unique or exclusion":  {Table: "t", Key: []string{"n"}},
		"password authentication": {Table: "t", Password: topology.Secret{Text: "wrong-secret"}},
		"permission denied":       {Table: "closed", URL: guest},
		"gale_commits":            {Table: "t", URL: guest},
	} {
		result, err := d.try(bolt, "n v", []any{1, 1})
		if text := fmt.Sprint(err, result); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(text, "-secret") || strings.Contains(text, d.Password) || result.Dead > 0 {
			d.Errorf("want %q, got %s", want, text)
		}
	}
	var errors errorCounter
	feed := make(chan []any)
	wait := d.start(postgres.Bolt{Table: "t", TLS: new(tlsconfig.Settings)}, "n v", feed, &errors)
	d.await("a server without TLS to be refused", func() bool { return errors.Load() > 0 })
	close(feed)
	if _, err := wait(); err != nil {
		d.Error(err)
	}
}

func outagesLoseNothingAndKeepTheOrder(d database) {
	d.sql("create table t (k int primary key, v int)")
	var errors errorCounter
	feed, sent := make(chan []any, 100), 0
	wait := d.start(postgres.Bolt{Table: "t", Key: []string{"k"}}, "k v", feed, &errors)
	send := func() {
		for range 30 {
			sent++
			feed <- []any{sent % 3, sent}
		}
	}
	caughtUp := func() bool { return d.sql("select sum(v) from t") == fmt.Sprint(3*sent-3) }
	send()
	d.await("the first rows", caughtUp)
	const reload = "select pg_reload_conf(); select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'gale'"
	for _, outage := range [][2][]string{
		{{"alter table t rename to away"}, {"alter table away rename to t"}},
		{{"alter system set default_transaction_read_only = on", reload}, {"alter system reset default_transaction_read_only", reload}},
		{{`create function fail() returns trigger language plpgsql as $$ begin raise disk_full; end $$;
			create trigger fail before insert on t execute function fail()`}, {"drop function fail cascade"}},
	} {
		for _, statement := range outage[0] {
			d.sql(statement)
		}
		before := errors.Load()
		send()
		d.await("a failed write", func() bool { return errors.Load() > before })
		send()
		for _, statement := range outage[1] {
			d.sql(statement)
		}
		d.await("the rows", caughtUp)
	}
	close(feed)
	if result, err := wait(); err != nil || result.Dead > 0 || !caughtUp() {
		d.Fatal(result, err)
	}
}

// prepare opens a bolt by itself, and returns a batch of rows for the table t.
func (d database) prepare(fields []string, rows [][]any) (topology.Committer, topology.Batch) {
	d.Helper()
	return d.prepareWith(postgres.Bolt{}, fields, rows)
}

func (d database) prepareWith(settings postgres.Bolt, fields []string, rows [][]any) (topology.Committer, topology.Batch) {
	d.Helper()
	settings.URL.Text, settings.Table = d.URL(), "t"
	var c topology.Committer
	driver, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		bolt, err := settings.OpenBolt(task)
		c, _ = bolt.(topology.Committer)
		return bolt, err
	}, jobtest.From("rows", fields...), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	if err != nil {
		d.Fatal(err)
	}
	d.Cleanup(func() { driver.Close() })
	for _, row := range rows {
		driver.Feed(row...)
	}
	data, err := c.Prepare()
	if err != nil {
		d.Fatal(err)
	}
	return c, topology.Batch{Run: "run", Checkpoint: 5, Data: data}
}

func aRestartedTaskWaitsForItsTable(d database) {
	driver, err := jobtest.UseBolt(postgres.Bolt{URL: topology.Secret{Text: d.URL()}, Table: "t"}, jobtest.From("rows", "n"), jobtest.Restarted())
	if err != nil {
		d.Fatal(err)
	}
	defer driver.Close()
	row := driver.Feed(1)
	if err := driver.AwaitReport(); !topology.IsTransient(err) {
		d.Errorf("reported %v", err)
	}
	d.sql("create table t (n int)")
	if err := row.Wait(); err != nil {
		d.Fatal(err)
	}
	d.want("select n from t", "1")
}

func aLargeCheckpointRefusesTheRightRows(d database) {
	d.sql("create table t (n int check (n % 1000 <> 7))")
	var rows [][]any
	for n := range 2500 {
		rows = append(rows, []any{n})
	}
	c, batch := d.prepare([]string{"n"}, rows)
	var dead []int64
	batch.Refuse = func(_ context.Context, refusals []topology.Refusal) error {
		for _, r := range refusals {
			tuple, err := topology.Unpack(r.Fields, r.Packed)
			if err != nil {
				return err
			}
			dead = append(dead, tuple.Int("n"))
		}
		return nil
	}
	if err := c.Commit(d.Context(), batch); err != nil {
		d.Fatal(err)
	}
	d.wantDead(fmt.Sprint(dead), "[7 1007 2007]")
	d.want("select count(distinct n) from t", "2497")
	d.want("select count(*) from t", "2497")
}

func aBatchIsPublishedOnce(d database) {
	d.sql("create table t (n int)")
	rows := [][]any{{1}, {"bad"}, {2}}
	zombie, batch := d.prepare([]string{"n"}, rows)
	successor, _ := d.prepare([]string{"n"}, nil)
	batch.Refuse = func(context.Context, []topology.Refusal) error { return context.Canceled }
	if zombie.Commit(d.Context(), batch) == nil {
		d.Error("it committed without its dead letter")
	}
	d.want("select count(*) from t", "0")

	second, again := make(chan error), batch
	batch.Refuse = func(context.Context, []topology.Refusal) error {
		go func() { second <- successor.Commit(d.Context(), again) }()
		d.await("the successor to wait", func() bool { return d.sql("select count(*) from pg_locks where not granted") == "1" })
		return nil
	}
	if err := zombie.Commit(d.Context(), batch); err != nil {
		d.Fatal(err)
	}
	batch.Checkpoint--
	if first, late := <-second, zombie.Commit(d.Context(), batch); first != nil || late != nil {
		d.Fatal(first, late)
	}
	d.want("select n from t order by n", "1 2")
}

func BenchmarkUpsert(b *testing.B) {
	s := server.ForTest(b)
	if _, err := s.Query("create table t (n bigint primary key)"); err != nil {
		b.Fatal(err)
	}
	builder := topology.New("benchmark")
	builder.UseSpout("numbers", sequence.Spout{Count: new(int64(b.N))})
	builder.UseBolt("out", postgres.Bolt{URL: topology.Secret{Text: s.URL()}, Table: "t", Key: []string{"n"}}).Shuffle("numbers")
	built, err := builder.Build()
	if err != nil {
		b.Fatal(err)
	}
	b.ResetTimer()
	if _, err := local.Run(b.Context(), built, local.Options{}); err != nil {
		b.Fatal(err)
	}
}

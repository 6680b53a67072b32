package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// commitAll writes rows to the table t in one transaction.
func (d database) commitAll(bolt postgres.Bolt, fields string, rows [][]any) {
	d.Helper()
	d.sql("drop table if exists gale_commits")
	c, batch := d.prepareWith(bolt, strings.Fields(fields), rows)
	batch.Refuse = func(context.Context, []topology.Refusal) error { return nil }
	if err := c.Commit(d.Context(), batch); err != nil {
		d.Fatal(err)
	}
}

func copyStoresWhatInsertsDo(d database) {
	texts := []any{nil, "", `\N`, `\.`, "a\tb\nc\rd\\", "\n\\.\n", `é"',`, 7, value.NewDecimal(150, 2)}
	var rows [][]any
	for n := range 300 {
		text := texts[n%len(texts)]
		rows = append(rows, []any{n, text, text, text, text, []any{text, "x"}, value.NewDecimal(int64(n), 3), time.Unix(int64(n), 999_999_999)})
	}
	// The superuser is exempt from policies, but the bolt does not count on that.
	for table, change := range map[string]string{"copied": "", "inserted": "alter table t enable row level security"} {
		d.sql(`create table t (n int, a text, b char(12), c bytea, j jsonb, list varchar(12)[], x numeric(9, 2), at timestamptz(0),
			way text default left(current_query(), 4));` + change)
		d.commitAll(postgres.Bolt{}, "n a b c j list x at", rows)
		d.sql("alter table t rename to " + table)
	}
	d.want("select (select string_agg(distinct way, '') from copied), (select string_agg(distinct way, '') from inserted)", "copy|inse")
	d.want("select count(*) from copied join inserted using (n) where to_jsonb(copied) - 'way' = to_jsonb(inserted) - 'way'", "300")
}

func rulesTriggersAndUnitsSeeAnInsert(d database) {
	var rows [][]any
	for range 300 {
		rows = append(rows, []any{"1:30"})
	}
	d.sql("create table seen (n int); create function note() returns trigger language plpgsql as 'begin insert into seen values (1); return null; end'")
	for change, want := range map[string]string{
		"create rule also as on insert to t do also insert into seen values (1)":            "300|1:30",
		"create trigger once before insert on t for each statement execute function note()": "1|1:30",
		"alter table t alter v type interval minute to second using null":                   "0|01:30:00",
	} {
		d.sql(fmt.Sprint("drop table if exists t; truncate seen; create table t (v text);", change))
		d.commitAll(postgres.Bolt{}, "v", rows)
		d.want("select (select count(*) from seen), min(v::text) from t", want)
	}
}

func copySkipsNoCheck(d database) {
	var rows [][]any
	for n := range 300 {
		rows = append(rows, []any{n % 299})
	}
	// A volatile function sees the earlier rows of its own statement.
	d.sql(`create table t (n int);
		create function is_new(int) returns boolean language plpgsql as 'begin return not exists (select from t where n = $1); end';
		alter table t add check (is_new(n))`)
	d.commitAll(postgres.Bolt{}, "n", rows)
	d.want("select count(*) from t", "299")

	d.sql("drop table t, gale_commits; create domain required as text not null; create table t (n int, unwritten required)")
	c, batch := d.prepare([]string{"n"}, rows)
	if err := c.Commit(d.Context(), batch); !strings.Contains(fmt.Sprint(err), "does not allow null values") {
		d.Error("the commit gave ", err)
	}
	d.want("select count(*) from t", "0")
}

func upsertsMayTradeUniqueValues(d database) {
	var rows [][]any
	for n := range 300 {
		rows = append(rows, []any{n, 299 - n, 1})
	}
	d.sql(`create table t (k int primary key, place int unique deferrable initially deferred, v int);
		insert into t select n, n from generate_series(0, 299) n`)
	d.commitAll(postgres.Bolt{Key: []string{"k"}, Version: "v"}, "k place v", rows)
	d.want("select count(*) from t where k + place = 299", "300")
}

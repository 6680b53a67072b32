package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// tableQuery looks at the bits of tgtype that say "for each row" (1), "before" (2), "insert" (4) and "update" (16).
// It counts the triggers of partitions too.
const tableQuery = `
with recursive tables(id) as (select $1::text::regclass::oid union select inhrelid from pg_inherits join tables on inhparent = id),
	triggers as (select tgtype from pg_trigger join tables on tgrelid = id where not tgisinternal and tgtype & 20 > 0)
select nspname,
	exists (select from triggers where tgtype & 3 = 3),
	relkind not in ('r', 'p') or exists (select from triggers where tgtype & 2 = 0),
	exists (select from triggers where tgtype & 22 = 4),
	exists (select from pg_constraint where conrelid = c.oid and confrelid = c.oid),
	relkind in ('r', 'p') and not (relhasrules or relrowsecurity or exists (select from triggers)),
	exists (select from pg_constraint k join tables on conrelid = id join pg_depend on objid = k.oid join pg_proc p on p.oid = refobjid
		where provolatile = 'v')
from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = $1::text::regclass`

// columnsQuery follows each column's type through domains and arrays, to the type that reads its text.
const columnsQuery = `
with recursive types(attnum, type, is_array, depth) as (
	select attnum, atttypid, false, 0 from pg_attribute where attrelid = $1::text::regclass
	union all
	select attnum, case typtype when 'd' then typbasetype else typelem end, is_array or typtype <> 'd', depth + 1
	from types join pg_type t on t.oid = type where typtype = 'd' or typcategory = 'A' and typelem <> 0
)
select distinct on (attnum) attname, typname, is_array, format_type(atttypid, atttypmod),
	(select typname from pg_range r join pg_type s on s.oid = rngsubtype
		where t.oid::text in (rngtypid::text, to_jsonb(r)->>'rngmultitypid')),
	(select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation where oid = attcollation),
	(select typarray from pg_type where oid = atttypid and not has_schema_privilege(typnamespace, 'usage')),
	exists (select from pg_index where indrelid = attrelid and indisunique and attnum = any(indkey)),
	exists (select from pg_depend where refobjid = attrelid and refobjsubid = attnum and objid in (
		select indexrelid from pg_index where indrelid = attrelid and (indisunique or indisexclusion)
		union all select oid from pg_constraint where conrelid = attrelid and (contype in ('p', 'u', 'x') or confrelid = attrelid))),
	exists (select from pg_partitioned_table where partrelid = attrelid and attnum = any(partattrs)),
	has_column_privilege(attrelid, attnum, 'select'),
	attnotnull and not atthasdef and attidentity = '' and atttypid = type
		and not exists (select from pg_trigger where tgrelid = attrelid and not tgisinternal),
	not atthasdef and (select typtype = 'd' from pg_type where oid = atttypid)
from pg_attribute join types using (attnum) join pg_type t on t.oid = type
where attrelid = $1::text::regclass and attnum > 0 and not attisdropped
order by attnum, depth desc`

// keysQuery has "C" for every deterministic collation, since that has the same equality and sorts fastest.
const keysQuery = `
select indexrelid, attname, indimmediate, (to_jsonb(i)->>'indnullsnotdistinct')::boolean,
	(select case when collisdeterministic then '"C"' else format('%s.%I', collnamespace::regnamespace, collname) end
		from pg_collation where oid = collation_id)
from pg_index i, unnest(indkey::int2[], indcollation::oid[]) k(number, collation_id), pg_attribute
where indrelid = $1::text::regclass and indisunique and indisvalid and indpred is null and indexprs is null
	and attrelid = indrelid and attnum = number and collation_id is not null
order by indexrelid`

// stampQuery changes its result when those above do, apart from privileges, and with a trigger's function.
// Changing a row of the catalog changes its xmin.
const stampQuery = `
select concat(t::oid, (select relhasrules or relrowsecurity from pg_class where oid = t),
	array(select concat(xmin, format_type(atttypid, atttypmod)) from pg_attribute where attrelid = t and attnum > 0),
	array(select xmin from pg_index where indrelid = t),
	array(select concat(g.xmin, (select p.xmin from pg_proc p where p.oid = tgfoid)) from pg_trigger g where tgrelid = t),
	array(select xmin from pg_constraint where conrelid = t))
from (select $1::text::regclass t) t`

func isTrue(text []byte) bool { return string(text) == "t" }

// describe reads the table's columns and keys. It fails on a problem that every row would have, so that no row becomes
// a dead letter for it.
func describe(ctx context.Context, conn *pgconn.PgConn, l layout) (*table, error) {
	// The user's statement_timeout may be too short for these queries. The batch is a transaction, if it is not in one.
	var batch pgconn.Batch
	batch.ExecParams("select set_config('statement_timeout', $1, true)", [][]byte{milliseconds(defaultTimeout)}, nil, nil, nil)
	for _, query := range []string{tableQuery, columnsQuery, keysQuery} {
		batch.ExecParams(query, [][]byte{[]byte(l.name())}, nil, nil, nil)
	}
	results, err := conn.ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, err
	}
	t := &table{layout: l, types: make([]columnType, len(l.columns)), readable: true}
	for _, r := range results[1].Rows {
		t.schema, t.rewrites, t.reviews, t.reviewsInserts, t.refersToItself = string(r[0]), isTrue(r[1]), isTrue(r[2]), isTrue(r[3]), isTrue(r[4])
		t.plain, t.copyMissesChecks = isTrue(r[5]), isTrue(r[6])
	}
	if err := t.readColumns(results[2].Rows); err != nil {
		return nil, err
	}
	if err := t.readKeys(results[3].Rows); err != nil {
		return nil, err
	}
	// Planning checks the privileges, and that the key has an index.
	return t, conn.Exec(ctx, "explain "+t.insertNothing()).Close()
}

func (t *table) readColumns(rows [][][]byte) error {
	var names, unfilled []string
	for _, r := range rows {
		name := string(r[0])
		names = append(names, name)
		i := slices.Index(t.columns, name)
		if i < 0 {
			if isTrue(r[11]) {
				unfilled = append(unfilled, name)
			}
			t.copyMissesChecks = t.copyMissesChecks || isTrue(r[12])
			continue
		}
		base := baseTypes[string(r[1])]
		if bound := baseTypes[string(r[4])]; bound.temporal {
			base = baseType{write: bound.write, temporal: true, ranged: true}
		}
		t.types[i] = columnType{
			baseType: base, array: isTrue(r[2]), name: string(r[3]), collation: string(r[5]), hiddenList: uint32(toInt(r[6])),
			unique: isTrue(r[7]), linked: isTrue(r[8]), partitions: isTrue(r[9]),
		}
		t.readable = t.readable && isTrue(r[10])
	}
	for _, column := range t.columns {
		if !slices.Contains(names, column) {
			return mismatch{fmt.Errorf("it has no column %q, only %q; the setting columns says which field goes where", column, names)}
		}
	}
	if len(unfilled) > 0 {
		return mismatch{fmt.Errorf("its columns %q cannot be null and have no default; give each a default, or a field in the setting columns", unfilled)}
	}
	return nil
}

// readKeys also gives the key's columns the collations of their index.
func (t *table) readKeys(rows [][][]byte) error {
	for len(rows) > 0 {
		var columns []int
		index := rows
		for len(rows) > 0 && slices.Equal(rows[0][0], index[0][0]) {
			columns = append(columns, slices.Index(t.columns, string(rows[0][1])))
			rows = rows[1:]
		}
		t.keys = append(t.keys, columns)
		if !slices.Equal(slices.Sorted(slices.Values(columns)), slices.Sorted(slices.Values(t.key))) {
			continue
		}
		if !isTrue(index[0][2]) {
			return mismatch{errors.New("the constraint on the key's columns is deferrable, and PostgreSQL cannot upsert by such a key; make it again as NOT DEFERRABLE")}
		}
		t.nullsEqual = t.nullsEqual || isTrue(index[0][3])
		for n, i := range columns {
			t.types[i].collation = string(index[n][4])
		}
	}
	return nil
}

package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// table is a layout, with what the database says about it.
type table struct {
	layout
	types []columnType
	// keys has the columns of each unique index that covers all rows, by its id. One that is not written is -1.
	keys map[string][]int
}

type columnType struct {
	baseType
	// array says that baseType is that of the elements.
	array bool
	// name is SQL, as the server writes it.
	name string
	// unique says that the column is in a unique index.
	unique bool
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (l layout) name() string {
	if l.schema == "" {
		return quote(l.table)
	}
	return quote(l.schema) + "." + quote(l.table)
}

// columnsQuery follows each column's type through domains and arrays, to the type that reads its text.
const columnsQuery = `
with recursive types(attnum, type, is_array, depth) as (
	select attnum, atttypid, false, 0 from pg_attribute where attrelid = $1::text::regclass
	union all
	select attnum, case typtype when 'd' then typbasetype else typelem end, is_array or typtype <> 'd', depth + 1
	from types join pg_type t on t.oid = type where typtype = 'd' or typcategory = 'A' and typelem <> 0
)
select distinct on (attnum) attname, nspname, typname, is_array, format_type(atttypid, atttypmod),
	exists (select from pg_index where indrelid = attrelid and indisunique and attnum = any(indkey)),
	attnotnull and not atthasdef and attidentity = '' and atttypid = type
		and not exists (select from pg_trigger where tgrelid = attrelid and not tgisinternal)
from pg_attribute join types using (attnum) join pg_type t on t.oid = type
	join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = relnamespace
where attrelid = $1::text::regclass and attnum > 0 and not attisdropped
order by attnum, depth desc`

const keysQuery = `
select indexrelid, attname from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey)
where indrelid = $1::text::regclass and indisunique and indisvalid and indpred is null and indexprs is null`

// describe reads the table's columns and keys. It fails on a problem that every row would have, so that no row becomes
// a dead letter for it.
func describe(ctx context.Context, conn *pgconn.PgConn, l layout) (*table, error) {
	result := conn.ExecParams(ctx, columnsQuery, [][]byte{[]byte(l.name())}, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	t := &table{l, make([]columnType, len(l.columns)), map[string][]int{}}
	var names, unfilled []string
	for _, r := range result.Rows {
		name, yes := string(r[0]), func(i int) bool { return string(r[i]) == "t" }
		t.schema = string(r[1])
		names = append(names, name)
		if i := slices.Index(l.columns, name); i >= 0 {
			t.types[i] = columnType{baseType: baseTypes[string(r[2])], array: yes(3), name: string(r[4]), unique: yes(5)}
		} else if yes(6) {
			unfilled = append(unfilled, name)
		}
	}
	for _, column := range l.columns {
		if !slices.Contains(names, column) {
			return nil, mismatch{fmt.Errorf("it has no column %q, only %q; the setting columns says which field goes where", column, names)}
		}
	}
	if len(unfilled) > 0 {
		return nil, mismatch{fmt.Errorf("its columns %q cannot be null and have no default; give each a field in the setting columns", unfilled)}
	}
	result = conn.ExecParams(ctx, keysQuery, [][]byte{[]byte(l.name())}, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	for _, r := range result.Rows {
		t.keys[string(r[0])] = append(t.keys[string(r[0])], slices.Index(l.columns, string(r[1])))
	}
	// Planning checks the privileges, and that the key has an index.
	return t, conn.Exec(ctx, "explain "+t.insertNothing()).Close()
}

func (l layout) insertNothing() string {
	return l.into() + " select " + strings.Repeat(",null", len(l.columns))[1:] + " where false" + l.onConflict()
}

func (l layout) into() string {
	columns := make([]string, len(l.columns))
	for i, column := range l.columns {
		columns[i] = quote(column)
	}
	return "insert into " + l.name() + " as stored (" + strings.Join(columns, ",") + ")"
}

func (l layout) onConflict() string {
	if len(l.key) == 0 {
		return ""
	}
	var key, updates []string
	for i, column := range l.columns {
		column = quote(column)
		if slices.Contains(l.key, i) {
			key = append(key, column)
		} else {
			updates = append(updates, column+" = excluded."+column)
		}
	}
	clause := " on conflict (" + strings.Join(key, ",") + ") do "
	if len(updates) == 0 {
		return clause + "nothing"
	}
	clause += "update set " + strings.Join(updates, ",")
	if l.version != "" {
		clause += fmt.Sprintf(" where stored.%[1]s is null or stored.%[1]s <= excluded.%[1]s", quote(l.version))
	}
	return clause
}

// insert returns a statement for some rows. Its parameters have no type, so the server reads each as its column's type,
// and refuses text that is too long, which a cast would cut short.
func (t *table) insert(rows []row) (sql string, parameters [][]byte) {
	text := append([]byte(t.into()), " values "...)
	for _, r := range rows {
		separator := byte('(')
		for i, value := range r.values {
			parameters = append(parameters, value)
			text = strconv.AppendInt(append(text, separator, '$'), int64(len(parameters)), 10)
			text = append(text, t.types[i].cast(value)...)
			separator = ','
		}
		text = append(text, "),"...)
	}
	return string(text[:len(text)-1]) + t.onConflict(), parameters
}

// maxParameters is the protocol's limit for one statement.
const maxParameters = 65535

// oneStatement returns how many of the first rows can share a statement. An upsert cannot touch a row twice.
func (l layout) oneStatement(rows []row) int {
	rows = rows[:min(len(rows), maxParameters/len(l.columns))]
	if len(l.key) == 0 {
		return len(rows)
	}
	seen := map[string]bool{}
	var key []byte
	for n, r := range rows {
		key = key[:0]
		for _, i := range l.key {
			key = append(append(key, r.values[i]...), 0)
		}
		if seen[string(key)] {
			return n
		}
		seen[string(key)] = true
	}
	return len(rows)
}

// hasKey reports whether a row fills a unique index, so that the table cannot take it twice.
func (t *table) hasKey(r row) bool {
	for _, key := range t.keys {
		if !slices.ContainsFunc(key, func(i int) bool { return i < 0 || r.values[i] == nil }) {
			return true
		}
	}
	return false
}

// lookUp returns a query that has a result if the table has the very same row. It compares text, since some types
// have no equality, and the unique columns as themselves too, so that their index is used. A byValue type
// is compared only as itself.
func (t *table) lookUp(r row) (sql string, parameters [][]byte) {
	conditions := make([]string, len(t.columns))
	for i, column := range t.columns {
		if r.values[i] == nil {
			conditions[i] = quote(column) + " is null"
			continue
		}
		parameters = append(parameters, r.values[i])
		c := t.types[i]
		value := fmt.Sprintf("$%d%s::%s", len(parameters), c.cast(r.values[i]), c.name)
		sameText, equal := quote(column)+"::text = "+value+"::text", quote(column)+" = "+value
		switch {
		case c.byValue:
			conditions[i] = equal
		case c.unique:
			conditions[i] = sameText + " and " + equal
		default:
			conditions[i] = sameText
		}
	}
	return "select 1 from " + t.name() + " where " + strings.Join(conditions, " and ") + " limit 1", parameters
}

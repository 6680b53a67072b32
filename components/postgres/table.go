package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// table is a layout, with what the database says about it.
type table struct {
	layout
	types []columnType
	// keys has the columns of each unique index that covers all rows. One that is not written is -1.
	keys [][]int
	// nullsEqual says that the key's index is NULLS NOT DISTINCT.
	nullsEqual bool
	// rewrites says that a trigger can change a row before it is stored, and reviews that one may run after that.
	// reviewsInserts says that one of the latter does not run for an update.
	rewrites, reviews, reviewsInserts bool
	// refersToItself says that a foreign key does.
	refersToItself bool
	// plain says that it is a table with no triggers, rules or security policies.
	plain bool
	// copyMissesChecks says that COPY could store a row that an insert refuses. It hides the rows before from a check's
	// volatile function, and does not check the null of an unwritten column against its domain.
	copyMissesChecks bool
	// readable says that the columns may be selected.
	readable bool
	// stamp changes with the table's definition. It is empty until a transaction has read it.
	stamp   string
	records unpacker
}

type columnType struct {
	baseType
	// array says that baseType is that of the elements.
	array bool
	// name and collation are SQL, as the server writes them. A type may have no collation.
	name, collation string
	// hiddenList is the id of the type's array type, if the user may not name the type. Otherwise it is 0.
	hiddenList uint32
	// unique says that the column is in a unique index, and linked that any constraint compares it with other rows.
	unique, linked bool
	// partitions says that the column is in the table's partition key.
	partitions bool
}

// row has the text for each column, or nil for NULL.
type row struct {
	entry
	values [][]byte
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (l layout) name() string {
	if l.schema == "" {
		return quote(l.table)
	}
	return quote(l.schema) + "." + quote(l.table)
}

// onlyKeys reports whether an upsert has no column to update.
func (l layout) onlyKeys() bool { return len(l.key) == len(l.columns) }

func (l layout) insertNothing() string {
	return l.into() + " select " + strings.Repeat(",null", len(l.columns))[1:] + " where false" + l.onConflict()
}

func (l layout) into() string {
	return "insert into " + l.name() + " as stored (" + l.columnList() + ")"
}

func (l layout) columnList() string {
	columns := make([]string, len(l.columns))
	for i, column := range l.columns {
		columns[i] = quote(column)
	}
	return strings.Join(columns, ",")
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

// inserts returns the statements for some rows. With the prefix "explain ", the server only reads their values.
func (t *table) inserts(prefix string, rows []row) (statements []statement) {
	for len(rows) > 0 {
		n := t.oneStatement(rows)
		s := t.insert(rows[:n])
		s.sql = prefix + s.sql
		statements = append(statements, s)
		rows = rows[n:]
	}
	return statements
}

// insert returns a statement for some rows. Its parameters have no type, so the server reads each as its column's type,
// and refuses text that is too long, which a cast would cut short.
func (t *table) insert(rows []row) statement {
	parameters := make([][]byte, 0, len(rows)*len(t.columns))
	text := slices.Grow([]byte(t.into()+" values "), cap(parameters)*len(",$1000")+2*len(rows))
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
	return statement{sql: string(text[:len(text)-1]) + t.onConflict(), parameters: parameters}
}

const (
	// maxParameters is the protocol's limit for one statement.
	maxParameters = 65535
	// shortStatement is the rows in one, where it cannot matter how they are divided. The server takes far longer to
	// plan one long statement than to run a short one many times.
	shortStatement = 25
)

// dividesFreely reports whether it cannot matter which rows share a statement. Some constraints are checked only at
// its end, so that its rows may refer to each other, or trade unique values.
func (t *table) dividesFreely() bool {
	for i, c := range t.types {
		if c.linked && len(t.key) > 0 && !slices.Contains(t.key, i) {
			return false
		}
	}
	return t.plain && !t.refersToItself
}

// oneStatement returns how many of the first rows can share a statement. An upsert cannot touch a row twice.
func (t *table) oneStatement(rows []row) int {
	rows = rows[:min(len(rows), maxParameters/len(t.columns))]
	if t.dividesFreely() {
		rows = rows[:min(len(rows), shortStatement)]
	}
	if len(t.key) == 0 {
		return len(rows)
	}
	seen := make(map[int32]bool, len(rows))
	for n, r := range rows {
		if seen[r.key] {
			return n
		}
		seen[r.key] = true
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
func (t *table) lookUp(r row) statement {
	var parameters [][]byte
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
	return statement{sql: "select 1 from " + t.name() + " where " + strings.Join(conditions, " and ") + " limit 1", parameters: parameters}
}

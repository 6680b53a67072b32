package postgres

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// blame marks the server's refusal of some rows for the policy.
func (a *attempt) blame(refusal error, rows []row) error {
	class, e := classify(refusal), serverError(refusal)
	var mark func(error) error
	var err error
	switch {
	case lacksPartition(refusal) && slices.ContainsFunc(rows, a.table.lacksPartitionKey):
		mark = topology.BadRecord
	case lacksPartition(refusal):
		mark = tableFault
	case class == outage:
		return refusal
	case class == violation && e.TableName != "":
		mark, err = a.judgeConstraint(refusal)
	case isRaised(refusal), e.Code == queryCanceled:
		mark = sink.Suspect
	case class == setup:
		mark, err = a.judgeValues(rows, topology.Transient)
	default:
		mark, err = a.judgeValues(rows, sink.Suspect)
	}
	if err != nil {
		return err
	}
	a.failed, a.cause = rows, refusal
	return mark(detailed(refusal))
}

func tableFault(err error) error {
	return fmt.Errorf("%w; the rows wait until the table is changed to take them", err)
}

func (t *table) lacksPartitionKey(r row) bool {
	for i, c := range t.types {
		if c.partitions && r.values[i] == nil {
			return true
		}
	}
	return false
}

// judgeValues blames the rows if the server can plan an insert with no values, and not one with theirs. The code does
// not tell: a default can overflow as a value can, and tsquery reports bad text as an error in the SQL.
func (a *attempt) judgeValues(rows []row, otherwise func(error) error) (mark func(error) error, err error) {
	_, refusal, err := a.try(a.ctx, a.table.inserts("explain ", rows)...)
	if refusal == nil || classify(refusal) == outage || hasCode(refusal, queryCanceled) {
		return otherwise, err
	}
	if classify(refusal) == setup {
		_, _, err = a.exchange(a.ctx, statement{sql: "explain " + a.table.insertNothing()})
	}
	return topology.BadRecord, err
}

// constraintQuery lists the columns of a constraint, a unique index or a NOT NULL, if that is on the bolt's table or
// on a partition of it. It says of each whether it is generated, and whether a sequence fills it.
const constraintQuery = `
select attname, attgenerated <> '', attidentity <> '' or exists (
	select from pg_attrdef d join pg_depend on objid = d.oid join pg_class s on s.oid = refobjid
	where adrelid = attrelid and adnum = attnum and s.relkind = 'S')
from pg_class c join pg_namespace n on n.oid = relnamespace join pg_attribute on attrelid = c.oid
where nspname = $2 and relname = $3 and $1::text::regclass in (select c.oid union select pg_partition_ancestors(c.oid)) and (
	attname = $4 or exists (select from pg_depend where refobjid = c.oid and refobjsubid = attnum and objid in (
		select oid from pg_constraint where conrelid = c.oid and conname = $5
		union select oid from pg_class where relnamespace = n.oid and relname = $5)))`

// judgeConstraint blames a row only for a constraint on some column that the bolt writes. No record can help what a
// default or a sequence puts in the others.
func (a *attempt) judgeConstraint(refusal error) (mark func(error) error, err error) {
	e := serverError(refusal)
	names := [4]string{e.SchemaName, e.TableName, e.ColumnName, e.ConstraintName}
	if mark := a.constraints[names]; mark != nil {
		return mark, nil
	}
	parameters := [][]byte{[]byte(a.table.name())}
	for _, name := range names {
		parameters = append(parameters, append([]byte{}, name...))
	}
	var ours, written, triggerMayFill bool
	_, _, err = a.exchange(a.ctx, statement{sql: constraintQuery, parameters: parameters, each: func(column [][]byte) {
		ours = true
		written = written || slices.Contains(a.table.columns, string(column[0])) || isTrue(column[1])
		triggerMayFill = triggerMayFill || a.table.rewrites && !isTrue(column[2])
	}})
	switch {
	case written:
		mark = topology.BadRecord
	case ours && !triggerMayFill:
		mark = tableFault
	default: // also a table behind a view, or one that a trigger writes to
		mark = sink.Suspect
	}
	a.constraints[names] = mark
	return mark, err
}

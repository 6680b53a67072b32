package postgres

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// blame marks the server's refusal of some rows for the policy.
func (a *attempt) blame(refusal error, rows []row) error {
	class, err := a.judge(refusal, rows)
	switch {
	case err != nil:
		return err
	case class == badRow:
		return topology.BadRecord(refusal)
	case class == badTable:
		return fmt.Errorf("%w; the rows wait until the table is changed to take them", detailed(refusal))
	case class == suspect, class == violation:
		a.failed, a.cause = rows, refusal
		if timedOut(refusal) && a.ownTimeout {
			return sink.Unanswered(fmt.Errorf("%w; the server has no statement_timeout, so Gale has set one of %v", refusal, a.timeout))
		}
		return sink.Suspect(detailed(refusal))
	}
	return refusal
}

func (a *attempt) judge(refusal error, rows []row) (errorClass, error) {
	class := classify(refusal)
	switch {
	case lacksPartition(refusal) && slices.ContainsFunc(rows, a.table.lacksPartitionKey):
		return badRow, nil
	case lacksPartition(refusal), class == outage && hasCode(refusal, sequenceUsedUp):
		return badTable, nil
	case class == outage, isRaised(refusal), hasCode(refusal, queryCanceled):
		return class, nil
	case class == violation && serverError(refusal).TableName != "":
		return a.judgeConstraint(refusal)
	}
	return a.judgeValues(rows, class)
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
func (a *attempt) judgeValues(rows []row, otherwise errorClass) (errorClass, error) {
	_, refusal, err := a.try(a.ctx, a.table.inserts("explain ", rows)...)
	if refusal == nil || classify(refusal) == outage || hasCode(refusal, queryCanceled) {
		return otherwise, err
	}
	if classify(refusal) == setup {
		_, _, err = a.exchange(a.ctx, statement{sql: "explain " + a.table.insertNothing()})
	}
	return badRow, err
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
func (a *attempt) judgeConstraint(refusal error) (class errorClass, err error) {
	e := serverError(refusal)
	names := [4]string{e.SchemaName, e.TableName, e.ColumnName, e.ConstraintName}
	if class, ok := a.constraints[names]; ok {
		return class, nil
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
		class = badRow
	case ours && !triggerMayFill:
		class = badTable
	default: // also a table behind a view, or one that a trigger writes to
		class = suspect
	}
	a.constraints[names] = class
	return class, err
}

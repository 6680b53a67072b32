package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// errorClass says whose fault an error is.
type errorClass int

const (
	// outage passes by itself, or with an operator's help.
	outage errorClass = iota
	// setup is a mismatch between the settings and the database.
	setup
	// badRow is the fault of a row in the statement.
	badRow
)

const uniqueViolation = "23505"

// mismatch is a difference between the settings and the table that the bolt finds by itself.
type mismatch struct{ error }

// classify goes by the SQLSTATE, as listed in PostgreSQL's appendix of error codes.
func classify(err error) errorClass {
	if errors.As(err, new(mismatch)) {
		return setup
	}
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(e.Code) != 5 {
		return outage
	}
	switch e.Code[:2] {
	case "08", "25", "40", "53", "55", "57", "58", "72", "F0", "HV", "26", "2D", "3B", "XX":
		return outage
	case "28", "3D", "3F", "0A", "42":
		// A row that a security policy turns down has the code of a missing privilege.
		if e.Routine != "ExecWithCheckOptions" {
			return setup
		}
	}
	// What is left is about data and constraints, or was raised by a trigger, which may use any code.
	if e.SeverityUnlocalized != "ERROR" {
		return outage
	}
	return badRow
}

// mayBeBadValue reports whether an error that classify does not blame on a row could be a row's fault after all.
// Some types, such as tsquery and hstore, report bad text as a syntax error or an internal one.
func mayBeBadValue(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR" && (classify(err) == setup || strings.HasPrefix(e.Code, "XX"))
}

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// detailed adds what the server says about a row's fault, such as the key that is missing.
func detailed(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Detail != "" {
		return fmt.Errorf("%w: %.500s", err, e.Detail)
	}
	return err
}

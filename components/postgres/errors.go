package postgres

import (
	"errors"
	"fmt"
	"slices"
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
	// violation is a broken constraint, which is the row's fault if the constraint is about what the bolt writes.
	violation
	// suspect could be the fault of a row in the statement, or happen to every row.
	suspect
	// badRow and badTable take more than the error to tell.
	badRow
	badTable
)

// These are from PostgreSQL's appendix of error codes.
const (
	sequenceUsedUp      = "2200H"
	foreignKeyViolation = "23503"
	uniqueViolation     = "23505"
	exclusionViolation  = "23P01"
	noPrivilege         = "42501"
	lockNotAvailable    = "55P03"
	queryCanceled       = "57014"
	internalError       = "XX000"
)

// missing has the codes for a privilege, schema, table, column, function or other object that is not there.
var missing = []string{noPrivilege, "3F000", "42P01", "42703", "42883", "42704"}

// mismatch is a difference between the settings and the table that the bolt finds by itself.
type mismatch struct{ error }

// serverError returns what the server sent, which is empty if the error is not the server's. Its messages are in the
// server's language. Its code, its names, and its routine, which is a function in the server's source, are not.
func serverError(err error) *pgconn.PgError {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e
	}
	return new(pgconn.PgError)
}

func hasCode(err error, code string) bool { return serverError(err).Code == code }

// isRaised reports whether an error is from a RAISE statement, which may give it any code.
func isRaised(err error) bool { return serverError(err).Routine == "exec_stmt_raise" }

// timedOut reports whether the server has cut a statement short.
func timedOut(err error) bool { return hasCode(err, queryCanceled) && !isRaised(err) }

// lacksPartition tells a missing partition from a failed check, which has the same code.
func lacksPartition(err error) bool { return serverError(err).Routine == "ExecFindPartition" }

// hasOutageCode reports whether an error's code is about the server, the connection or the transaction.
func hasOutageCode(err error) bool {
	classes := []string{"08", "25", "26", "2D", "3B", "40", "53", "55", "57", "58", "72", "F0", "HV", "XX"}
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(serverError(err).Code, class) })
}

// classify goes by the error alone.
func classify(err error) errorClass {
	e := serverError(err)
	switch {
	case errors.As(err, new(mismatch)):
		return setup
	case len(e.Code) != 5, lacksPartition(err):
		return outage
	case e.SeverityUnlocalized != "ERROR":
		// The server has ended the connection.
		if slices.Contains([]string{"28", "3D", "3F", "0A", "42"}, e.Code[:2]) {
			return setup
		}
		return outage
	// A security policy that turns a row down has the code of a missing privilege.
	case isRaised(err), e.Routine == "ExecWithCheckOptions", e.Code == queryCanceled, e.Code == internalError:
		return suspect
	case e.Code == sequenceUsedUp, hasOutageCode(err):
		return outage
	}
	switch e.Code[:2] {
	case "28", "3D", "3F", "0A", "42":
		// An error in a function has a context, and may come from what the function makes of a value.
		if e.Where == "" || slices.Contains(missing, e.Code) {
			return setup
		}
	case "23":
		return violation
	}
	return suspect
}

// detailed adds what the server says about a row's fault, such as the key that is missing.
func detailed(err error) error {
	if detail := serverError(err).Detail; detail != "" {
		return fmt.Errorf("%w: %.500s", err, detail)
	}
	return err
}

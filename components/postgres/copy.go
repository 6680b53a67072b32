package postgres

import (
	"bytes"
	"context"
	"slices"
	"strings"
)

// minCopy is the fewest rows for which COPY makes up for its further round trip.
const minCopy = 100

// suitsCopy reports whether COPY stores what an insert would. It has no casts, and reads an interval by the column's units.
func (t *table) suitsCopy() bool {
	differs := func(c columnType) bool { return c.money || strings.HasPrefix(c.name, "interval ") }
	return len(t.key) == 0 && t.plain && !t.copyMissesChecks && !slices.ContainsFunc(t.types, differs)
}

// tryInsert is try for some rows. It uses COPY where it can, which the server takes several times as fast. If that is
// refused for the rows, an insert gives the refusal, since all that judges one knows the errors of inserts.
func (tx *transaction) tryInsert(ctx context.Context, rows []row) (affected int64, refusal, err error) {
	if len(rows) >= minCopy && !tx.copyRefused && tx.table.suitsCopy() {
		affected, refusal, err = tx.tryCopy(ctx, rows)
		if refusal == nil || timedOut(refusal) || hasCode(refusal, lockNotAvailable) {
			return affected, refusal, err
		}
		tx.copyRefused = true
	}
	return tx.try(ctx, tx.table.inserts("", rows)...)
}

func (tx *transaction) tryCopy(ctx context.Context, rows []row) (affected int64, refusal, err error) {
	end := tx.savepoint()
	if _, _, err := tx.exchange(ctx); err != nil {
		return 0, nil, err
	}
	ctx, cancel := withTraffic(ctx, tx.conn, tx.timeout+callTimeout)
	defer cancel()
	tag, err := tx.conn.CopyFrom(ctx, bytes.NewReader(copyText(rows)), "copy "+tx.table.name()+" ("+tx.table.columnList()+") from stdin")
	end(err == nil)
	if serverError(err).SeverityUnlocalized == "ERROR" {
		return 0, err, nil
	}
	return tag.RowsAffected(), nil, orCause(ctx, err)
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// copyText returns rows in COPY's text format.
func copyText(rows []row) []byte {
	size := 0
	for _, r := range rows {
		for _, value := range r.values {
			size += len(value) + len(`\N`)
		}
	}
	text := make([]byte, 0, size)
	for _, r := range rows {
		for _, value := range r.values {
			if value == nil {
				text = append(text, `\N`...)
			}
			for _, c := range value {
				if copyEscapes[c] == 0 {
					text = append(text, c)
				} else {
					text = append(text, '\\', copyEscapes[c])
				}
			}
			text = append(text, '\t')
		}
		text[len(text)-1] = '\n'
	}
	return text
}

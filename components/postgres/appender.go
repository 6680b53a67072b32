package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// appender is the sink.Sink of a task that is not exactly once. It has no markers, so it goes by the server's log to
// tell what became of its commits.
type appender struct {
	*writer
	recent recent[*appended]
	// forgotten is the position of the last commit that is no longer among the recent ones.
	forgotten position
	// checked is the boot of the server that was last found to have them all.
	checked string
	// doubtful is a transaction whose commit was sent and not answered.
	doubtful *appending
}

// appended is a commit, with the records that it wrote. Those are packed together, which spares the garbage collector.
type appended struct {
	position
	fields [][]string
	// data has for each record an index into fields as a uvarint, and an item with its packed values.
	data []byte
}

func newAppended(p position, batch *sink.Batch[record]) *appended {
	c := &appended{position: p}
	size := 0
	for _, r := range batch.Records {
		size += len(r.packed) + 3
	}
	c.data = make([]byte, 0, size)
	for i, r := range batch.Records {
		if batch.Failed[i] != nil {
			continue
		}
		stream := slices.IndexFunc(c.fields, func(fields []string) bool { return slices.Equal(fields, r.fields) })
		if stream < 0 {
			stream = len(c.fields)
			c.fields = append(c.fields, r.fields)
		}
		c.data = sink.AppendItem(binary.AppendUvarint(c.data, uint64(stream)), r.packed)
	}
	return c
}

func (c *appended) size() int { return cap(c.data) }

func (c *appended) records() (records []record) {
	for data := c.data; len(data) > 0; {
		stream, n := binary.Uvarint(data)
		packed, rest, _ := sink.CutItem(data[n:])
		records = append(records, record{c.fields[stream], string(packed)})
		data = rest
	}
	return records
}

// appending is what a transaction does. It takes effect in the appender once it is known to be committed.
type appending struct {
	position
	here server
	// batch is nil if it only looks for lost commits.
	batch *sink.Batch[record]
	// rewritten are the lost commits that it writes again, and missing says what it cannot.
	rewritten    []*appended
	missing      error
	tally, again tally
}

func newAppender(w *writer) *appender {
	a := &appender{writer: w}
	a.watch(func(ctx context.Context) error {
		if len(a.recent.commits) == 0 && a.forgotten.xid == 0 || a.doubtful != nil && a.doubtful.batch != nil {
			return nil
		}
		return a.append(ctx, nil)
	})
	return a
}

func (a *appender) Write(ctx context.Context, batch *sink.Batch[record]) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.append(ctx, batch)
}

func (a *appender) append(ctx context.Context, batch *sink.Batch[record]) error {
	if d := a.doubtful; d != nil {
		committed, err := a.resolve(ctx)
		if err != nil || committed && d.batch == batch {
			return err
		}
	}
	t := &appending{batch: batch}
	p, err := a.transact(ctx, func(tx *transaction, here server) error {
		t.here = here
		if err := a.rewrite(ctx, tx, t); err != nil || batch == nil {
			return err
		}
		return a.write(ctx, tx, batch, &t.tally, len(batch.Records), func(i int) record { return batch.Records[i] })
	})
	t.position = p
	if err == nil {
		a.finish(t)
	} else if p.xid != 0 {
		a.doubtful = t
	}
	return err
}

var errStillCommitting = errors.New("a commit whose connection was lost has yet to end")

// resolve finds out what came of the doubtful transaction. After a crash or a failover its id may have been given to
// another, so it is then taken to have failed.
func (a *appender) resolve(ctx context.Context) (committed bool, err error) {
	t := a.doubtful
	var status string
	_, err = a.transact(ctx, func(tx *transaction, here server) (err error) {
		if here.boot == t.boot {
			_, err = tx.query(ctx, func(row [][]byte) { status = string(row[0]) }, "select txid_status($1)", t.xid)
		}
		if status == "in progress" {
			return errStillCommitting
		}
		return err
	})
	if err != nil {
		return false, err
	}
	a.doubtful = nil
	if status == "committed" {
		a.finish(t)
	}
	return status == "committed", nil
}

// rewrite writes again what it has of the commits that the server has lost.
func (a *appender) rewrite(ctx context.Context, tx *transaction, t *appending) error {
	if t.here.boot == a.checked {
		return nil
	}
	positions := []position{a.forgotten}
	for _, c := range a.recent.commits {
		positions = append(positions, c.position)
	}
	first, err := tx.firstLost(ctx, t.here, positions)
	if err != nil || first == len(positions) {
		return err
	}
	if first == 0 {
		t.missing = fmt.Errorf("the rows that this task wrote %s are missing, and Gale no longer has them", period(t.here.recoveredAt, a.forgotten.at))
	}
	t.rewritten = slices.Clone(a.recent.commits[max(0, first-1):])
	var refused int
	var cause error
	for _, c := range t.rewritten {
		records := c.records()
		var outcome sink.Batch[record]
		if err := a.write(ctx, tx, &outcome, &t.again, len(records), func(i int) record { return records[i] }); err != nil {
			return err
		}
		for _, err := range outcome.Failed {
			refused++
			cause = err
		}
	}
	if refused > 0 {
		t.missing = errors.Join(t.missing, fmt.Errorf("%d of the lost rows are now refused, and stay missing (%s)", refused, cause.Error()))
	}
	return nil
}

// period describes the time between two others, of which the first may be unknown.
func period(from, to time.Time) string {
	end := "up to " + to.Add(time.Second).Format(time.RFC3339) // rounded up
	if from.IsZero() || from.After(to) {
		return end
	}
	return "from " + from.Format(time.RFC3339) + " " + end
}

func (a *appender) finish(t *appending) {
	a.checked = t.here.boot
	a.count(t.tally, t.again)
	for _, c := range t.rewritten {
		c.position = t.position
	}
	if t.missing != nil {
		a.forgotten = position{}
		a.task.Counter("losses").Add(1)
		a.task.Report(topology.Transient(fmt.Errorf("%s: in the table %s, %w; the bolt goes on, so send those records again", lostCommits, a.layout.name(), t.missing)))
	}
	if t.batch == nil || t.xid == 0 {
		return
	}
	for _, dropped := range a.recent.add(newAppended(t.position, t.batch)) {
		a.forgotten = dropped.position
	}
}

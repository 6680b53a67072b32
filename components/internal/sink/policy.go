package sink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/topology"
)

// The first two figures are those by which Gale tells an outage from bad records in any other bolt.
const (
	// outageRecords suspects in a row, with no success between them, are an outage.
	outageRecords = 20
	// lonelyWait is how long fewer suspects wait for some other record to succeed, before they are blamed without one.
	lonelyWait = 90 * time.Second
	// recently is how soon after a success the failures of a flaky system must begin, for lonelyWait to apply.
	recently = time.Minute
	// A suspect that succeeds shows that failures prove little. For flakyFor, others then get flakyFactor times as
	// many tries as it failed, up to mostTries.
	flakyFor               = 5 * time.Minute
	flakyFactor, mostTries = 3, 30
)

// Try writes the tuples of a batch that have these numbers, all of them or none. A system that takes some and not
// others says which, with Batch.Written and Batch.Refuse. The mark on the error says whose fault it is:
//
//   - topology.BadRecord: one of these records will never be taken.
//   - Suspect or Unanswered: either one of these records or the system is at fault.
//   - topology.Fatal: the settings.
//   - Any other error is an outage.
type Try func(ctx context.Context, tuples []int) error

type suspect struct {
	error
	unanswered bool
}

func (s suspect) Unwrap() error { return s.error }

// Suspect marks an error that may be a record's fault or an outage, such as a trigger's, or a 404.
func Suspect(err error) error { return suspect{error: err} }

// Unanswered is Suspect for a write that timed out or was cut off. Only another record's success can show that to
// be this one's fault.
func Unanswered(err error) error { return suspect{err, true} }

// Evidence is what a probe finds out about the outside system.
type Evidence int

const (
	// Unknown leaves it to the other records to show whether the system works.
	Unknown Evidence = iota
	// Works says that it would take a good record now.
	Works
	// Down says that it would not.
	Down
)

// Policy decides whether a failed write is a record's fault or an outage. It halves a failing batch, blames a record
// while others succeed, and waits while none does. Each task has one, which its writers may share.
type Policy struct {
	// Now is Task.Now.
	Now func() time.Time
	// Probe, if it is set, is called after each suspect error. It must have no lasting effect. Without its evidence,
	// a suspect's later neighbours are written before it.
	Probe func(ctx context.Context) Evidence
	// Atomic says that the tries of one Write share a transaction, which is rolled back if Write fails. Each Write
	// then starts from the whole batch, less the tuples that are in Batch.Failed.
	Atomic bool
	// Tries is for a flaky system, where a good record can fail too: a suspect gets this many tries while others
	// succeed. The tuples of a try then stay together for a second one. With 0, a record is blamed if it fails before
	// and after a success.
	Tries int

	mu sync.Mutex
	// begun numbers the tries and the probes. proof is the greatest number of one that succeeded.
	begun, proof uint64
	succeeded    time.Time
	// spell is nil until current is asked for it.
	spell *spell
	// raisedTries takes the place of Tries until raisedUntil.
	raisedTries int
	raisedUntil time.Time
}

// part is some tuples of a batch that are tried together.
type part struct {
	tuples []int
	// failures counts its suspect errors, of which the first came when firstFailed tries had begun. strikes counts
	// those that followed the success of a later try.
	failures, strikes int
	firstFailed       uint64
	firstFailedAt     time.Time
	// spell is that of its last failure that was no strike.
	spell *spell
}

// spell is the failures between two successes. If a part that failed in it is taken after all, it was an outage, and
// counts against none of the others. They would otherwise all be blamed if the outage came back.
type spell struct {
	// records counts the lone suspects that have failed in it without a witness, from since on.
	records   int
	since     time.Time
	wasOutage bool
}

// undecided is the error of a Write that has suspects left. witnessed says that the system is known to work, so
// they only need more tries.
type undecided struct {
	error
	witnessed bool
}

func (u undecided) Unwrap() error { return u.error }

// Write takes a batch through try, in order, and returns nil once each tuple is written or refused. Any error that is
// not fatal is transient: pause, and pass the same batch again.
func (b *Batch[E]) Write(ctx context.Context, p *Policy, try Try) error {
	if b.parts == nil || p.Atomic {
		b.parts = []*part{{tuples: make([]int, len(b.Records))}}
		for i := range b.Records {
			b.parts[0].tuples[i] = i
		}
	}
	err := p.write(ctx, &b.outcomes, try)
	if topology.IsFatal(err) {
		return err
	}
	return topology.Transient(err)
}

func (p *Policy) write(ctx context.Context, b *outcomes, try Try) error {
	if p.Atomic {
		p.mu.Lock()
		p.current().records = 0 // they are about to be counted again
		p.mu.Unlock()
	}
	for {
		cause, err := p.pass(ctx, b, try)
		if err != nil || len(b.parts) == 0 {
			return err
		}
		if !slices.ContainsFunc(b.parts, func(x *part) bool { return x.strikes == 0 && p.witnessed(x) }) {
			return undecided{cause, !slices.ContainsFunc(b.parts, func(x *part) bool { return !p.witnessed(x) })}
		}
	}
}

// pass goes through a batch's parts once, and returns the last suspect error.
//
// In what may be an outage it spares the system. It tries the first part, which keeps the order once the outage
// ends, and then a few of those that have had the fewest tries, in case the first ones are only a run of bad records.
func (p *Policy) pass(ctx context.Context, b *outcomes, try Try) (cause, err error) {
	fewest := slices.MinFunc(b.parts, func(x, y *part) int { return x.failures - y.failures }).failures
	for i, fruitless := 0, 0; i < len(b.parts); {
		x := b.parts[i]
		if i > 0 && !p.Atomic && !p.witnessed(x) && (x.failures > fewest || fruitless >= outageRecords) {
			i++
			continue
		}
		verdict, err := p.try(ctx, b, x, try)
		switch verdict {
		case outage:
			return nil, err
		case written:
			fruitless = 0
			b.parts = slices.Delete(b.parts, i, i+1)
		case blamed:
			b.Refuse(x.tuples[0], errors.New(err.Error())) // without its marks, which could have Gale retry it
			b.parts = slices.Delete(b.parts, i, i+1)
		case halve:
			half := len(x.tuples) / 2
			b.parts = slices.Replace(b.parts, i, i+1, &part{tuples: x.tuples[:half]}, &part{tuples: x.tuples[half:]})
		case later:
			cause = err
			fruitless++
			i++
		case again:
		}
	}
	return cause, nil
}

// verdict is what to do with a part after a try.
type verdict int

const (
	written verdict = iota
	blamed
	halve
	again
	later
	outage
)

// try tries one part, and returns the error for the verdict.
func (p *Policy) try(ctx context.Context, b *outcomes, x *part, try Try) (verdict, error) {
	x.tuples = slices.DeleteFunc(x.tuples, b.decided)
	size := len(x.tuples)
	if size == 0 {
		return written, nil
	}
	witnessed := p.witnessed(x)
	number := p.begin()
	err := try(ctx, x.tuples)
	x.tuples = slices.DeleteFunc(x.tuples, b.decided)
	s, isSuspect := errors.AsType[suspect](err)
	switch {
	case err == nil:
		p.succeed(number, x)
		if !p.Atomic {
			b.Written(x.tuples...)
		}
		return written, nil
	case ctx.Err() != nil, topology.IsFatal(err), !isSuspect && !topology.IsBadRecord(err):
		return outage, err
	case len(x.tuples) < size: // The error may be about a tuple that is no longer among them.
		return again, err
	case !isSuspect && size > 1:
		return halve, err
	case !isSuspect:
		return blamed, err
	}
	v := p.fail(x, witnessed, s.unanswered)
	if p.Probe == nil {
		return v, err
	}
	number = p.begin()
	switch p.Probe(ctx) {
	case Down:
		p.excuse(x)
		return outage, err
	case Works:
		p.succeed(number, &part{})
		if v == later && x.strikes == 0 {
			v = again
		}
	case Unknown:
	}
	return v, err
}

func (p *Policy) begin() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.begun++
	return p.begun
}

// succeed notes the success of a try.
func (p *Policy) succeed(number uint64, x *part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.Now()
	p.proof = max(p.proof, number)
	p.succeeded = now
	p.spell = nil
	if x.spell != nil {
		x.spell.wasOutage = true
	}
	failures := min(x.failures, x.strikes+1) // those outside an outage
	if tries := min(flakyFactor*failures, mostTries); p.Tries > 0 && tries >= p.tries(now) {
		p.raisedTries = tries
		p.raisedUntil = now.Add(flakyFor)
	}
}

// tries is how many times a suspect must fail. The lock is held.
func (p *Policy) tries(now time.Time) int {
	if now.Before(p.raisedUntil) {
		return p.raisedTries
	}
	return p.Tries
}

// witnessed reports whether a try that began after a part's first failure has succeeded, and no outage has come since.
// It first forgets failures that have turned out to be an outage's.
func (p *Policy) witnessed(x *part) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if x.spell != nil && x.spell.wasOutage {
		*x = part{tuples: x.tuples}
	}
	return x.failures > 0 && p.proof > x.firstFailed && p.current().records < outageRecords
}

// fail notes a suspect error, of a try that began with the part witnessed or not.
func (p *Policy) fail(x *part, witnessed, unanswered bool) verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.Now()
	x.failures++
	if witnessed {
		x.strikes++
	} else {
		p.join(x, now)
	}
	if x.failures == 1 {
		x.firstFailed = p.begun
		x.firstFailedAt = now
	}
	if len(x.tuples) > 1 {
		switch {
		case p.Tries == 0:
			return halve
		case unanswered && !witnessed: // The system may have them, and could not tell that halves are repeats.
			return later
		case x.failures == 1:
			return again
		}
		return halve
	}
	if witnessed && x.strikes+1 >= p.tries(now) || !unanswered && x.failures >= p.Tries && p.waitedInVain(x, now) {
		return blamed
	}
	return later
}

// join adds a part to the spell. The lock is held.
func (p *Policy) join(x *part, now time.Time) {
	s := p.current()
	if x.spell != s && len(x.tuples) == 1 {
		if s.since.IsZero() {
			s.since = now
		}
		s.records++
	}
	x.spell = s
}

// current returns the spell since the last success. The lock is held.
func (p *Policy) current() *spell {
	if p.spell == nil {
		p.spell = new(spell)
	}
	return p.spell
}

// waitedInVain reports whether a few suspects have waited for so long that no other record is likely to come. A flaky
// system must have worked just before x failed, or else it is more likely down, or wrongly named.
// The lock is held.
func (p *Policy) waitedInVain(x *part, now time.Time) bool {
	s := p.current()
	return s.records < outageRecords && !s.since.IsZero() && now.Sub(s.since) >= lonelyWait &&
		(p.Tries == 0 || x.firstFailedAt.Sub(p.succeeded) < recently)
}

// excuse forgets a part's failures, which were an outage's.
func (p *Policy) excuse(x *part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*x = part{tuples: x.tuples}
	p.spell = nil
}

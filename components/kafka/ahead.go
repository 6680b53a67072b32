package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What has been fetched of a partition that is far ahead in event time is set aside, until the others have caught up.
// Its fetches stop only once it has its share of asideBytes, because starting them again can take as long as a broker
// waits with the fetch that is under way.

const (
	asideBytes = 32 << 20
	// fetchedOverhead is about the memory that the client takes for a record, besides its key and value.
	fetchedOverhead = 200
)

// aside is the fetches of one partition that wait, oldest first.
type aside struct {
	fetches []kgo.FetchPartition
	bytes   int
	// paused says that the fetcher has been told to fetch no more.
	paused bool
}

func sizeOf(f kgo.FetchPartition) (bytes int) {
	for _, record := range f.Records {
		bytes += len(record.Key) + len(record.Value) + fetchedOverhead
	}
	return bytes
}

// setAside keeps a fetch for later if its partition is to wait, and reports whether it has.
func (r *reader) setAside(f kgo.FetchPartition) bool {
	p := r.partitions[f.Partition]
	if p == nil || !p.waiting && (len(f.Records) == 0 || p.finished() || !r.task.Progress(p.name).Ahead) {
		return false
	}
	if !p.waiting {
		r.waiting = append(r.waiting, p)
		r.markActive(p)
		p.waiting = true
		p.publish()
	}
	p.aside.fetches = append(p.aside.fetches, f)
	p.aside.bytes += sizeOf(f)
	if !p.aside.paused && r.hasItsShareAside(p) {
		p.aside.paused = true
		r.fetcher.pause(f.Partition)
	}
	// The fetcher may have more, and has already asked for the call that took this.
	r.task.Wake()
	return true
}

func (r *reader) hasItsShareAside(p *partition) bool {
	return p.aside.bytes > asideBytes/len(r.partitions)
}

// takeAside returns the oldest fetch of a partition that need no longer wait. The partitions take turns.
func (r *reader) takeAside() (f kgo.FetchPartition, ok bool) {
	i := slices.IndexFunc(r.waiting, func(p *partition) bool { return !r.task.Progress(p.name).Ahead })
	if i < 0 {
		return f, false
	}
	p := r.waiting[i]
	r.waiting = slices.Delete(r.waiting, i, i+1)
	f = p.aside.fetches[0]
	p.aside.fetches = slices.Delete(p.aside.fetches, 0, 1)
	p.aside.bytes -= sizeOf(f)
	if p.aside.paused && !r.hasItsShareAside(p) && !p.finished() {
		p.aside.paused = false
		r.fetcher.resume(f.Partition)
	}
	p.waiting = len(p.aside.fetches) > 0
	p.publish()
	if p.waiting {
		r.waiting = append(r.waiting, p)
	}
	return f, true
}

package chaos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// audit follows what has reached the sink.
type audit struct {
	schedule schedule
	dir      string
	// offsets is how far each sink task's file has been read.
	offsets [tasks]int64

	// delays has, for each record, the milliseconds from its due time to its first arrival plus one, or 0.
	delays []uint32
	// frontier is the first record that has not arrived.
	frontier   int64
	duplicated int64
}

// read takes in the arrivals since the last call.
func (a *audit) read() error {
	for task := range a.offsets {
		data, err := readFrom(arrivalsFile(a.dir, task), a.offsets[task])
		if err != nil {
			return err
		}
		for ; len(data) >= arrivalSize; data = data[arrivalSize:] {
			a.offsets[task] += arrivalSize
			n, at := int64(binary.LittleEndian.Uint64(data)), time.Unix(0, int64(binary.LittleEndian.Uint64(data[8:])))
			if err := a.add(n, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func readFrom(path string, offset int64) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, offset, 1<<62))
}

func (a *audit) add(n int64, at time.Time) error {
	if n < 0 || n > a.schedule.dueBy(at.Add(time.Second)) {
		return fmt.Errorf("the sink got record %d, which was never emitted", n)
	}
	if missing := n + 1 - int64(len(a.delays)); missing > 0 {
		a.delays = append(a.delays, make([]uint32, missing)...)
	}
	if a.delays[n] != 0 {
		a.duplicated++
		return nil
	}
	a.delays[n] = 1 + uint32(max(0, at.Sub(a.schedule.due(n)).Milliseconds()))
	for a.frontier < int64(len(a.delays)) && a.delays[a.frontier] != 0 {
		a.frontier++
	}
	return nil
}

// complete reports whether every record that was due by a time has arrived.
func (a *audit) complete(by time.Time) bool { return a.frontier >= a.schedule.dueBy(by) }

// missing counts the records that were due by a time and have not arrived.
func (a *audit) missing(by time.Time) int64 {
	var missing int64
	for n := a.frontier; n < a.schedule.dueBy(by); n++ {
		if n >= int64(len(a.delays)) || a.delays[n] == 0 {
			missing++
		}
	}
	return missing
}

// longestDelay is that of the records that were due between two times.
func (a *audit) longestDelay(from, to time.Time) time.Duration {
	var longest uint32
	for n := a.schedule.dueBy(from); n < min(a.schedule.dueBy(to), int64(len(a.delays))); n++ {
		longest = max(longest, a.delays[n])
	}
	return time.Duration(longest) * time.Millisecond
}

package segment

import (
	"io"
	"math"
	"slices"
)

// Run is a layer that only this process has, in memory or in a Spool. One goroutine reads it at a time.
type Run struct {
	read    func() Source
	release func()
	size    int64
	// level counts the merges that it has come through.
	level int
}

// Runs is oldest first.
type Runs []Run

// fanIn is the most runs that are merged at once.
const fanIn = 64

// Read merges them.
func (runs Runs) Read() Source {
	sources := make([]Source, len(runs))
	for i, run := range runs {
		sources[i] = run.read()
	}
	return Merge(sources...)
}

// Size is their bytes before they are merged.
func (runs Runs) Size() (size int64) {
	for _, run := range runs {
		size += run.size
	}
	return size
}

// Release frees them. They are of no more use.
func (runs Runs) Release() {
	for _, run := range runs {
		run.release()
	}
}

// Write makes a run of some records.
func (s *Spool) Write(records Source) (Run, error) {
	w := runWriter{spool: s, buf: appendHeader(nil, "")}
	kept, err := w.writeAll(records)
	if err != nil {
		if w.file != nil {
			w.file.release()
		}
		return Run{}, err
	}
	read := func() Source { return Read(1, func(int) (Blob, error) { return kept.Blob, nil }) }
	return Run{read: read, release: kept.Release, size: kept.Size()}, nil
}

// runWriter gives a run a file of its own once it is more than a reader would hold.
type runWriter struct {
	spool   *Spool
	table   place
	buf     []byte
	file    *spoolFile
	written int64
}

func (w *runWriter) writeAll(records Source) (Kept, error) {
	if err := records.Each(w.add); err != nil {
		return Kept{}, err
	}
	if w.file == nil {
		return w.spool.Keep(w.buf)
	}
	err := w.flush()
	return Kept{io.NewSectionReader(w.file, 0, w.written), w.file.release}, err
}

func (w *runWriter) add(r *Record) error {
	if r.place() != w.table {
		w.table = r.place()
		w.buf = appendPlace(w.buf, w.table)
	}
	w.buf = appendRecord(w.buf, &r.Record)
	if len(w.buf) < 2*windowSize || w.spool.fileless {
		return nil
	}
	return w.flush()
}

func (w *runWriter) flush() (err error) {
	if w.file == nil {
		w.file, err = w.spool.create(math.MaxInt)
	}
	if err == nil {
		err = w.file.write(w.buf, w.written)
	}
	w.written += int64(len(w.buf))
	w.buf = w.buf[:0]
	return err
}

// Push adds a newer run, and merges the newest when there are many of one level.
func (s *Spool) Push(runs Runs, run Run) (Runs, error) {
	runs = append(runs, run)
	from := len(runs) - fanIn
	if from < 0 || runs[from].level != run.level {
		return runs, nil
	}
	merged, err := s.Combine(runs[from:])
	if err != nil {
		return runs[:from], err
	}
	merged.level = run.level + 1
	return s.Push(slices.Delete(runs, from, len(runs)), merged)
}

// Reduce merges runs until they are few enough to be read together. It takes them over.
func (s *Spool) Reduce(runs Runs) (Runs, error) {
	for from := 0; len(runs) > fanIn; from++ {
		if len(runs)-from < 2 {
			from = 0
		}
		to := from + min(fanIn, len(runs)-from, len(runs)-fanIn+1)
		merged, err := s.Combine(runs[from:to])
		if err != nil {
			return nil, err
		}
		runs = slices.Replace(runs, from, to, merged)
	}
	return runs, nil
}

// Combine merges runs into one, and releases them.
func (s *Spool) Combine(runs Runs) (Run, error) {
	runs, err := s.Reduce(runs)
	if err != nil {
		return Run{}, err
	}
	defer runs.Release()
	return s.Write(runs.Read())
}

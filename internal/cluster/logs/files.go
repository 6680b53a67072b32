package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/galestream/gale/internal/workerdir"
)

const (
	// maxLine is how much of a line is kept.
	maxLine = 32 << 10
	// block is about how much is read at a time.
	block = 64 << 10
	// partialLineAge is how long a line with no end is assumed to be still being written.
	partialLineAge = time.Second
)

// Position is a place in a worker's log. It names the file by its inode, which a rotation keeps.
type Position struct {
	File   uint64 `json:"f"`
	Offset int64  `json:"o"`
}

// excerpt is some of one worker's lines, oldest first.
type excerpt struct {
	Worker int    `json:"worker"`
	Lines  []Line `json:"lines"`
	// Next is where the lines after them begin, and More says that there are some already.
	Next Position `json:"next"`
	More bool     `json:"more,omitempty"`
}

// file is one file of a log, with its size and time when it was opened.
type file struct {
	*os.File
	inode   uint64
	size    int64
	written time.Time
}

// open returns the files of a worker's log, oldest first. It opens the newest first, so that a rotation
// meanwhile shows it one twice rather than hiding one.
func open(dir string, now time.Time) (files []file) {
	for _, path := range workerdir.Logs(dir) {
		opened, err := os.Open(path)
		if err != nil {
			continue
		}
		f := file{File: opened}
		info, err := f.Stat()
		if err == nil {
			f.inode, f.size, f.written = info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UTC().Truncate(time.Millisecond)
		}
		if err != nil || slices.ContainsFunc(files, func(o file) bool { return o.inode == f.inode }) {
			f.Close()
			continue
		}
		if len(files) == 0 && now.Sub(f.written) < partialLineAge {
			f.size = f.lineStart(f.size)
		}
		files = append(files, f)
	}
	slices.Reverse(files)
	return files
}

// lineStart returns the start of the line that holds an offset.
func (f file) lineStart(offset int64) int64 {
	buffer := make([]byte, 4<<10)
	for offset > 0 {
		from := max(0, offset-int64(len(buffer)))
		n, _ := f.ReadAt(buffer[:offset-from], from) // what cannot be read has no line ends
		if i := bytes.LastIndexByte(buffer[:n], '\n'); i >= 0 {
			return from + int64(i) + 1
		}
		offset = from
	}
	return 0
}

// reader is one pass over a worker's log.
type reader struct {
	files []file
	// component, if set, picks the lines. The pass stops once it has limit of them, or has used up bytes.
	component    string
	limit, bytes int
	buffer       *bufio.Reader
}

// scan returns the lines that begin from one offset and before another, and where the next begins. Those that
// the program printed have no time yet.
func (r *reader) scan(f file, from, to int64) (lines []Line, next int64) {
	r.buffer.Reset(io.NewSectionReader(f, from, f.size-from))
	wanted := []byte("component=" + r.component)
	add := func(text []byte, offset int64) {
		if r.component == "" || bytes.Contains(text, wanted) {
			line := parse(string(bytes.TrimRight(text, "\r\n")))
			line.At = Position{f.inode, offset}
			lines = append(lines, line)
		}
	}
	for next = from; next < to; {
		text, err := r.buffer.ReadSlice('\n')
		if len(text) == 0 {
			return lines, to // The file has been cut short.
		}
		start := next
		next += int64(len(text))
		if errors.Is(err, bufio.ErrBufferFull) {
			text = append(slices.Clip(text), "…"...)
		}
		at := embeddedLine(text)
		if at > 0 {
			add(text[:at], start)
		}
		add(text[at:], start+int64(at))
		for errors.Is(err, bufio.ErrBufferFull) {
			text, err = r.buffer.ReadSlice('\n')
			next += int64(len(text))
		}
	}
	markCrashes(lines)
	return lines, next
}

// pick returns the lines that are wanted, and counts them against the limits.
func (r *reader) pick(lines []Line) []Line {
	lines = slices.DeleteFunc(lines, func(l Line) bool { return l.timeOnly || r.component != "" && l.Component != r.component })
	for _, l := range lines {
		r.limit--
		r.bytes -= len(l.Message) + len(l.Details)
	}
	return lines
}

func (r *reader) done(ctx context.Context) bool {
	return r.limit <= 0 || r.bytes <= 0 || ctx.Err() != nil
}

// latest reads backwards from the end.
func (r *reader) latest(ctx context.Context) excerpt {
	newest, limit := r.files[len(r.files)-1], r.limit
	var blocks [][]Line
	for _, f := range slices.Backward(r.files) {
		for end, later := f.size, f.written; end > 0 && !r.done(ctx); {
			start := f.lineStart(max(0, end-block))
			lines, _ := r.scan(f, start, end)
			later = fillTimes(lines, later)
			end = start
			blocks = append(blocks, r.pick(lines))
		}
	}
	slices.Reverse(blocks)
	lines := slices.Concat(blocks...)
	return excerpt{Lines: lines[max(0, len(lines)-limit):], Next: Position{newest.inode, newest.size}}
}

// after reads on from a position or, if its file has gone, from the oldest line there is.
func (r *reader) after(ctx context.Context, from Position) excerpt {
	first := slices.IndexFunc(r.files, func(f file) bool { return f.inode == from.File })
	if first < 0 {
		first, from = 0, Position{}
	}
	var e excerpt
	limit := r.limit
	for _, f := range r.files[first:] {
		e.Next = Position{File: f.inode}
		if f.inode == from.File && f.holds(from.Offset) {
			e.Next = from
		}
		for e.Next.Offset < f.size && !r.done(ctx) {
			var lines []Line
			lines, e.Next.Offset = r.scan(f, e.Next.Offset, min(f.size, e.Next.Offset+block))
			if len(lines) > 0 {
				fillTimes(lines, r.timeAfter(f, lines, e.Next.Offset))
			}
			e.Lines = append(e.Lines, r.pick(lines)...)
		}
		e.More = e.Next.Offset < f.size
		if e.More {
			break
		}
	}
	if len(e.Lines) > limit {
		e.Lines, e.Next, e.More = e.Lines[:limit], e.Lines[limit].At, true
	}
	return e
}

// holds reports whether the file is still as long as an offset, counting a line that is held back.
func (f file) holds(offset int64) bool {
	info, err := f.Stat()
	return err == nil && offset >= 0 && offset <= info.Size()
}

// timeAfter returns the time that dates the last of some lines, which end at an offset. It does not look far.
func (r *reader) timeAfter(f file, lines []Line, offset int64) time.Time {
	for far := min(f.size, offset+16*block); offset < far && lines[len(lines)-1].Time.IsZero(); {
		var following []Line
		following, offset = r.scan(f, offset, min(far, offset+block))
		if when := fillTimes(following, time.Time{}); !when.IsZero() {
			return when
		}
	}
	return f.written
}

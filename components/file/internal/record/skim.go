package record

import "bytes"

// CanSkim reports whether records span lines, but Skim passes them far sooner than Next reads them.
func (r *Reader) CanSkim() bool { return r.table != nil || r.document != nil }

// Align moves Place on to where the next record starts.
func (r *Reader) Align() error {
	if r.document == nil {
		return nil
	}
	return r.checkNotCutOff(r.findRecord())
}

// Skim moves past the next record, and perhaps more that start before an offset. It ends them where Next would, and
// returns the same errors, but makes no values.
func (r *Reader) Skim(before int64) error {
	if r.table != nil && r.skimPlainRows(before) {
		return nil
	}
	r.skimming = true
	err := r.Next()
	r.skimming = false
	return err
}

// skimPlainRows passes the lines at hand for as long as each is sure to be a row by itself. It reports whether there were any.
func (r *Reader) skimPlainRows(before int64) bool {
	b, t := &r.text, r.table
	text := b.ahead()
	text = text[:min(int64(len(text)), before-b.place.Offset, readSize)]
	n := 0
	if t.hasHeader {
		for line := range bytes.Lines(text) {
			if line[len(line)-1] != '\n' || bytes.IndexByte(line, '"') >= 0 || !t.header.isData(line, t.delimiter) {
				break
			}
			n += len(line)
		}
	} else {
		unquoted, _, _ := bytes.Cut(text, []byte{'"'})
		n = bytes.LastIndexByte(unquoted, '\n') + 1
	}
	b.consumeText(n)
	return n > 0
}

// isData is a shortcut of mayRepeat, for a line with no quote. It is true of one that fits the header and has a number.
func (h *header) isData(line []byte, delimiter byte) bool {
	// NULs at its start may be skipped, or be delimiters.
	if h.names.numeric || line[0] == 0 || bytes.Count(line, []byte{delimiter})+1 != h.width {
		return false
	}
	for line[0] == delimiter || !startsAsNumber(line) {
		next := bytes.IndexByte(line, delimiter)
		if next < 0 {
			return false
		}
		line = line[next+1:]
	}
	return true
}

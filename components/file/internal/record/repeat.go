package record

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	errRenamed  = errors.New("it may be a row, or the header again with a column renamed; the columns stay as they were")
	errMoved    = errors.New("it may be a row, or a header that moves the columns of fields; if it is a header, read the joined files apart; if it is a row, set header: false and name every column in fields")
	errAsHeader = errors.New("it may be a value, or the header again; if it is a value, quote it in another way than the header, or set header: false")
)

// names are the column names of a header, ignoring case and surrounding spaces.
type names struct {
	columns map[string]int
	// lengths has, by a hash of a first byte, a bit for each length. It rules out most values without a look-up.
	lengths [32]uint64
	// numeric says that some name starts as a number does, as a year would, and worded that some name does not.
	numeric, worded bool
}

func namesOf(row *cells) names {
	n := names{columns: map[string]int{}}
	for i := range row.values {
		name := bytes.TrimSpace(row.at(i))
		if len(name) == 0 {
			continue
		}
		n.columns[strings.ToLower(string(name))] = i
		n.numeric = n.numeric || startsAsNumber(name)
		n.worded = n.worded || !startsAsNumber(name)
		for _, form := range [][]byte{name, bytes.ToLower(name), bytes.ToUpper(name)} {
			n.lengths[form[0]%32] |= 1 << (len(form) % 64)
		}
	}
	return n
}

func startsAsNumber(value []byte) bool {
	return len(value) > 0 && (value[0]-'0' <= 9 || value[0] == '+' || value[0] == '-')
}

// mayHave is false for most values that are not names.
func (n *names) mayHave(value []byte) bool {
	return len(value) > 0 && (n.lengths[value[0]%32]&(1<<(len(value)%64)) != 0 || value[0] <= ' ' || value[len(value)-1] <= ' ')
}

func (n *names) column(value []byte) (column int, ok bool) {
	var space [64]byte
	folded := space[:0]
	for _, c := range string(bytes.TrimSpace(value)) {
		folded = utf8.AppendRune(folded, unicode.ToLower(c))
	}
	column, ok = n.columns[string(folded)]
	return column, ok
}

// likeness is how a row compares with the header in force.
type likeness struct {
	// known counts the header's names that the row has, and others its values that are something else.
	known, others int
	// worded says that one of those names is not a number, and data that one of the others is unlike a name.
	worded, data bool
	// moved says that a name has moved into or out of the column of a field.
	moved bool
	// hasFields says that it names every field.
	hasFields bool
}

func (h *header) compare(row *cells) (l likeness) {
	seen := map[int]bool{}
	for i := range row.values {
		value := bytes.TrimSpace(row.at(i))
		column, ok := h.names.column(value)
		switch {
		case ok && !seen[column]:
			seen[column] = true
			l.known++
			l.worded = l.worded || !startsAsNumber(value)
			l.moved = l.moved || column != i && (slices.Contains(h.columns, i) || slices.Contains(h.columns, column))
		case ok:
			// Only a header that had a name twice has it twice again.
			l.data = l.data || len(h.names.columns) == h.width
		case len(value) > 0:
			l.others++
			l.data = l.data || startsAsNumber(value) && !h.names.numeric
		}
	}
	l.hasFields = !slices.ContainsFunc(h.columns, func(column int) bool { return !seen[column] })
	return l
}

// mayRepeat quickly rules out a row that has fewer than so many names, or that fits the header and has a number.
func (h *header) mayRepeat(row *cells, least int) bool {
	numberIsData := len(row.values) == h.width && !h.names.numeric
	for i := range row.values {
		switch value := row.at(i); {
		case numberIsData && startsAsNumber(value):
			return false
		case least <= 0 || !h.names.mayHave(value):
		default:
			if _, ok := h.names.column(value); ok {
				least--
			}
		}
	}
	return least <= 0
}

// isRepeat reports whether a row is a header, as files have that are joined end to end. marked says that a byte order
// mark came before it. If it could as well be data, the error says so. That is errMoved if the rows after it depend on
// which it is.
func (h *header) isRepeat(row *cells, raw []byte, marked bool) (bool, error) {
	if bytes.Equal(raw, h.raw) {
		if marked || h.width > 1 && h.names.worded {
			return true, nil
		}
		return false, errAsHeader
	}
	least := 2
	if marked || h.width == 1 {
		least = 1
	}
	if !h.mayRepeat(row, least) {
		return false, nil
	}
	l := h.compare(row)
	sameWidth := len(row.values) == h.width
	mostlyNames := l.known > l.others && l.known*2 > min(len(row.values), h.width)
	switch {
	case marked && !l.data:
		return true, nil
	case l.known < 2 || sameWidth && (l.data || !l.worded):
		return false, nil
	case l.known == len(h.names.columns):
		return true, nil
	case l.data, !mostlyNames && (!l.hasFields || len(h.columns) < 2):
		return false, nil
	case sameWidth && l.moved:
		return false, errMoved
	case sameWidth:
		return false, errRenamed
	}
	return true, nil
}

// changeHeader puts the last row in force as the header.
func (t *table) changeHeader(raw []byte) error {
	if bytes.Equal(raw, t.header.raw) {
		return nil
	}
	h, _, err := t.newHeader(&t.row, raw)
	if err != nil {
		return fmt.Errorf("another header starts here, and %w; correct fields, or read the joined files apart", err)
	}
	h.later = true
	t.header = h
	return nil
}

// gluedHeader returns where a header starts in a row that is bad, or 0. That is what comes of joining a file whose last
// line has no ending to another.
func (t *table) gluedHeader(raw []byte) int {
	h, delimiter := t.header, []byte{t.delimiter}
	if h == nil || !t.hasHeader {
		return 0
	}
	isName := func(value []byte) bool {
		value = bytes.Trim(bytes.TrimPrefix(value, bom), `" `)
		if !h.names.mayHave(value) {
			return false
		}
		_, ok := h.names.column(value)
		return ok
	}
	found := 0
	for value := range bytes.SplitSeq(raw, delimiter) {
		if isName(value) {
			found++
		}
	}
	if found == 0 || found*2 < len(h.names.columns)-1 {
		return 0
	}
	row := cells{spaced: h.spaced}
	// A header that has gained a first column would pass for a row that ends in an empty value, and a header.
	if row.split(raw, t.delimiter) && len(row.values) == h.width+1 {
		if l := h.compare(&row); l.known == h.width && !l.data {
			return 0
		}
	}
	for at := max(1, len(raw)-2*len(h.raw)-64); at < len(raw); at++ {
		if first, _, _ := bytes.Cut(raw[at:], delimiter); !isName(first) {
			continue
		}
		rest, marked := bytes.CutPrefix(raw[at:], bom)
		if !row.split(rest, t.delimiter) {
			continue
		}
		if _, ok := h.names.column(row.at(0)); !ok {
			continue
		}
		if repeat, doubt := h.isRepeat(&row, rest, marked); (repeat || errors.Is(doubt, errMoved)) && row.split(raw[:at], t.delimiter) && len(row.values) == h.width {
			return at
		}
	}
	return 0
}

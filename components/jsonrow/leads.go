package jsonrow

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

const (
	// padding is how many zeros follow a Decoder's data, so that two words can be read from anywhere in it.
	padding = 16
	// maxLeads and maxLeadSize bound what a finder remembers.
	maxLeads, maxLeadSize = 1024, 256
)

// lead is the text before a member's value, from the end of the last value, such as `,"id":`. The objects of one source
// mostly have the same leads in the same order, and to compare one is far quicker than to parse it and look its key up.
type lead struct {
	text string
	// words has the first 16 bytes, and masks has ones for those that are in the text.
	words, masks [2]uint64
	// slot is that of the key, or -1.
	slot int
	// next is the lead that last followed it, or nil.
	next *lead
}

func (l *lead) mayBegin(data []byte) bool {
	first, second := binary.LittleEndian.Uint64(data[:16]), binary.LittleEndian.Uint64(data[8:16])
	return (first^l.words[0])&l.masks[0]|(second^l.words[1])&l.masks[1] == 0
}

func (l *lead) begins(data []byte) bool {
	return len(data) >= len(l.text) && string(data[:len(l.text)]) == l.text
}

// followLeads finds the members of the data. It reports false for what is invalid, and for some rare objects.
func (f *finder) followLeads() bool {
	clear(f.members)
	data, isPlain := f.data[:len(f.data)+padding], true
	for i, last := 0, &f.origin; ; {
		l := last.next
		if l == nil || !l.mayBegin(data[i:]) || len(l.text) > 16 && !l.begins(data[i:]) {
			if end := skipSpace(data, i); i > 0 && data[end] == '}' {
				f.isPlain = isPlain
				// Beyond a nested object, which is known to be valid, are the bytes of the outer one.
				return skipSpace(data, end+1) >= len(f.data) && (isPlain || utf8.Valid(f.data))
			}
			l = f.leadAt(data, i)
			if l == nil {
				return false
			}
			last.next = l
		}
		last = l
		start := i + len(l.text)
		i = invalid
		if c := data[start]; c == '"' {
			i = skipPlainString(data, start)
		} else if isDigit(c) {
			i = skipNumber(data, start)
		}
		if i == invalid {
			start = skipSpace(data, start)
			i = skipValue(data, start, 0)
			if i == invalid {
				return false
			}
			isPlain = isPlain && data[start] != '"' && data[start] != '{' && data[start] != '['
		}
		if l.slot >= 0 {
			f.members[l.slot] = span{start, i}
		}
	}
}

// leadAt parses the lead at an index. It returns nil if there is none, or if it is one too many.
func (f *finder) leadAt(data []byte, i int) *lead {
	punctuation := byte(',')
	if i == 0 {
		punctuation = '{'
	}
	first := skipSpace(data, i)
	quote := skipSpace(data, first+1)
	if data[first] != punctuation || data[quote] != '"' {
		return nil
	}
	keyEnd := skipString(data, quote)
	colon := skipSpace(data, keyEnd)
	if at(data, colon) != ':' {
		return nil
	}
	text := data[i:skipSpace(data, colon+1)]
	if l := f.leads[string(text)]; l != nil || len(f.leads) == maxLeads || len(text) > maxLeadSize || !utf8.Valid(text) {
		return l
	}
	l := &lead{
		text: string(text), slot: -1,
		words: [2]uint64{binary.LittleEndian.Uint64(data[i:]), binary.LittleEndian.Uint64(data[i+8:])},
		masks: [2]uint64{1<<(8*len(text)) - 1, 1<<(8*max(len(text)-8, 0)) - 1},
	}
	key, isKey := f.scanner.unescape(data[quote+1 : keyEnd-1])
	if slot, ok := f.slots[string(key)]; ok && isKey {
		l.slot = slot
	}
	f.leads[l.text] = l
	return l
}

// skipPlainString is skipString for padded data. It takes only ASCII with no escape.
func skipPlainString(data []byte, i int) int {
	for i++; ; i += 8 {
		word := binary.LittleEndian.Uint64(data[i : i+8])
		if found := specials(word) | word&highBits; found != 0 {
			i += bits.TrailingZeros64(found) / 8
			if data[i] != '"' {
				return invalid
			}
			return i + 1
		}
	}
}

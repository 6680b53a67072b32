package control

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/galestream/gale/internal/wire"
)

// The limits of a tap.
const (
	// MaxTapCount bounds the tuples of one call, and MaxTapRate those that it takes in a second.
	MaxTapCount = 100
	MaxTapRate  = 100
	// MinTapWait keeps back-to-back calls within MaxTapRate.
	MinTapWait = 100 * time.Millisecond
	MaxTapWait = 30 * time.Second
	// MaxTaps bounds those that are open in one worker.
	MaxTaps = 8
)

// TapPath is where a worker answers with up to count Tapped tuples of a component, sampled over the time wait. It answers
// 429 if it has MaxTaps open.
func TapPath(component string, count int, wait time.Duration) string {
	return "/tap?" + url.Values{"component": {component}, "count": {strconv.Itoa(count)}, "wait": {wait.String()}}.Encode()
}

// Tapped is a sampled tuple.
type Tapped struct {
	Time   time.Time `json:"time"`
	Task   int       `json:"task"`
	Stream string    `json:"stream"`
	Fields []string  `json:"fields"`
	// Values are as ValueText gives them.
	Values []string `json:"values"`
}

// ValueText returns a checked value as JSON, with escapes for all that a terminal would not simply print. Text of
// more than limit bytes is cut short and ends in an ellipsis, which for a string is within its quotes.
func ValueText(value []byte, limit int) string {
	var encoded bytes.Buffer
	enc := json.NewEncoder(&encoded)
	enc.SetEscapeHTML(false)
	if enc.Encode(finite(wire.ToAny(value))) != nil {
		return `"?"`
	}
	whole := strings.TrimSuffix(encoded.String(), "\n")
	var text strings.Builder
	// escape counts the characters to come of an escape, which must not be cut.
	escape := 0
	for i, r := range whole {
		switch {
		case escape > 0:
			escape--
		case text.Len() >= limit && i < len(whole)-1 && whole[0] == '"':
			return text.String() + `…"`
		case text.Len() >= limit && i < len(whole)-1:
			return text.String() + "…"
		case r == '\\' && whole[i+1] == 'u':
			escape = 5
		case r == '\\':
			escape = 1
		}
		if unicode.IsGraphic(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// Package events is the vocabulary of the cluster's timeline. The state machine records each event as facts, which are
// data. The API puts them into words when it is asked, so the words can change and the replicated state does not.
package events

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Code names a kind of fact. Codes, and the order of each one's arguments, are a stored format.
type Code string

// Fact is something that happened, or a cause of it.
type Fact struct {
	Code Code     `json:"code"`
	Args []string `json:"args,omitempty"`
	// Link is set in a fact about a link.
	Link *Link `json:"link,omitempty"`
}

// maxText bounds an argument, and the words for a cause, in bytes.
const maxText = 500

// With returns a fact with some arguments. One that is a Link becomes the fact's Link.
func (c Code) With(args ...any) Fact {
	f := Fact{Code: c}
	for _, arg := range args {
		if link, isLink := arg.(Link); isLink {
			f.Link = &link
		} else {
			f.Args = append(f.Args, fmt.Sprint(arg))
		}
	}
	return f
}

// Shortened returns the fact with its long arguments cut short.
func (f Fact) Shortened() Fact {
	f.Args = slices.Clone(f.Args)
	for i, arg := range f.Args {
		f.Args[i] = shorten(arg)
	}
	return f
}

func shorten(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

// Link is a connection between two nodes, or between two workers.
type Link struct {
	Ends [2]End `json:"ends"`
	// FromLeader says that the first end is the leader.
	FromLeader bool `json:"from_leader,omitempty"`
}

// End is a node, by its name, or a worker on it.
type End struct {
	Node   string `json:"node"`
	Worker int    `json:"worker,omitempty"`
	Addr   string `json:"addr,omitempty"`
}

func (l Link) String() string {
	if l.FromLeader {
		return fmt.Sprintf("the link between the leader, %v, and %v", l.Ends[0], l.Ends[1])
	}
	return fmt.Sprintf("the link between %v and %v", l.Ends[0], l.Ends[1])
}

func (e End) String() string {
	if e.Worker == 0 {
		return e.Node
	}
	return fmt.Sprintf("worker %d on %s (%s)", e.Worker, e.Node, e.Addr)
}

// Wording has sentences by code. For a code that it lacks, that of Current applies. In a sentence, $1 is the first argument,
// ${1 worker} is a count of workers, and $topology, $node and $link are what the event is about.
type Wording map[Code]string

// Describe returns the words for what happened to a topology or a node, and for why it did.
func (w Wording) Describe(topology, node string, what Fact, why []Fact) (text, cause string) {
	var causes []string
	for _, f := range why {
		causes = append(causes, w.sentence(topology, node, f))
	}
	slices.Sort(causes)
	return w.sentence(topology, node, what), shorten(strings.Join(slices.Compact(causes), "; "))
}

func (w Wording) sentence(topology, node string, f Fact) string {
	sentence, known := w[f.Code]
	if !known {
		sentence, known = Current[f.Code]
	}
	if !known {
		// A newer version of Gale recorded it.
		return strings.Join(append([]string{string(f.Code)}, f.Args...), " ")
	}
	names := map[string]string{"topology": topology, "node": node, "link": fmt.Sprint(f.Link)}
	for i, arg := range f.Args {
		names[strconv.Itoa(i+1)] = arg
	}
	return os.Expand(sentence, func(variable string) string {
		name, noun, isCount := strings.Cut(variable, " ")
		switch value := names[name]; {
		case !isCount:
			return value
		case value == "1":
			return "1 " + noun
		default:
			return value + " " + noun + "s"
		}
	})
}

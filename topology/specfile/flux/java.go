package flux

import (
	"errors"
	"strings"

	"github.com/galestream/gale/topology/specfile"
)

// The classes that need no Java.
const (
	shellSpout = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"
	shellBolt  = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt"
)

// replacements says what to use for the classes whose own names have one of some words. The first match applies.
var replacements = []struct {
	kind   string
	words  []string
	advice string
}{
	{"spout", []string{"DRPC"}, "use the `drpc` spout in a Gale spec"},
	{"bolt", []string{"ReturnResults"}, "use the `return` bolt in a Gale spec"},
	{"spout", []string{"Kafka"}, "use the `kafka` spout in a Gale spec"},
	{"bolt", []string{"Kafka"}, "use the `kafka` bolt in a Gale spec"},
	{"bolt", []string{"JdbcInsert"}, "for PostgreSQL, use the `postgres` bolt in a Gale spec"},
	{"bolt", []string{"RedisStore"}, "use the `redis` bolt in a Gale spec"},
	{"spout", []string{"Hdfs", "File"}, "use the `file` spout in a Gale spec"},
	{"spout", []string{"TestWord", "RandomSentence"}, "use the `file` spout for text or the `sequence` spout for numbers, in a Gale spec"},
	{"spout", []string{"Integer", "Sequence"}, "use the `sequence` spout in a Gale spec"},
	{"bolt", []string{"WordCount"}, "use the `count` bolt in a Gale spec"},
	{"bolt", []string{"SplitSentence"}, "use the `split` bolt in a Gale spec"},
	{"bolt", []string{"Hdfs", "File"}, "use the `file` bolt in a Gale spec"},
	{"bolt", []string{"LogInfo", "Print"}, "use the `log` bolt in a Gale spec, or set topology.debug to log every emit"},
}

// refuseJava lists every spout and bolt that is not a shell wrapper, so that one try shows all there is to port.
func (t *translator) refuseJava() error {
	var all []error
	refuse := func(list []*object, kind, wrapper string) {
		for _, o := range list {
			switch o.ClassName {
			case wrapper:
			case shellSpout, shellBolt:
				all = append(all, o.at.Errorf("%s is not a %s; use %s", shortName(o.ClassName), kind, wrapper))
			default:
				all = append(all, javaError(o.at, replacement(o.ClassName, kind, wrapper)))
			}
		}
	}
	refuse(t.spouts, "spout", shellSpout)
	refuse(t.bolts, "bolt", shellBolt)
	return errors.Join(all...)
}

func replacement(class, kind, wrapper string) string {
	for _, c := range replacements {
		for _, word := range c.words {
			if c.kind == kind && strings.Contains(shortName(class), word) {
				return c.advice
			}
		}
	}
	return "port it to a `shell` " + kind + ", which is " + wrapper + ", or to a " + kind + " in Go"
}

// javaError returns the error for an object that needs Java.
func javaError(at specfile.Value, advice string) error {
	var keys map[string]specfile.Value
	var class string
	if at.Decode(&keys) != nil || keys["className"].Decode(&class) != nil || class == "" {
		return at.Errorf("this is for Java, which Gale does not run; %s", advice)
	}
	return keys["className"].Errorf("%.200s is a Java class, which Gale cannot run; %s", class, advice)
}

func shortName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
)

func TestEveryFlagForADurationTakesDays(t *testing.T) {
	for _, line := range []string{"tap job split --for", "profile job --for", "dev --restart-after", "chaos --duration", "chaos --patience", "drain node --timeout"} {
		words := strings.Fields(line)
		flag := strings.TrimPrefix(words[len(words)-1], "--")
		if c, err := parse(append(words, "1d12h")...); err != nil || c.Duration(flag) != 36*time.Hour {
			t.Errorf("%s: %v", line, err)
		}
		if _, err := parse(append(words, "soon")...); !strings.Contains(fmt.Sprint(err), "not a duration") {
			t.Errorf("%s soon: got %v", line, err)
		}
	}
	for text, want := range map[string]time.Duration{"1d": 24 * time.Hour, "90": 90 * time.Second, "0": 0, "1.5": 1500 * time.Millisecond} {
		if c, err := parse("kill", "job", "-w", text); err != nil || *durationOf(c, "wait") != want {
			t.Errorf("-w %s: %v", text, err)
		}
	}
	if c, err := parse("dev"); err != nil || c.Duration("restart-after") != 5*time.Second {
		t.Errorf("the default is lost: %v", err)
	}
	for _, command := range newApp(Config{}).Commands {
		for _, flag := range command.Flags {
			if _, ok := flag.(*cli.DurationFlag); ok {
				t.Errorf("gale %s --%s takes no days; use durationFlag", command.Name, flag.Names()[0])
			}
		}
	}
}

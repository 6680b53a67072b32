package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	// enterScreen switches to the alternate screen, hides the cursor and stops long lines from wrapping.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	// quitKeys are q, Ctrl-C, Ctrl-D and Ctrl-\.
	quitKeys = "qQ\x03\x04\x1c"
)

func hasScreen() bool { return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" }

// takeScreen takes over the terminal until restore is called. Any of the quitKeys calls quit.
func takeScreen(quit func()) (restore func()) {
	keyboard := int(os.Stdin.Fd())
	before, err := term.MakeRaw(keyboard)
	if err == nil {
		// A read of the terminal cannot be cancelled, so this may last as long as the process.
		go func() {
			defer quit()
			for key := make([]byte, 1); !strings.Contains(quitKeys, string(key)); {
				if _, err := os.Stdin.Read(key); err != nil {
					return
				}
			}
		}()
	}
	fmt.Print(enterScreen)
	return func() {
		fmt.Print(leaveScreen)
		if err == nil {
			_ = term.Restore(keyboard, before) // it fails only if the terminal has gone
		}
	}
}

func screenSize() (width, height int) {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// draw replaces what is on the screen with as much of some printable text as fits.
func draw(text string) {
	width, height := screenSize()
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if len(lines) > height {
		lines = append(lines[:height-1], "… and "+counted(len(lines)-height+1, "more line"))
	}
	for i, line := range lines {
		lines[i] = fmt.Sprintf("\x1b[K%.*s", width, line)
	}
	fmt.Print("\x1b[H", strings.Join(lines, "\r\n"))
	if len(lines) < height {
		fmt.Print("\r\n\x1b[J")
	}
}

// wrapped breaks a sentence at spaces, and indents all but its first line.
func wrapped(text string, width int) string {
	var lines []string
	for _, word := range strings.Fields(text) {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = append(lines, word)
		case len([]rune(lines[last]+" "+word)) <= width:
			lines[last] += " " + word
		default:
			lines = append(lines, "  "+word)
		}
	}
	return strings.Join(lines, "\n")
}

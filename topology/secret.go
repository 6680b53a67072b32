package topology

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Secret is a setting, such as a password, that Gale never shows. One of its fields is set. In a spec file it
// is {env: NAME}, {file: PATH} or the text itself.
type Secret struct {
	// Env names a variable in the environment of the nodes.
	Env string `json:"env,omitempty"`
	// File is the absolute path of a file on the nodes. Trailing newlines are ignored.
	File string `json:"file,omitempty"`
	// Text is the secret itself.
	Text string `json:"-"`
}

// IsZero reports whether the setting was left out.
func (s Secret) IsZero() bool { return s == Secret{} }

// Check says what is wrong with the way that a secret is given, without reading it.
func (s Secret) Check() error {
	switch {
	case s != Secret{Env: s.Env} && s != Secret{File: s.File} && s != Secret{Text: s.Text}:
		return errors.New("give env or file, not both")
	case s.File != "" && !filepath.IsAbs(s.File):
		return fmt.Errorf("%.200q is a relative path; a secret's file is on the nodes, so its path must be absolute", s.File)
	}
	return nil
}

// Reveal reads the secret, which is "" if the setting was left out. Call it when a task opens, not in Declare,
// which also runs where the job is submitted.
func (s Secret) Reveal() (string, error) {
	if err := s.Check(); err != nil {
		return "", err
	}
	switch {
	case s.Env != "":
		if text, ok := os.LookupEnv(s.Env); ok {
			return text, nil
		}
		return "", fmt.Errorf("the environment variable %s is not set on this node", s.Env)
	case s.File != "":
		data, err := os.ReadFile(s.File)
		return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), err
	}
	return s.Text, nil
}

// Format prints where the secret is, and never what it is.
func (s Secret) Format(f fmt.State, _ rune) {
	switch {
	case s.Env != "":
		_, _ = fmt.Fprintf(f, "{env: %s}", s.Env)
	case s.File != "":
		_, _ = fmt.Fprintf(f, "{file: %s}", s.File)
	default:
		_, _ = fmt.Fprint(f, "(hidden)")
	}
}

// Sealed is a component's settings, encrypted under the cluster's secret.
type Sealed []byte

// Sealed returns the first component whose settings are sealed, or nil.
func (s *Spec) Sealed() *Component {
	for c := range s.Components() {
		if c.Sealed != nil {
			return c
		}
	}
	return nil
}

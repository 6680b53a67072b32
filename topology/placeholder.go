package topology

import (
	"fmt"
	"os"

	"github.com/galestream/gale/topology/internal/placeholder"
)

// checkPlaceholders refuses a placeholder in a setting that would take it literally.
func (b *Builder) checkPlaceholders() error {
	for _, n := range b.spouts {
		if err := n.checkPlaceholders("spout", n.code); err != nil {
			return err
		}
	}
	for _, n := range b.bolts {
		if err := n.checkPlaceholders("bolt", n.code); err != nil {
			return err
		}
	}
	return nil
}

func (n *node[Self]) checkPlaceholders(role string, settings any) error {
	// A path from filepath.Abs starts with the working directory, which the user did not write.
	workDir, _ := os.Getwd()
	found := placeholder.Find(settings, n.literal, workDir)
	if found == nil {
		return nil
	}
	path := fmt.Sprintf("%s %q.with.%s", role, n.spec.ID, found.Key)
	return faultf(path, "%s. If the text is meant as it is, call Literal(%q) on the %s", found.Problem, found.Key, role)
}

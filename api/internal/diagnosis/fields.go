package diagnosis

import (
	"fmt"

	"github.com/galestream/gale/api/types"
)

// maxMissing bounds the fields of one component that get a finding each.
const maxMissing = 5

// missingFields reports the listed fields that no record has had. One that may just be rare is only a remark.
func (e *analysis) missingFields() {
	for c := range e.Spec.Components() {
		missing := e.Components[c.ID].MissingFields(c)
		for i, m := range missing {
			if i == maxMissing && len(missing) > i+1 {
				e.find(m.Mistake, types.FindingMissingField, c.ID, "%s has %d more fields that no record has, such as %.200q", c.ID, len(missing)-i, m.Field)
				break
			}
			nearest := ""
			if m.Nearest != "" {
				nearest = fmt.Sprintf("; the nearest key that they have is %.200q", m.Nearest)
			}
			e.find(m.Mistake, types.FindingMissingField, c.ID, "%s lists the field %.200q, which none of its records has had%s", c.ID, m.Field, nearest)
		}
	}
}

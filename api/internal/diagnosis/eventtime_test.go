package diagnosis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/internal/diagnosis"
	"github.com/galestream/gale/internal/state"
)

func TestASplitThatABackfillHasYetToReadIsNamedAndIsNoTrouble(t *testing.T) {
	f := healthy()
	f.Spec.Bolts[0].EventTime, f.Spec.Spouts[0].EventTime = f.Spec.Spouts[0].EventTime, nil
	at := stand(f, "parse", time.Hour, time.Minute)
	at.Watermark, at.Behind = state.Never, "march.log of lines"
	findings := diagnosis.Of(*f)
	const want = "parse (march.log of lines) holds back event time in count: it has not been read yet"
	if last := findings[len(findings)-1]; last.Trouble || !strings.HasPrefix(last.Text, want) {
		t.Fatalf("got %+v", findings)
	}
}

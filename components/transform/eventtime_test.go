package transform_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

func TestAZoneThatComesAfterDateIsRefused(t *testing.T) {
	for expr, refused := range map[string]bool{`date("2025-03-01 09:00")`: true, `date(string(n))`: true, `"2025-03-01 09:00"`: false} {
		b := topology.New("times")
		b.UseSpout("numbers", sequence.Spout{Count: new(int64(1))})
		b.UseBolt("map", transform.Map{Fields: []transform.Field{{Name: "at", Expr: expr}}}).Shuffle("numbers").EventTime(topology.EventTime{Field: "at", Zone: "Europe/Paris"})
		built, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		_, err = local.Run(t.Context(), built, local.Options{Log: slog.New(slog.DiscardHandler)})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "pass them to date") {
			t.Errorf("%s gave %v", expr, err)
		}
	}
}

package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/topology"
)

var (
	typedFields = []string{"id", "price", "total"}
	fieldTypes  = map[string]string{"id": "text", "price": "decimal"}
)

const typedRecord = `{"id":7,"price":"19.90","total":12345678901234567.80}`

func wantTypedRecord(t *testing.T, in topology.Tuple) {
	if got := fmt.Sprintf("%q %v %v", in.String("id"), in.Field("price").Exact(), in.Field("total").Exact()); got != `"7" 19.90 12345678901234567.80` {
		t.Errorf("got %s", got)
	}
}

func TestPostedRecordsTakeTheirDeclaredTypes(t *testing.T) {
	t.Parallel()
	p := startIngest(t, topology.Config{}, web.Ingest{Fields: typedFields, Types: fieldTypes}, func(in topology.Tuple, _ topology.Output) error {
		wantTypedRecord(t, in)
		return nil
	})
	p.want(http.StatusOK, `"records":1`, typedRecord)
	p.want(http.StatusBadRequest, "is not a number", typedRecord+`{"price":"free"}`)
}

func TestAPostedRecordWithABadEventTimeIsNotConfirmed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings        topology.EventTime
		types           map[string]string
		good, bad, want string
	}{
		{topology.EventTime{}, nil, `1896091200000`, `1896091200`, "unit"},
		{topology.EventTime{}, map[string]string{"at": "int"}, `null`, `"1896091200"`, "unit"},
		{topology.EventTime{Unit: "s"}, nil, `1896091200`, `[1896091200]`, "not of the type time"},
		{topology.EventTime{Format: "02/01/2006"}, nil, `"31/01/2030"`, `"01/31/2030"`, "does not fit the format"},
		{topology.EventTime{Format: "02/01/2006"}, map[string]string{"at": "time"}, `"31/01/2030"`, `"01/31/2030"`, "does not fit the format"},
	} {
		c.settings.Field = "at"
		b := topology.New("times")
		b.UseSpout("in", web.Ingest{Name: "events", Fields: []string{"id", "at"}, Types: c.types}).EventTime(c.settings)
		b.BoltFunc("out", func(topology.Tuple, topology.Output) error { return nil }).Shuffle("in")
		p := startPosting(t, b)
		p.want(http.StatusOK, `"records":1`, `{"at":`+c.good+`}`)
		p.want(http.StatusBadRequest, c.want, `{"at":`+c.good+`} {"at":`+c.bad+`}`)
	}
}

func TestAFeedsRecordsTakeTheirDeclaredTypes(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Last-Event-ID") != "" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		stream(w, "retry: 10\nid: 1\ndata: "+typedRecord+"\n\nid: 2\ndata: {\"price\":\"free\"}\n\n")
	})
	b := topology.New("feed")
	b.UseSpout("in", web.Feed{URL: secretURL(server), Fields: typedFields, Types: fieldTypes})
	b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error { wantTypedRecord(t, in); return nil }).Shuffle("in")
	result := complete(t, b)
	if result.Counts["out"].Executed != 1 || result.Dead != 1 || !strings.Contains(result.DeadLetters[0].Error, `field "price": "free" is not a number`) {
		t.Errorf("got %+v", result)
	}
}

func TestTypesNeedFields(t *testing.T) {
	if _, err := (web.Ingest{Name: "in", Types: fieldTypes}).Declare(nil); err == nil || !strings.HasPrefix(err.Error(), "with.types: ") {
		t.Errorf("got %v", err)
	}
}

package transform_test

import (
	"testing"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/jobtest"
)

func TestJSONTypesItsFields(t *testing.T) {
	parser := transform.JSON{Fields: []string{"id", "user.age"}, Types: map[string]string{"id": "text", "user.age": "int"}}
	d := bolttest.Open(t, parser, jobtest.From("a", "line"))
	wantEmit(t, d, d.Feed(`{"id":1.50,"user":{"age":"36"}}`), "default", "1.50", int64(36))
	wantBad(t, d, d.Feed(`{"user":{"age":true}}`), `field "user.age": true is not a number`)
}

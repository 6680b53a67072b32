package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func TestDeclareNamesTheSettingAtFault(t *testing.T) {
	for want, change := range map[string]func(*Bolt, *topology.Input){
		"with.url:":           func(b *Bolt, _ *topology.Input) { b.URL = topology.Secret{} },
		"with.password:":      func(b *Bolt, _ *topology.Input) { b.Password.File = "relative" },
		"with.table:":         func(b *Bolt, _ *topology.Input) { b.Table = ".t" },
		"with.schema:":        func(b *Bolt, _ *topology.Input) { b.Schema = strings.Repeat("s", 64) },
		"with.columns:":       func(b *Bolt, _ *topology.Input) { b.Columns = map[string]string{"k": "missing"} },
		"with.key:":           func(b *Bolt, _ *topology.Input) { b.Key = []string{"k", "k"} },
		"with.version:":       func(b *Bolt, _ *topology.Input) { b.Version = "k" },
		"inputs[0].grouping:": func(_ *Bolt, in *topology.Input) { in.Fields = []string{"v"} },
		"<nil>":               func(b *Bolt, in *topology.Input) { b.Version, in.Grouping = "v", topology.Shuffle },
	} {
		b := Bolt{URL: topology.Secret{Env: "URL"}, Table: "t", Key: []string{"k"}}
		in := topology.Input{From: "rows", Grouping: topology.ByFields, Fields: []string{"k"}}
		change(&b, &in)
		if _, err := b.Declare([]topology.Source{{Input: in, Available: []string{"k", "v"}}}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestAURLMustNameItsHostsAndIsNeverQuoted(t *testing.T) {
	for address, good := range map[string]bool{
		"postgres://u:hunter2@127.0.0.1/db": true, "postgresql://[::1]:1,127.0.0.1:2": true, "postgres:///db?host=/sockets": true,
		"": false, "password=hunter2": false, "postgres:///db": false, "postgres://u:hunter2@:5432/db": false, "postgres://127.0.0.1,/db": false,
		"postgres://127.0.0.1?host=": false, "postgres://u:1/hunter2@127.0.0.1": false, "postgres://u:a@hunter2@127.0.0.1": false,
		"postgres://u:hunter2%@127.0.0.1": false, "postgres://127.0.0.1?sslmode=hunter2": false,
	} {
		if _, err := (Bolt{URL: topology.Secret{Text: address}}).config(); (err == nil) != good || topology.IsFatal(err) == good || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestASecretThatIsMissingIsWaitedFor(t *testing.T) {
	b := Bolt{URL: topology.Secret{File: filepath.Join(t.TempDir(), "url")}, Table: "t"}
	if _, err := jobtest.UseBolt(b, jobtest.From("rows", "n")); !errors.Is(err, fs.ErrNotExist) || topology.IsFatal(err) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyARowsOwnFaultIsBlamedOnIt(t *testing.T) {
	for want, codes := range map[errorClass]string{
		outage:    "08006 2200H 25006 25P03 40001 40P01 53100 53300 55P03 57P01 57P03 58030 XX001",
		setup:     "28P01 3D000 42501 42703 42P01 42P10",
		violation: "23502 23503 23505 23514 23P01",
		suspect:   "21000 22001 22003 22021 22P02 44000 54000 57014 P0001 XX000",
	} {
		for code := range strings.FieldsSeq(codes) {
			if got := classify(fmt.Errorf("writing: %w", &pgconn.PgError{Code: code, SeverityUnlocalized: "ERROR"})); got != want {
				t.Errorf("%s: got %d, want %d", code, got, want)
			}
			if got := classify(&pgconn.PgError{Code: code, SeverityUnlocalized: "ERROR", Routine: "exec_stmt_raise"}); got != suspect {
				t.Errorf("%s from a trigger: got %d", code, got)
			}
		}
	}
}

func TestAStatementHasNoKeyTwiceAndFitsTheProtocol(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := layout{columns: make([]string, rapid.IntRange(1, maxColumns).Draw(t, "columns")), key: []int{0}}
		keys := rapid.SliceOfN(rapid.Byte(), 1, 100).Draw(t, "keys")
		var rows []row
		for _, key := range keys {
			rows = append(rows, row{entry: entry{key: int32(key)}})
		}
		n := (&table{layout: l}).oneStatement(rows)
		full := n == len(keys) || (n+1)*len(l.columns) > maxParameters || slices.Contains(keys[:n], keys[n])
		if !full || n*len(l.columns) > maxParameters || len(slices.Compact(slices.Sorted(slices.Values(keys[:n])))) != n {
			t.Fatalf("it takes %d", n)
		}
	})
}

// releasedRows is what 215fff7 stores for a tuple from a, one from b, and another from a.
const releasedRows = "\x01\x000" + `{"source":"a","stream":"default","fields":["x"]}` + "\x01\x01" +
	"\x014" + `{"source":"b","stream":"default","fields":["x","y"]}` + "\x03\x02\xa1z" + "\x00\x01\x03"

func TestRowsAreStoredAsTheyWereReleased(t *testing.T) {
	d, err := jobtest.Bolt(func(topology.Task) (topology.Bolt, error) {
		return sink.NewWriteAhead(&publisher{writer: new(writer)}), nil
	},
		jobtest.From("a", "x"), jobtest.From("b", "x", "y"), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		d.FeedFrom("a", topology.DefaultStream, 1)
		d.FeedFrom("b", topology.DefaultStream, 2, "z")
		d.FeedFrom("a", topology.DefaultStream, 3)
		if data, err := d.Instance().(topology.Committer).Prepare(); err != nil || string(data) != releasedRows {
			t.Fatalf("it stores %q, %v", data, err)
		}
	}
	var all []string
	tuples, err := load([]byte(releasedRows))
	for i := 0; err == nil && i < len(tuples.places); i++ {
		s := tuples.at(i)
		all = append(all, fmt.Sprint(s.Source, s.Fields, s.Packed))
	}
	if err != nil || !slices.Equal(all, []string{"a[x]\x01", "b[x y]\x02\xa1z", "a[x]\x03"}) {
		t.Fatalf("it loads %q, %v", all, err)
	}
}

// FuzzLiteral checks that no text becomes NULL, and that a quoted item is found again whatever it holds.
func FuzzLiteral(f *testing.F) {
	for _, seed := range []string{"", `[0:1]={a,"b\"}`, "[2031-05-02,)", "24:00", "-1h30m"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for name, b := range baseTypes {
			if written, err := b.scalarText(value.OfText(text)); written == nil && err == nil {
				t.Fatalf("it is NULL in a column of %s", name)
			}
		}
		for items, format := range map[*regexp.Regexp]string{arrayElement: "{%s,NULL}", rangeBound: "[%s,)"} {
			literal := fmt.Appendf(nil, format, appendQuoted(nil, text))
			var found []string
			got, err := rewriteLiteral(value.OfText(literal), items, func(s value.Scalar) ([]byte, error) {
				found = append(found, string(plainText(s)))
				return plainText(s), nil
			})
			if err != nil || string(got) != string(literal) || !slices.Equal(found, []string{string(text)}) {
				t.Fatalf("%q became %q, %v, with the items %q", literal, got, err, found)
			}
		}
	})
}

func FuzzStoredRows(f *testing.F) {
	f.Add([]byte(releasedRows))
	f.Fuzz(func(t *testing.T, data []byte) {
		tuples, err := load(data)
		for i := 0; err == nil && i < len(tuples.places); i++ {
			_, _ = new(unpacker).unpack(tuples.record(i))
		}
		if err != nil && !topology.IsFatal(err) {
			t.Fatal(err)
		}
	})
}

// Package postgres has a bolt that inserts or upserts tuples into a PostgreSQL table.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Bolt writes each tuple as a row. In a topology that takes checkpoints each row is written exactly once, when its
// checkpoint is committed. In any other a tuple is acked once its transaction is.
type Bolt struct {
	URL      topology.Secret     `json:"url" place:"url" doc:"Required. The database, as postgres://user@host:5432/database or as host=... dbname=..., with libpq's parameters. It must name the host"`
	Password topology.Secret     `json:"password,omitzero" doc:"The password, in place of one in the URL"`
	TLS      *tlsconfig.Settings `json:"tls,omitempty" doc:"Requires TLS, and verifies the server. By default the URL's sslmode decides"`
	Table    string              `json:"table" place:"name" doc:"Required. The table, as name or schema.name, in its exact case and with no quotes. It must exist"`
	Schema   string              `json:"schema,omitempty" place:"name" doc:"The table's schema. With this set, a dot in table is part of the name. By default the search path decides"`
	Columns  map[string]string   `json:"columns,omitempty" doc:"The columns to write, each with the field that fills it. By default every field goes to the column of its name"`
	Key      []string            `json:"key,omitempty" doc:"The columns of a primary key or unique index. A row whose key is there already updates the other columns. By default rows are only inserted"`
	Version  string              `json:"version,omitempty" doc:"With key, a column that never decreases, such as a time or a running total. A row with a lower value than the stored one is skipped. By default the last row wins"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Inserts or upserts each tuple as a row of a PostgreSQL table, in batches, and exactly once in a topology with checkpoints. It emits nothing."
}

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	if b.URL.IsZero() {
		return topology.Declaration{}, setting.Errorf("url", "a postgres bolt needs the database's URL, such as postgres://user@host:5432/database")
	}
	given, _ := parseParameters(b.URL.Text) // the task refuses a URL that is malformed
	_, err := b.layout(inputs)
	return topology.Declaration{}, cmp.Or(setting.Wrap("url", cmp.Or(b.URL.Check(), given.check())), setting.Wrap("password", b.Password.Check()), b.TLS.Check(), err)
}

// layout is what the settings say about the table.
type layout struct {
	// schema may be empty.
	schema, table string
	// columns are filled from fields, one for one. key has indexes into both.
	columns, fields []string
	key             []int
	version         string
}

func (b Bolt) layout(inputs []topology.Source) (layout, error) {
	l := layout{schema: b.Schema, table: b.Table, version: b.Version}
	if schema, table, qualified := strings.Cut(b.Table, "."); qualified && b.Schema == "" {
		l.schema, l.table = schema, table
		if err := checkName("table", schema); err != nil {
			return l, err
		}
	}
	if err := cmp.Or(checkName("table", l.table), checkName("schema", cmp.Or(b.Schema, l.table))); err != nil {
		return l, err
	}
	columns := b.Columns
	if len(columns) == 0 {
		columns = map[string]string{}
		for _, in := range inputs {
			for _, field := range in.Available {
				columns[field] = field
			}
		}
	}
	for _, column := range slices.Sorted(maps.Keys(columns)) {
		if err := cmp.Or(checkName("columns", column), setting.CheckField(inputs, "columns", columns[column])); err != nil {
			return l, err
		}
		l.columns, l.fields = append(l.columns, column), append(l.fields, columns[column])
	}
	if len(l.columns) == 0 || len(l.columns) > maxColumns {
		return l, setting.Errorf("columns", "there are %d columns to write; there must be from 1 to %d", len(l.columns), maxColumns)
	}
	var keyFields []string
	for _, column := range b.Key {
		i := slices.Index(l.columns, column)
		if i < 0 || slices.Contains(l.key, i) {
			return l, setting.Errorf("key", "%.100q is named twice, or is not among the columns that are written, %q", column, l.columns)
		}
		l.key, keyFields = append(l.key, i), append(keyFields, l.fields[i])
	}
	switch {
	case b.Version != "" && (len(b.Key) == 0 || !slices.Contains(l.columns, b.Version) || slices.Contains(b.Key, b.Version)):
		return l, setting.Errorf("version", "it needs a key, and must be another of the columns that are written, %q", l.columns)
	case len(b.Key) > 0 && len(b.Key) < len(l.columns) && b.Version == "":
		return l, setting.CheckOrder(inputs, keyFields)
	}
	return l, nil
}

// These are PostgreSQL's limits. It would cut a longer name short without an error.
const (
	maxName    = 63
	maxColumns = 1600
)

func checkName(settingName, name string) error {
	if name == "" || len(name) > maxName || strings.Contains(name, "\x00") {
		return setting.Errorf(settingName, "%.100q is not a name in PostgreSQL, which has 1 to %d bytes and no NUL", name, maxName)
	}
	return nil
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) { return b.open(task, defaultTiming) }

func (b Bolt) open(task topology.Task, t timing) (topology.Bolt, error) {
	l, err := b.layout(graph.Inputs(task))
	if err != nil {
		return nil, topology.Fatal(err)
	}
	_, err = b.config()
	if errors.As(err, new(variableError)) {
		return nil, retry.IfRestarted(task, err)
	} else if err != nil {
		return nil, err
	}
	exactlyOnce := task.Spec().Checkpoints()
	w := &writer{session: &session{task: task, config: b.config, layout: l, timing: t, needsMarkers: exactlyOnce}}
	w.watching, w.stopWatching = context.WithCancel(task.Context())
	// Wrong settings show at once. A database that is down is waited for only when there is something to write.
	err = w.connect(task.Context())
	if topology.IsFatal(err) {
		return nil, err
	}
	task.Report(err)
	if exactlyOnce {
		return newPublisher(w), nil
	}
	// A transaction has its price, so it takes several batches if they have gathered.
	return sink.NewDatabaseOf(task, newAppender(w), sink.Limit{Tuples: 4 * sink.DatabaseBatch.Tuples, Bytes: sink.DatabaseBatch.Bytes}), nil
}

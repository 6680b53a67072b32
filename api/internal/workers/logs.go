package workers

import (
	"cmp"
	"encoding/base64"
	"encoding/json"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/logs"
)

// Logs gives log lines of all a topology's workers.
func Logs(c *rest.Call) (any, error) {
	q := c.Query()
	limit, after, component := q.Int("limit", rest.DefaultPage, 0, rest.MaxPage), readCursor(q), q.Get("component")
	t, err := c.Topology()
	if err := cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	if component != "" && t.Spec.Component(component) == nil {
		return nil, unknownComponent(t, component)
	}
	page := c.Node.Logs.Read(c.Context(), logs.Query{Topology: t.ID, Component: component, Limit: limit}, after)
	cursor, err := json.Marshal(page.Cursor)
	reply := types.Logs{Lines: []types.LogLine{}, Cursor: base64.RawURLEncoding.EncodeToString(cursor), More: page.More, Missing: page.Missing}
	for _, e := range page.Entries {
		reply.Lines = append(reply.Lines, types.LogLine{
			Time: e.Time, Level: view.LogLevel(e.Level), Node: e.Node, Worker: e.Worker, Component: e.Component, Task: e.Task, Message: e.Message, Details: e.Details,
		})
	}
	return reply, err
}

func readCursor(q *rest.Query) *logs.Cursor {
	if q.Get("after") == "" {
		return nil
	}
	cursor := new(logs.Cursor)
	if data, err := base64.RawURLEncoding.DecodeString(q.Get("after")); err != nil || json.Unmarshal(data, cursor) != nil {
		q.Reject("after", "the cursor of an earlier reply")
	}
	return cursor
}

// LogLevel gives the log level of a topology's workers.
func LogLevel(c *rest.Call) (any, error) {
	t, err := c.Topology()
	if err != nil {
		return nil, err
	}
	return types.LogLevel{Level: view.LogLevel(t.LogLevel)}, nil
}

// SetLogLevel changes the log level of a topology's workers.
func SetLogLevel(c *rest.Call) (any, error) {
	var wanted types.LogLevel
	body, err := c.ReadJSON(&wanted, `{"level": "debug"}`)
	level, levelErr := rest.ParseLogLevel(wanted.Level)
	if err := cmp.Or(err, levelErr); err != nil {
		return nil, err
	}
	_, err = c.Commit(fsm.Command{SetLogLevel: &fsm.SetLogLevel{Name: c.PathValue("name"), Level: level}}, body)
	return types.LogLevel{Level: view.LogLevel(level)}, err
}

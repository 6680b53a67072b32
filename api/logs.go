package api

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/logs"
	"github.com/galestream/gale/internal/strictjson"
)

func (s *server) logs(c call) (int, any, error) {
	limit, limitErr := c.number("limit", defaultPage, maxPage)
	after, cursorErr := parseCursor(c.URL.Query().Get("after"))
	if err := cmp.Or(limitErr, cursorErr); err != nil {
		return 0, nil, err
	}
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	component := c.URL.Query().Get("component")
	if component != "" && t.Spec.Component(component) == nil {
		return 0, nil, failf(http.StatusNotFound, "%s has no component %.80q; there are %s", t.Spec.Name, component, strings.Join(t.Spec.ComponentIDs(), ", "))
	}
	page := s.Node.Logs.Read(c.Context(), logs.Query{Topology: t.ID, Component: component, Limit: limit}, after)
	cursor, err := json.Marshal(page.Cursor)
	view := types.Logs{Lines: []types.LogLine{}, Cursor: base64.RawURLEncoding.EncodeToString(cursor), More: page.More, Missing: page.Missing}
	for _, e := range page.Entries {
		view.Lines = append(view.Lines, types.LogLine{
			Time: e.Time, Level: levelName(e.Level), Node: e.Node, Worker: e.Worker, Component: e.Component, Task: e.Task, Message: e.Message, Details: e.Details,
		})
	}
	return http.StatusOK, view, err
}

func parseCursor(text string) (*logs.Cursor, error) {
	if text == "" {
		return nil, nil
	}
	cursor := new(logs.Cursor)
	if data, err := base64.RawURLEncoding.DecodeString(text); err != nil || json.Unmarshal(data, cursor) != nil {
		return nil, failf(http.StatusBadRequest, "after: %.40q is not the cursor of an earlier reply", text)
	}
	return cursor, nil
}

// levelName rounds down to one of the four. Like slog's own, they are evenly spaced.
func levelName(level slog.Level) string {
	const step = slog.LevelInfo - slog.LevelDebug
	return types.LogLevels[(min(max(level, slog.LevelDebug), slog.LevelError)-slog.LevelDebug)/step]
}

func parseLevel(name string) (level slog.Level, err error) {
	if !slices.Contains(types.LogLevels, strings.ToLower(name)) {
		return 0, failf(http.StatusBadRequest, "%.40q is not a log level; there are %s", name, strings.Join(types.LogLevels, ", "))
	}
	err = level.UnmarshalText([]byte(name))
	return level, err
}

func (s *server) logLevel(c call) (int, any, error) {
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	return http.StatusOK, types.LogLevel{Level: levelName(t.LogLevel)}, nil
}

func (s *server) setLogLevel(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	var wanted types.LogLevel
	if err := strictjson.Unmarshal(body, &wanted); err != nil {
		return 0, nil, failf(http.StatusBadRequest, `the body should be like {"level": "debug"}: %w`, err)
	}
	level, err := parseLevel(wanted.Level)
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(body)
	cmd.SetLogLevel = &fsm.SetLogLevel{Name: c.PathValue("name"), Level: level}
	_, err = s.apply(c.Context(), cmd)
	return http.StatusOK, types.LogLevel{Level: levelName(level)}, err
}

package e2e

import (
	"strings"
	"testing"
)

const transformSpec = `name: transforms
spouts: [{id: lines, type: file, with: {path: events.log}}]
bolts:
  - {id: cut, type: extract, with: {pattern: '^(?P<ts>\d+) (?P<body>.*)', types: {ts: int}}, event_time: {field: ts}, inputs: [{from: lines}]}
  - {id: parsed, type: json, with: {field: body, fields: [type, user.id], drop: [body]}, inputs: [{from: cut}]}
  - {id: wanted, type: filter, with: {where: type != "ping"}, inputs: [{from: parsed}]}
  - {id: next, type: map, with: {fields: [{name: ts}, {name: type}, {name: id, expr: user.id + 1}]}, inputs: [{from: wanted}]}
  - {id: sorted, type: route, with: {routes: [{stream: views, when: type == "view"}]}, inputs: [{from: next}]}
  - {id: totals, type: window, with: {size: 1s, time: ts}, inputs: [{from: sorted, stream: views, grouping: fields, fields: [id]}]}
  - {id: print, type: log, inputs: [{from: totals}, {from: sorted}, {from: cut, stream: unmatched}]}
`

func TestTransformsFromLinesToTheLog(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("events.log", `1000 {"type":"view","user":{"id":18446744073709551614}}
1100 {"type":"ping"}
1200 {"type":"view","user":{"id":18446744073709551614}}
1300 {"type":"view","user":{"id":18446744073709551615}}
no time here
2500 {"type":"\u001b[2J","user":{"id":9007199254740992}}
`)
	printed := sh.start("run", sh.write("job.yaml", transformSpec)).exits(3).stderr()
	wantText(t, printed, "totals.id=18446744073709551615", "totals.count=2", `sorted.type="\x1b[2J" sorted.id=9007199254740993`,
		`stream=unmatched cut.line="no time here"`, "18446744073709551615 + 1 does not fit in 64 bits", "1 dead letter is in ")

	misspelt := sh.write("bad.yaml", strings.Replace(transformSpec, "user.id + 1", "1 + usr", 1))
	wantText(t, sh.fails(1, "run", misspelt), `line 7: bolts[3].with.fields[2].expr: at column 5 of "1 + usr": unknown field "usr"`)
}

package flux

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/topology/specfile"
)

var classes = strings.NewReplacer("SPOUT", shellSpout, "BOLT", shellBolt)

// project is a file system by path, less the first slash. The user is in /work, and the Flux file in /job.
type project map[string]string

type outcome struct {
	file     *specfile.File
	warnings string
	err      error
}

func (p project) translate(text string, adjust ...func(*Options)) (o outcome) {
	files := fstest.MapFS{}
	for name, content := range p {
		files[name] = &fstest.MapFile{Data: []byte(classes.Replace(content))}
	}
	options := Options{Files: files, Dir: "/job", WorkDir: "/work", Warn: func(w error) { o.warnings += w.Error() + "\n" }}
	if p["work/dev.properties"] != "" {
		options.Filter = "dev.properties"
	}
	for _, f := range adjust {
		f(&options)
	}
	o.file, o.err = Translate([]byte(classes.Replace(text)), options)
	if o.err == nil {
		_, err := components.Catalog().Load(o.file.Spec)
		o.err = o.file.Locate(err)
	}
	return o
}

// want compares the translation with a spec, and its warnings with the start of each.
func (o outcome) want(t *testing.T, spec string, warnings ...string) {
	t.Helper()
	expected, err := specfile.Parse([]byte(spec))
	if o.err != nil || err != nil {
		t.Fatal(o.err, err)
	}
	var got, want any
	a, _ := o.file.Marshal()
	b, _ := expected.Marshal()
	if json.Unmarshal(a, &got) != nil || json.Unmarshal(b, &want) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %s\nwant %s", a, b)
	}
	lines := strings.Split(o.warnings, "\n")
	for i, warning := range append(warnings, "") {
		if len(lines) != len(warnings)+1 || !strings.HasPrefix(lines[i], warning) {
			t.Fatalf("the warnings are %q, want %q", lines, warnings)
		}
	}
}

var scripts = project{"job/resources/a.py": ""}

const everything = `name: meters
config:
  topology.workers: 2
  topology.acker.executors: 0
  topology.message.timeout.secs: 45
  topology.max.spout.pending: 100
  topology.debug: yes
  topology.tick.tuple.freq.secs: 5
  topology.priority: 9
  topology.worker.childopts: -Xmx1g
components:
  - {id: key, className: org.apache.storm.tuple.Fields, constructorArgs: [[meter]]}
  - {id: python, className: java.lang.String, constructorArgs: [python3]}
  - {id: script, className: java.lang.String, constructorArgs: [totals.py]}
  - {id: env, className: java.util.HashMap, configMethods: [{name: put, args: [RUNNER, {ref: python}]}]}
  - {id: sites, className: java.util.ArrayList, configMethods: [{name: add, args: [north]}, {name: add, args: [7]}]}
  - {id: unused, className: com.example.Pool}
spouts:
  - id: readings
    className: SPOUT
    constructorArgs: [[node, readings.js, 10], [meter, watts]]
    config: {topology.max.spout.pending: 10}
bolts:
  - id: totals
    className: BOLT
    constructorArgs: [{reflist: [python, script]}]
    properties: [{name: env, ref: env}]
    configMethods:
      - {name: setDefaultStream, args: [[meter, total]]}
      - {name: setNamedStream, args: [alarms, [meter]]}
      - {name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 1]}
      - {name: addComponentConfig, args: [sites, {ref: sites}]}
    parallelism: 2
    numTasks: 4
    cpuLoad: 50
    onHeapMemoryLoad: 100
    offHeapMemoryLoad: 28
  - {id: pager, className: BOLT, constructorArgs: [[./page]], parallelism: 9, config: {topology.max.task.parallelism: 3, topology.subprocess.timeout.secs: 90}}
  - {id: spare, className: com.example.Spare}
streams:
  - {name: replaced, from: readings, to: totals, grouping: {type: SHUFFLE}}
  - {from: readings, to: totals, grouping: {type: FIELDS, args: [meter]}}
  - {from: totals, to: pager, grouping: {type: LOCAL_OR_SHUFFLE, streamId: alarms}}
  - {from: totals, to: pager, grouping: {type: CUSTOM, customClass: {className: org.apache.storm.grouping.PartialKeyGrouping, constructorArgs: [{ref: key}]}}}
`

func TestEverythingIsTranslated(t *testing.T) {
	scripts.translate(everything).want(t, `
name: meters
workers: 2
resources: /job/resources
config: {ackers: 0, message_timeout: 45s, max_pending: 10, debug: true, priority: 20}
spouts:
  - id: readings
    type: shell
    with:
      command: [node, readings.js, "10"]
      fields: [meter, watts]
      conf:
        <<: &conf {topology.workers: 2, topology.acker.executors: 0, topology.message.timeout.secs: 45, topology.max.spout.pending: 100,
          topology.debug: true, topology.tick.tuple.freq.secs: 5, topology.priority: 9, topology.worker.childopts: -Xmx1g}
        topology.max.spout.pending: 10
bolts:
  - id: totals
    type: shell
    parallelism: 2
    tasks: 4
    requests: {cpu: 0.5, memory: 128MiB}
    inputs: [{from: readings, stream: default, grouping: fields, fields: [meter]}]
    with:
      command: [python3, totals.py]
      fields: [meter, total]
      streams: {alarms: [meter]}
      env: {RUNNER: python3}
      tick: 1s
      conf: {<<: *conf, topology.tick.tuple.freq.secs: 1, sites: [north, 7]}
  - id: pager
    type: shell
    parallelism: 3
    inputs: [{from: totals, stream: alarms, grouping: local-or-shuffle}, {from: totals, stream: default, grouping: partial-key, fields: [meter]}]
    with: {command: [./page], tick: 5s, timeout: 1m30s, conf: {<<: *conf, topology.max.task.parallelism: 3, topology.subprocess.timeout.secs: 90}}
`, `line 39: bolts[2]: no stream leads to "spare"`, "line 10: config.topology.worker.childopts: this has no effect")
}

const filtered = `name: ${name}
# ${commented}
spouts:
  - {id: s, className: SPOUT, parallelism: ${n}, constructorArgs: [["${hosts[1]}:${ENV-PORT}", "${HOME}", "${long}"], ${fields}]}
`

func TestPlaceholdersAreReplacedHoweverTheFilesAreSaved(t *testing.T) {
	const properties = "# a comment\nname = wörd\\\n   s\nname: words\nn 3\nhosts=[\"a\", \"b\"]\nlong=caf\\u00e9 \\\n  ${n}ü\nfields=[x, y]"
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for _, save := range []func(string) string{strings.Clone, windows} {
		if !Is([]byte(save(filtered))) {
			t.Error("it is not taken for Flux")
		}
		project{"work/dev.properties": save(properties)}.translate(save(filtered), func(o *Options) {
			o.Resources, o.Env = "/given", func(name string) (string, bool) { return "80", name == "PORT" }
		}).want(t, `{name: words, resources: /given, spouts: [{id: s, type: shell, parallelism: 3, with: {command: ["b:80", "${HOME}", "café ${n}ü"], fields: [x, y]}}]}`,
			"line 4: ${HOME} is left as it is: dev.properties does not have it")
	}
}

func TestSecondsMayBeADurationAndAFractionStaysANumber(t *testing.T) {
	scripts.translate(withMethod("")+"config: {topology.message.timeout.secs: 1d, share: .25, keep: 1d}").want(t, `{name: a, resources: /job/resources,
  config: {message_timeout: 24h}, spouts: [{id: s, type: shell, with: {command: [run], conf: {topology.message.timeout.secs: 86400, share: 0.25, keep: 1d}}}]}`)
}

func TestIncludesAddOrOverride(t *testing.T) {
	project{
		"job/src/main/resources/resources/a.py": "",
		"work/weak.yaml": `{name: weak, config: {a: weak, b: weak}, spouts: [{id: s, className: com.example.Weak}], includes: [{file: never.yaml}],
			streams: [{from: s, to: b, grouping: {type: ALL}}]}`,
		"job/src/main/resources/configs/strong.yaml": `{config: {c: strong}, bolts: [{id: b, className: BOLT, constructorArgs: [[strong]]}]}`,
	}.translate(`
name: main
config: {a: main, c: main}
includes: [{file: weak.yaml}, {file: /configs/strong.yaml, resource: true, override: true}]
spouts: [{id: s, className: SPOUT, constructorArgs: [[main], [x]]}]
bolts: [{id: b, className: com.example.Main}]
`).want(t, `
name: main
resources: /job/src/main/resources/resources
spouts: [{id: s, type: shell, with: {command: [main], fields: [x], conf: &conf {a: main, b: weak, c: strong}}}]
bolts: [{id: b, type: shell, with: {command: [strong], conf: *conf}, inputs: [{from: s, stream: default, grouping: all}]}]
`, "weak.yaml: line 1: includes[0]: the includes of an included file are ignored")
}

const (
	oneSpout = "name: a\nspouts: [{id: s, className: SPOUT, constructorArgs: [[run], [x]]}]\n"
	oneBolt  = oneSpout + "bolts: [{id: b, className: BOLT, constructorArgs: [[run]]}]\n"
)

func TestResourcesAreFoundWhereBuildsKeepThem(t *testing.T) {
	for _, c := range [][2]string{
		{"/job", "/job/multilang/resources"},
		{"/job", "/work/resources"},
		{"/app/src/main/resources/topologies", "/app/src/main/resources/resources"},
		{"/app/src/main/resources", "/app/multilang/resources"},
	} {
		if o := (project{c[1][1:] + "/a.py": ""}).translate(oneSpout, func(o *Options) { o.Dir = c[0] }); o.err != nil || o.file.Spec.Resources != c[1] {
			t.Errorf("%s was not found from %s (error %v)", c[1], c[0], o.err)
		}
	}
	if o := (project{}).translate(oneSpout); !strings.Contains(o.warnings, "--resources") {
		t.Errorf("the warnings are %q", o.warnings)
	}
}

func withMethod(method string) string {
	return "name: a\nspouts:\n- id: s\n  className: SPOUT\n  constructorArgs: [[run]]\n  configMethods: [" + method + "]\n"
}

func referenceBomb() string {
	text := withMethod("{name: addComponentConfig, args: [k, {ref: c0}]}") + "components:\n- {id: c40, className: java.util.ArrayList}\n"
	for i := range 40 {
		text += fmt.Sprintf("- {id: c%d, className: java.lang.String, constructorArgs: [{reflist: [c%d, c%[2]d]}]}\n", i, i+1)
	}
	return text
}

var faults = [][2]string{
	{"spouts:\n- {id: s, className: org.apache.storm.testing.TestWordSpout}", "line 2: spouts[0].className: org.apache.storm.testing.TestWordSpout is a Java class, which Gale cannot run; use the `file` spout"},
	{"spouts: [{id: s, className: a.B}]\nbolts: [{id: b, className: a.TestWordCounter}]\nstreams: [{from: s, to: b, grouping: {type: ALL}}]", "in Go\nline 2: bolts[0].className: a.TestWordCounter is a Java class, which Gale cannot run; use the `count` bolt"},
	{"spouts: [{id: s, className: BOLT}]", "FluxShellBolt is not a spout"},
	{"topologySource:\n  className: a.Source", "line 2: topologySource.className: a.Source is a Java class"},
	{oneSpout + "workerHooks: [{id: h, className: a.Hook}]", "line 3: workerHooks[0].className: a.Hook is a Java class"},
	{oneBolt + "streams: [{from: s, to: b, grouping: {type: CUSTOM, customClass: {className: a.Mod}}}]", "a.Mod is a Java class"},
	{withMethod("{name: setEnv, args: [{ref: c}]}") + "components: [{id: c, className: a.Env}]", "line 7: components[0].className: a.Env is a Java class"},
	{withMethod("{name: setEnv, args: [{ref: c}]}"), `line 6: spouts[0].configMethods[0].args[0].ref: there is no "c"`},
	{withMethod("{name: setEnv, args: [{ref: c}]}") + "components: [{id: c, className: java.lang.String, constructorArgs: [{ref: c}]}]", `"c" refers to itself`},
	{withMethod("{name: setEnv, args: [~]}, {name: setColour}"), `no method "setColour"`},
	{withMethod("{name: setNamedStream, args: [a]}"), "line 6: spouts[0].configMethods[0]: setNamedStream takes the args [NAME, FIELDS]"},
	{"spouts: [{id: s, className: SPOUT, constructorArgs: [python3, a.py]}]", `constructorArgs[0]: expected a list`},
	{"name: a\nspouts:\n- {id: s, className: SPOUT, constructorArgs: [[]]}", "line 3: spouts[0]: a shell component needs a program"},
	{"spouts:\n- {id: s, className: SPOUT}\n- {id: s, className: SPOUT}", `line 3: spouts[1]: duplicate id "s"`},
	{"spouts: [{id: s, className: SPOUT, paralelism: 2}]", "spouts[0].paralelism: unknown key"},
	{oneSpout + "config:\n  topology.workers: 0", "line 4: config.topology.workers: 0 is out of range"},
	{oneSpout + "config: {topology.workers: 1.5}", "expected a whole number"},
	{oneSpout + "config: {topology.message.timeout.secs: 0}", "expected more than 0 seconds"},
	{oneSpout + "config: {topology.debug: maybe}", `expected true or false, but found "maybe"`},
	{oneBolt + "streams: [{from: s, to: c, grouping: {type: ALL}}]", `line 4: streams[0]: ` + "`to`" + ` must be the id of a bolt, and "c" is not`},
	{oneBolt + "streams: [{from: s, to: b}]", "must be one of ALL, CUSTOM"},
	{oneBolt + "includes: [{file: streams.yaml}]", `streams.yaml: line 2: streams[0]: unknown field "y"; s emits ["x"]`},
	{oneBolt + "includes: [{file: broken.yaml}]", "broken.yaml: line 1: malformed YAML"},
	{oneBolt + "includes: [{file: absent.yaml}]", `line 4: includes[0]: there is no file "absent.yaml" in /work or /job`},
	{oneSpout + "config: {a: '${lines}'}", "line 3: the value of ${lines} has a line break"},
	{oneSpout + "config: {a: '" + strings.Repeat("${large}", 3000) + "'}", "too large"},
	{referenceBomb(), "counting what each reference stands for"},
}

var faulty = project{
	"job/streams.yaml":    "streams:\n- {from: s, to: b, grouping: {type: FIELDS, args: [y]}}",
	"job/broken.yaml":     "a: b: c",
	"work/dev.properties": `lines=a\nb` + "\nlarge=" + strings.Repeat("x", 1000),
}

func TestFaultsGiveTheirPlaceInTheFluxFile(t *testing.T) {
	for _, fault := range faults {
		if err := faulty.translate(fault[0]).err; err == nil || !strings.Contains(err.Error(), fault[1]) {
			t.Errorf("got %v, want %q", err, fault[1])
		}
		if !Is([]byte(fault[0])) {
			t.Errorf("this is not taken for Flux: %.200s", fault[0])
		}
	}
}

func TestASpecIsNotTakenForFlux(t *testing.T) {
	for _, spec := range []string{"", "a: b: c", "name: a\nstreams: []", "spouts: [{id: s, type: shell, with: {conf: {className: a}}}]"} {
		if Is([]byte(spec)) {
			t.Errorf("%q is", spec)
		}
	}
}

// FuzzTranslate wants whatever is translated and valid to be a spec that a cluster would take too.
func FuzzTranslate(f *testing.F) {
	f.Add(everything, "")
	f.Add(filtered, "name=a\nn=1\nfields=[x]\nhosts=[a, b]\\")
	for _, fault := range faults[:len(faults)-2] {
		f.Add(fault[0], "")
	}
	f.Fuzz(func(t *testing.T, text, properties string) {
		Is([]byte(text))
		o := project{"work/dev.properties": properties, "job/streams.yaml": faulty["job/streams.yaml"]}.translate(text)
		if o.err != nil {
			return
		}
		data, err := o.file.Marshal()
		if err != nil {
			return
		}
		again, err := specfile.Parse(data)
		if err == nil {
			_, err = components.Catalog().Load(again.Spec)
		}
		if err != nil {
			t.Fatalf("%s: %v", data, err)
		}
	})
}

package flux_test

import (
	"fmt"
	"log"
	"testing/fstest"

	"github.com/galestream/gale/topology/specfile/flux"
)

func ExampleTranslate() {
	const meters = `
name: meters
config:
  topology.workers: ${workers}
spouts:
  - id: readings
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, readings.py], [meter, watts]]
bolts:
  - id: peaks
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, peaks.py]]
streams:
  - {from: readings, to: peaks, grouping: {type: FIELDS, args: [meter]}}
`
	files := fstest.MapFS{ // os.DirFS("/") for real files
		"job/dev.properties":     {Data: []byte("workers=2")},
		"job/resources/peaks.py": {},
	}
	file, err := flux.Translate([]byte(meters), flux.Options{
		Files: files, Dir: "/job", WorkDir: "/job", Filter: "dev.properties",
		Warn: func(warning error) { fmt.Println("warning:", warning) },
	})
	if err != nil {
		log.Panic(err)
	}
	peaks := file.Spec.Component("peaks")
	fmt.Println(file.Spec.Workers, "workers, with", file.Spec.Resources)
	fmt.Println("a", peaks.Type, "bolt, grouped by", peaks.Inputs[0].Fields)
	// Output:
	// 2 workers, with /job/resources
	// a shell bolt, grouped by [meter]
}

version: "2"

linters:
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert]
  settings:
    # The import directions of docs/architecture.md. Anything may import topology and internal.
    depguard:
      rules:
        topology:
          files: ["**/topology/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/topology]
          deny: &ours
            - {pkg: github.com/galestream/gale, desc: see the layout in docs/architecture.md}
        leaves:
          files: ["${base-path}/internal/**", "${base-path}/ack/**", "${base-path}/sched/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/topology, github.com/galestream/gale/internal]
          deny: *ours
        fsm:
          files: ["${base-path}/fsm/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/topology, github.com/galestream/gale/internal, github.com/galestream/gale/sched]
          deny: *ours
        dataplane:
          files: ["${base-path}/dataplane/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal
            - github.com/galestream/gale/ack
            - github.com/galestream/gale/dataplane
          deny: *ours
        components:
          files: ["${base-path}/components/**", "!**/spouttest/**", "!**/bolttest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology$
            - github.com/galestream/gale/topology/specfile
            - github.com/galestream/gale/components
          deny: *ours
        cluster:
          files: ["${base-path}/cluster/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal
            - github.com/galestream/gale/fsm
            - github.com/galestream/gale/sched
            - github.com/galestream/gale/cluster
          deny: *ours
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal
            - github.com/galestream/gale/cluster
            - github.com/galestream/gale/fsm
            - github.com/galestream/gale/api
          deny: *ours
        client:
          files: ["${base-path}/api/client/**", "${base-path}/api/types/**", "${base-path}/api/openapi/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/topology, github.com/galestream/gale/internal, github.com/galestream/gale/api/types]
          deny: *ours
        job:
          files: ["${base-path}/job/**", "!**/clustertest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal
            - github.com/galestream/gale/dataplane
            - github.com/galestream/gale/api/client
            - github.com/galestream/gale/api/types
            - github.com/galestream/gale/job
          deny: *ours
  exclusions:
    rules:
      - {linters: [errcheck], text: 'Error return value of `.*\.Close` is not checked'}
      - {linters: [errcheck], text: 'Error return value of `os\.Remove(All)?` is not checked', source: '^\s*defer '}

formatters:
  enable: [gofmt]

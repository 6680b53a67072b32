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
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal/host
            - github.com/galestream/gale/internal/state
            - github.com/galestream/gale/internal/wire
          deny: &ours
            - {pkg: github.com/galestream/gale, desc: see the layout in docs/architecture.md}
        leaves:
          files:
            - "${base-path}/internal/**"
            - "${base-path}/ack/**"
            - "${base-path}/sched/**"
            - "!**/internal/cluster/**"
            - "!**/internal/chaos/**"
            - "!**/internal/openapi/**"
            - "!**/internal/workerproc/**"
            - "!$test"
          list-mode: lax
          allow: [github.com/galestream/gale/topology, github.com/galestream/gale/internal]
          deny: *ours
        # A user's job links neither Raft nor gossip, and the worker knows nothing of a node's insides.
        planes:
          files: ["${base-path}/topology/**", "${base-path}/dataplane/**", "${base-path}/job/**", "${base-path}/fsm/**", "${base-path}/sched/**", "!**/clustertest/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/internal/cluster, desc: see the layout in docs/architecture.md}
        fsm:
          files: ["${base-path}/fsm/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/topology, github.com/galestream/gale/internal, github.com/galestream/gale/sched]
          deny: *ours
        dataplane:
          files: ["${base-path}/dataplane/**", "${base-path}/internal/workerproc/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology
            - github.com/galestream/gale/internal
            - github.com/galestream/gale/ack
            - github.com/galestream/gale/dataplane
          deny: *ours
        # Each level of the worker imports only those below it. The loops know neither guarantee, nor one guarantee the other.
        worker-base:
          files:
            - "**/dataplane/internal/**"
            - "!**/dataplane/internal/{exchange,deadletter,snapshot,exec,acking,aligned}/**"
            - "!$test"
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/exchange, desc: &layers see the worker's levels in docs/architecture.md}
            - {pkg: github.com/galestream/gale/dataplane/internal/deadletter, desc: *layers}
        worker-exchange:
          files: ["**/dataplane/internal/exchange/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/deadletter, desc: *layers}
            - {pkg: github.com/galestream/gale/dataplane/internal/snapshot, desc: *layers}
            - {pkg: github.com/galestream/gale/dataplane/internal/checkpoint, desc: *layers}
        worker-deadletter:
          files: ["**/dataplane/internal/deadletter/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/exchange, desc: *layers}
        worker-snapshot:
          files: ["**/dataplane/internal/snapshot/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/exec, desc: *layers}
        worker-exec:
          files: ["**/dataplane/internal/exec/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/snapshot, desc: *layers}
            - {pkg: github.com/galestream/gale/dataplane/internal/checkpoint, desc: *layers}
        worker-acking:
          files: ["**/dataplane/internal/acking/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/snapshot, desc: *layers}
            - {pkg: github.com/galestream/gale/dataplane/internal/checkpoint, desc: *layers}
        worker-guarantees:
          files: ["**/dataplane/internal/**", "!$test"]
          deny:
            - {pkg: github.com/galestream/gale/dataplane/internal/acking, desc: *layers}
            - {pkg: github.com/galestream/gale/dataplane/internal/aligned, desc: *layers}
        components:
          files: ["${base-path}/components/**", "!**/spouttest/**", "!**/bolttest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/topology$
            - github.com/galestream/gale/topology/specfile
            - github.com/galestream/gale/topology/value
            - github.com/galestream/gale/components
            - github.com/galestream/gale/internal/multilang
          deny: *ours
        cluster:
          files: ["${base-path}/cluster/**", "${base-path}/internal/cluster/**", "!$test"]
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
        # Within api/internal, handlers import rest, view and prom; view imports diagnosis; and rest, diagnosis and prom import nothing there.
        # The one import between handlers is that of backups, for a submit from a savepoint.
        api-base:
          files: ["**/api/internal/rest/**", "**/api/internal/diagnosis/**", "**/api/internal/prom/**", "!$test"]
          deny: &api-internal
            - {pkg: github.com/galestream/gale/api/internal, desc: see the layout in docs/architecture.md}
        api-view:
          files: ["**/api/internal/view/**", "!$test"]
          list-mode: lax
          allow: [github.com/galestream/gale/api/internal/diagnosis]
          deny: *api-internal
        api-handlers:
          files: ["**/api/internal/**", "!**/api/internal/view/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/galestream/gale/api/internal/rest
            - github.com/galestream/gale/api/internal/view
            - github.com/galestream/gale/api/internal/prom
            - github.com/galestream/gale/api/internal/backups
          deny: *api-internal
        client:
          files: ["${base-path}/api/client/**", "${base-path}/api/types/**", "${base-path}/internal/openapi/**", "!$test"]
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
            - github.com/galestream/gale/fsm
            - github.com/galestream/gale/sched
          deny: *ours
  exclusions:
    rules:
      - {linters: [errcheck], text: 'Error return value of `.*\.Close` is not checked'}
      - {linters: [errcheck], text: 'Error return value of `os\.Remove(All)?` is not checked', source: '^\s*defer '}

formatters:
  enable: [gofmt]

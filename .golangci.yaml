version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable: [depguard, errorlint, nolintlint, revive, unconvert]
  settings:
    errcheck:
      exclude-functions:
        # Nothing can be done about a closed terminal, and a buffer cannot fail.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    depguard:
      rules:
        kubernetes:
          files: ["$all", "!**/internal/controlplane/server/**", "!**/test/kubelet/*_test.go"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: "only server links the control plane; importers of the public packages must not compile it"}
            - {pkg: go.etcd.io/etcd/server, desc: only server links etcd}
        # The tree: each group may import only what is listed of ours. Commands may import all but the server.
        base:
          files: ["**/internal/{text,names,kube,version}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "the base imports nothing else of ours"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube
            - github.com/scalesim/scalesim/internal/version
        plan:
          files: ["**/internal/{plan,state}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "what a scenario means is plain types, and needs no client"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube/manifest
            - github.com/scalesim/scalesim/internal/state
        scenario:
          files: ["**/internal/scenario/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "files become a plan without a cluster; stages, usage and the names in results are checked by the packages that own them"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube/manifest
            - github.com/scalesim/scalesim/internal/plan
            - github.com/scalesim/scalesim/internal/state
            - github.com/scalesim/scalesim/internal/scenario
            - github.com/scalesim/scalesim/internal/verdict/metric
            - github.com/scalesim/scalesim/internal/verdict/result$
            - github.com/scalesim/scalesim/internal/fakenode/stage
            - github.com/scalesim/scalesim/internal/fakenode/usage
            - github.com/scalesim/scalesim/scenarios
        verdict:
          files: ["**/internal/verdict/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "events become checks without a client, a file format or an engine"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube/manifest
            - github.com/scalesim/scalesim/internal/plan
            - github.com/scalesim/scalesim/internal/state
            - github.com/scalesim/scalesim/internal/verdict
        report:
          files: ["**/internal/report/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "reports derive from result.json alone"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube/manifest
            - github.com/scalesim/scalesim/internal/report
            - github.com/scalesim/scalesim/internal/verdict/result
            - github.com/scalesim/scalesim/internal/verdict/metric
        controlplane:
          files: ["**/internal/controlplane/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "the cluster knows nothing of runs; it counts requests in the types that results store, to spare a copy of them"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube
            - github.com/scalesim/scalesim/internal/version
            - github.com/scalesim/scalesim/internal/controlplane
            - github.com/scalesim/scalesim/internal/fakenode
            - github.com/scalesim/scalesim/internal/verdict/result$
        fakenode:
          files: ["**/internal/fakenode/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "fake nodes know no scenario; users' manifests and stages come through the one reader, for its lines and limits"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube
            - github.com/scalesim/scalesim/internal/version
            - github.com/scalesim/scalesim/internal/plan
            - github.com/scalesim/scalesim/internal/fakenode
            - github.com/scalesim/scalesim/internal/scenario/input
            - github.com/scalesim/scalesim/manifests
        run:
          files: ["**/internal/run/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scalesim/scalesim/, desc: "a run acts and watches; commands and reports come after it"}
          allow:
            - github.com/scalesim/scalesim/internal/text
            - github.com/scalesim/scalesim/internal/names
            - github.com/scalesim/scalesim/internal/kube
            - github.com/scalesim/scalesim/internal/version
            - github.com/scalesim/scalesim/internal/plan
            - github.com/scalesim/scalesim/internal/state
            - github.com/scalesim/scalesim/internal/scenario
            - github.com/scalesim/scalesim/internal/verdict
            - github.com/scalesim/scalesim/internal/controlplane
            - github.com/scalesim/scalesim/internal/fakenode
            - github.com/scalesim/scalesim/internal/run
        server-apart:
          files: ["$all", "!**/internal/controlplane/server/**", "!**/cmd/scalesim/*.go", "!$test"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/controlplane/server, desc: "only main links what runs inside the cluster's processes"}
        pure:
          files: ["**/internal/verdict/{judge,metric}/**", "!$test"]
          deny:
            - {pkg: sync, desc: a decision needs no lock}
            - {pkg: context, desc: a decision never waits}
            - {pkg: os, desc: a decision does no I/O}
        verbs-on-top:
          files: ["**/internal/{scenario,run/engine}/**", "!$test"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/run/verb, desc: "they go by a verb's traits, and know no verb"}
        any-cluster:
          files: ["**/internal/{run/engine,run/cluster,run/meter,run/verb,run/observe,fakenode/fleet}/**", "!$test"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/controlplane$, desc: the engine does not know which kind of cluster it has}
            - {pkg: github.com/scalesim/scalesim/internal/fakenode/installer, desc: the engine is given a working KWOK}
        commands-on-top:
          files: ["**/internal/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/cli, desc: libraries neither print nor exit}
  exclusions:
    rules:
      # A deferred Close of something that was only read, or is being abandoned.
      - linters: [errcheck]
        source: 'defer .*\.(Close|RemoveAll)\('
      # Upstream's own stages still use these fields.
      - linters: [staticcheck]
        path: ^manifests/
        text: 'SA1019: .*Spec\.Next'

formatters:
  enable: [gofmt]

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
        control-plane:
          files: ["$all", "!**/internal/controlplane/server/**", "!**/test/kubelet/*_test.go"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: "only server links the control plane; importers of the public packages must not compile it"}
            - {pkg: go.etcd.io/etcd/server, desc: only server links etcd}
        no-cluster:
          files: ["**/internal/{scenario,state,verdict,report}/**", "!$test"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/kube, desc: this package never touches a cluster}
            - {pkg: github.com/scalesim/scalesim/internal/run/observe, desc: data flows from transitions to metrics to results}
            - {pkg: github.com/scalesim/scalesim/internal/run/engine, desc: data flows from transitions to metrics to results}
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
        from-results:
          files: ["**/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/scalesim/scalesim/internal/scenario, desc: reports derive from result.json alone}
        any-cluster:
          files: ["**/internal/{run/engine,run/verb,run/observe,fakenode/fleet}/**", "!$test"]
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

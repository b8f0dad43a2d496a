apiVersion: scalesim/v1
kind: StateRules
for: {group: kueue.x-k8s.io, kind: AdmissionCheck}
alsoFor: [MultiKueueCluster]
goal: Running
timeout: 5m
rules:
  - state: Running
    when: self.isTrue('Active')
    reason: active
  - state: Initializing
    reason: not active yet
    reasonExpression: self.why('Active')

apiVersion: scalesim/v1
kind: StateRules
for: {group: kueue.x-k8s.io, kind: ClusterQueue}
alsoFor: [LocalQueue]
goal: Running
timeout: 5m
goals:
  - goal: Suspended
    when: &held self.text('spec.stopPolicy') in ['Hold', 'HoldAndDrain']
rules:
  - state: Initializing
    when: >-
      self.items('status.conditions').exists(c, c.text('type') == 'Active' &&
        c.count('observedGeneration', self.count('metadata.generation')) < self.count('metadata.generation'))
    reason: the controller has not seen the latest spec
  - state: Suspended
    when: *held
    reasonExpression: "'spec.stopPolicy is ' + self.text('spec.stopPolicy')"
  - state: Running
    when: self.isTrue('Active')
    reason: active
  - state: Initializing
    reason: not active yet
    reasonExpression: self.why('Active')

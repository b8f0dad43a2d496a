apiVersion: scalesim/v1
kind: StateRules
for: {group: leaderworkerset.x-k8s.io, kind: LeaderWorkerSet}
goal: Running
timeout: 5m
rules:
  - state: Initializing
    when: self.stale()
    reason: the controller has not seen the latest spec
  - state: Initializing
    when: self.isTrue('UpdateInProgress')
    reasonExpression: >-
      '%d of %d groups updated'.format([self.count('status.updatedReplicas'), self.count('spec.replicas', 1)])
  # Before v0.9.0 there is no observedGeneration, and only the count shows that
  # Available dates from before a scale-up.
  - state: Running
    when: >-
      self.isTrue('Available') && !self.isTrue('Progressing') &&
      (self.count('status.observedGeneration') > 0 || self.count('status.readyReplicas') >= self.count('spec.replicas', 1))
    reasonExpression: &ready >-
      '%d of %d groups ready'.format([self.count('status.readyReplicas'), self.count('spec.replicas', 1)])
  - state: Initializing
    reasonExpression: *ready

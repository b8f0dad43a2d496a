apiVersion: scalesim/v1
kind: StateRules
for: {group: grove.io, kind: PodClique}
goal: Running
timeout: 5m
# The CRD defaults the counts, so a status can be there before the controller is.
rules:
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  - state: Initializing
    when: self.count('status.readyReplicas') < self.count('spec.replicas', 1)
    reasonExpression: &ready >-
      '%d of %d ready, %d gated'.format([self.count('status.readyReplicas'), self.count('spec.replicas', 1), self.count('status.scheduleGatedReplicas')])
  - state: Initializing
    when: >-
      self.count('status.updatedReplicas') < self.count('spec.replicas', 1) ||
      self.?status.updateProgress.orValue(null) != null && self.text('status.updateProgress.updateEndedAt') == ''
    reasonExpression: >-
      'updating, %d of %d done'.format([self.count('status.updatedReplicas'), self.count('spec.replicas', 1)])
  - state: Running
    reasonExpression: *ready

apiVersion: scalesim/v1
kind: StateRules
for: {group: grove.io, kind: PodCliqueSet}
goal: Running
timeout: 5m
# status.replicas only copies the spec.
rules:
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  - state: Initializing
    when: self.count('status.availableReplicas') < self.count('spec.replicas')
    reasonExpression: &available >-
      '%d of %d available'.format([self.count('status.availableReplicas'), self.count('spec.replicas')])
  - state: Initializing
    when: >-
      self.count('status.updatedReplicas') < self.count('spec.replicas') ||
      self.?status.updateProgress.orValue(null) != null && self.text('status.updateProgress.updateEndedAt') == ''
    reasonExpression: >-
      'updating, %d of %d done'.format([self.count('status.updatedReplicas'), self.count('spec.replicas')])
  - state: Running
    reasonExpression: *available

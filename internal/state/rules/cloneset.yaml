apiVersion: scalesim/v1
kind: StateRules
for: {group: apps.kruise.io, kind: CloneSet}
goal: Running
timeout: 5m
rules:
  - state: Initializing
    when: size(self.items('status')) == 0 || self.stale()
    reason: the controller has not seen the latest spec
  # A partition keeps some pods on the old revision. The controller works out how many are
  # to be updated, and leaves that number out when it is 0.
  - state: Initializing
    when: >-
      self.count('status.updatedReplicas') < self.count('status.expectedUpdatedReplicas',
        self.?spec.updateStrategy.partition.hasValue() || self.?spec.updateStrategy.rollingUpdate.partition.hasValue() ? 0 : self.count('spec.replicas', 1))
    reasonExpression: >-
      '%d of %d updated'.format([self.count('status.updatedReplicas'), self.count('spec.replicas', 1)])
  - state: Running
    when: >-
      self.count('status.availableReplicas') >= self.count('spec.replicas', 1) &&
      self.count('status.availableReplicas') >= self.count('status.replicas')
    reasonExpression: &available >-
      '%d of %d available'.format([self.count('status.availableReplicas'), self.count('spec.replicas', 1)])
  - state: Initializing
    when: self.isTrue('FailedScale')
    reason: FailedScale
    reasonExpression: self.why('FailedScale')
  - state: Initializing
    reasonExpression: *available

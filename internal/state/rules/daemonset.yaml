apiVersion: scalesim/v1
kind: StateRules
for: {group: apps, kind: DaemonSet}
goal: Running
timeout: 5m
rules:
  # Every count is 0 before the first sync, which would read as complete.
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  - state: Initializing
    when: self.count('status.numberAvailable') < self.count('status.desiredNumberScheduled')
    reasonExpression: &available >-
      '%d of %d available'.format([self.count('status.numberAvailable'), self.count('status.desiredNumberScheduled')])
  - state: Initializing
    when: self.count('status.updatedNumberScheduled') < self.count('status.desiredNumberScheduled')
    reasonExpression: >-
      '%d of %d updated'.format([self.count('status.updatedNumberScheduled'), self.count('status.desiredNumberScheduled')]) +
      (self.text('spec.updateStrategy.type') == 'OnDelete' ? '; OnDelete updates a pod only when it is deleted' : '')
  - state: Running
    when: self.count('status.desiredNumberScheduled') == 0
    reason: no node is eligible for its pods
  - state: Running
    reasonExpression: *available

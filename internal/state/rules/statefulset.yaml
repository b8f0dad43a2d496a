apiVersion: scalesim/v1
kind: StateRules
for: {group: apps, kind: StatefulSet}
goal: Running
timeout: 5m
rules:
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  - state: Initializing
    when: self.count('status.readyReplicas') < self.count('spec.replicas', 1)
    reasonExpression: &ready >-
      '%d of %d ready'.format([self.count('status.readyReplicas'), self.count('spec.replicas', 1)])
  # The revisions never meet under a partition or OnDelete, so go by the counts.
  - state: Initializing
    when: >-
      self.count('status.updatedReplicas') <
      self.count('spec.replicas', 1) - self.count('spec.updateStrategy.rollingUpdate.partition')
    reasonExpression: >-
      '%d of %d updated'.format([self.count('status.updatedReplicas'),
        self.count('spec.replicas', 1) - self.count('spec.updateStrategy.rollingUpdate.partition')]) +
      (self.text('spec.updateStrategy.type') == 'OnDelete' ? '; OnDelete updates a pod only when it is deleted' : '')
  - state: Running
    reasonExpression: *ready

apiVersion: scalesim/v1
kind: StateRules
for: {group: apps, kind: Deployment}
goal: Running
timeout: 5m
goals:
  - goal: Suspended
    when: self.flag('spec.paused')
rules:
  - state: Suspended
    when: self.flag('spec.paused')
    reason: the rollout is paused
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  # The Available condition can hold through a whole rollout, so go by the counts.
  - state: Running
    when: >-
      self.count('status.availableReplicas') >= self.count('spec.replicas', 1) &&
      self.count('status.updatedReplicas') >= self.count('spec.replicas', 1) &&
      self.count('status.updatedReplicas') >= self.count('status.replicas')
    reasonExpression: &available >-
      '%d of %d available'.format([self.count('status.availableReplicas'), self.count('spec.replicas', 1)])
  - state: Failed
    when: self.isFalse('Progressing') && self.reason('Progressing') == 'ProgressDeadlineExceeded'
    reasonExpression: self.why('Progressing')
  # NewReplicaSetAvailable survives scaling, so it proves a loss only if the spec never changed.
  - state: Degraded
    when: >-
      self.count('metadata.generation') == 1 &&
      self.isTrue('Progressing') && self.reason('Progressing') == 'NewReplicaSetAvailable'
    reasonExpression: *available
  - state: Initializing
    when: self.isTrue('ReplicaFailure')
    reasonExpression: self.why('ReplicaFailure')
  - state: Initializing
    when: self.count('status.updatedReplicas') < self.count('status.replicas')
    reasonExpression: >-
      '%d of %d updated, %d old'.format([self.count('status.updatedReplicas'), self.count('spec.replicas', 1),
        self.count('status.replicas') - self.count('status.updatedReplicas')])
  - state: Initializing
    reasonExpression: *available

apiVersion: scalesim/v1
kind: StateRules
for: {kind: ReplicationController}
goal: Running
timeout: 5m
rules:
  - state: Initializing
    when: self.count('status.observedGeneration') == 0 || self.stale()
    reason: the controller has not seen the latest spec
  - state: Running
    when: self.count('status.readyReplicas') >= self.count('spec.replicas', 1)
    reasonExpression: &ready >-
      '%d of %d ready'.format([self.count('status.readyReplicas'), self.count('spec.replicas', 1)])
  # The controller retries a pod that it could not create or delete.
  - state: Initializing
    when: self.isTrue('ReplicaFailure')
    reasonExpression: self.why('ReplicaFailure')
  - state: Initializing
    reasonExpression: *ready

apiVersion: scalesim/v1
kind: StateRules
for: {group: ray.io, kind: RayCluster}
goal: Running
timeout: 5m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
# status.state is never cleared, so the conditions decide wherever they exist.
rules:
  - state: Suspended
    when: self.flag('spec.suspend')
    reason: spec.suspend is true
  - state: Initializing
    when: self.isTrue('RayClusterSuspending') || self.isTrue('RayClusterSuspended')
    reason: resuming
  # observedGeneration can stay behind on a healthy cluster. It matters only when
  # the spec now asks for more workers than the status knows of.
  - state: Initializing
    when: >-
      self.stale() && self.count('status.desiredWorkerReplicas') <
      self.items('spec.workerGroupSpecs').filter(g, !g.flag('suspend')).map(g, g.count('numOfHosts', 1) * math.least(
        math.greatest(g.count('replicas'), g.count('minReplicas')), g.count('maxReplicas', 2147483647))).sum()
    reason: the controller has not seen the latest spec
  - state: Degraded
    when: self.isTrue('RayClusterProvisioned') && self.isFalse('HeadPodReady')
    reasonExpression: "('the head pod is not ready ' + self.why('HeadPodReady')).trim()"
  - state: Running
    when: >-
      (self.isTrue('RayClusterProvisioned') && self.isTrue('HeadPodReady') ||
        size(self.items('status.conditions')) == 0 && self.text('status.state') == 'ready') &&
      self.count('status.readyWorkerReplicas') >= self.count('status.desiredWorkerReplicas')
    reasonExpression: >-
      'head and %d of %d workers ready'.format([self.count('status.readyWorkerReplicas'), self.count('status.desiredWorkerReplicas')])
  # The controller retries a pod that it could not create or delete.
  - state: Initializing
    when: self.isTrue('ReplicaFailure')
    reasonExpression: self.why('ReplicaFailure')
  - state: Initializing
    reasonExpression: >-
      'head %s, %d of %d workers ready'.format([self.isTrue('HeadPodReady') ? 'ready' : 'not ready',
        self.count('status.readyWorkerReplicas'), self.count('status.desiredWorkerReplicas')])

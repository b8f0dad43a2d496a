apiVersion: scalesim/v1
kind: StateRules
for: {group: kueue.x-k8s.io, kind: Workload}
goal: Completed
timeout: 10m
goals:
  - goal: Suspended
    when: self.?spec.active.orValue(true) == false
  # Only the job that owns a Workload finishes it.
  - goal: Running
    when: size(self.items('metadata.ownerReferences')) == 0
rules:
  # A slice that a larger one has replaced has done its part.
  - state: Completed
    when: self.isTrue('Finished') && self.reason('Finished') in ['Succeeded', 'WorkloadSliceReplaced']
    reasonExpression: self.why('Finished')
  - state: Failed
    when: self.isTrue('Finished')
    reason: finished without success
    reasonExpression: self.why('Finished')
  - state: Suspended
    when: self.?spec.active.orValue(true) == false
    reason: spec.active is false
    reasonExpression: self.why('Evicted')
  - state: Degraded
    when: self.isTrue('Evicted')
    reason: evicted
    reasonExpression: self.why('Evicted')
  # PodsReady is written only if Kueue is configured to wait for pods.
  - state: Initializing
    when: self.isTrue('Admitted') && self.isFalse('PodsReady')
    reason: admitted, and its pods are not ready
  - state: Running
    when: self.isTrue('Admitted')
    reason: admitted
  - state: Initializing
    when: self.isTrue('QuotaReserved')
    reason: it has quota, and waits for its admission checks
  - state: Initializing
    reason: waiting for quota
    reasonExpression: self.why('QuotaReserved')

apiVersion: scalesim/v1
kind: StateRules
for: {group: batch, kind: Job}
goal: Completed
timeout: 10m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
  - goal: Running
    when: self.?spec.template.metadata.annotations['scalesim/run-time'].orValue('') == 'forever'
rules:
  # FailureTarget and SuccessCriteriaMet settle the outcome. Failed and Complete
  # follow only when the last pod has stopped.
  - state: Failed
    when: self.isTrue('Failed') || self.isTrue('FailureTarget')
    reason: failed
    reasonExpression: "self.why(self.isTrue('Failed') ? 'Failed' : 'FailureTarget')"
  - state: Completed
    when: self.isTrue('Complete') || self.isTrue('SuccessCriteriaMet')
    reason: complete
    reasonExpression: "self.why(self.isTrue('Complete') ? 'Complete' : 'SuccessCriteriaMet')"
  - state: Suspended
    when: self.flag('spec.suspend')
    reason: spec.suspend is true
  - state: Initializing
    when: self.isTrue('Suspended')
    reason: resuming
  # Running is the goal of a Job that never finishes, so one ready pod is not enough.
  - state: Initializing
    when: >-
      self.?spec.template.metadata.annotations['scalesim/run-time'].orValue('') == 'forever' &&
      self.count('status.ready') < self.count('spec.parallelism', 1) &&
      self.count('status.ready') < self.count('spec.completions', self.count('spec.parallelism', 1))
    reasonExpression: &pods >-
      'pods: %d active, %d ready, %d succeeded, %d failed'.format([self.count('status.active'),
        self.count('status.ready'), self.count('status.succeeded'), self.count('status.failed')])
  # A finished pod is listed as uncounted before it is added to succeeded.
  - state: Running
    when: >-
      self.count('status.active') > 0 && self.count('status.ready') > 0 ||
      self.count('status.succeeded') > 0 || size(self.items('status.uncountedTerminatedPods.succeeded')) > 0
    reasonExpression: *pods
  - state: Initializing
    reasonExpression: *pods

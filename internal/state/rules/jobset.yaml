apiVersion: scalesim/v1
kind: StateRules
for: {group: jobset.x-k8s.io, kind: JobSet}
goal: Completed
timeout: 10m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
  - goal: Running
    when: >-
      size(self.items('spec.replicatedJobs')) > 0 && self.items('spec.replicatedJobs').all(j,
        j.?template.spec.template.metadata.annotations['scalesim/run-time'].orValue('') == 'forever')
rules:
  # A failed child Job is not the end: the failure policy may restart the set.
  - state: Failed
    when: self.isTrue('Failed') || self.text('status.terminalState') == 'Failed'
    reason: failed
    reasonExpression: self.why('Failed')
  - state: Completed
    when: self.isTrue('Completed') || self.text('status.terminalState') == 'Completed'
    reason: completed
    reasonExpression: self.why('Completed')
  - state: Suspended
    when: self.flag('spec.suspend')
    reason: spec.suspend is true
  - state: Initializing
    when: self.isTrue('Suspended')
    reason: resuming
  # Running is the goal of a set that never finishes, so one ready Job is not enough.
  - state: Initializing
    when: >-
      self.items('spec.replicatedJobs').all(j,
        j.?template.spec.template.metadata.annotations['scalesim/run-time'].orValue('') == 'forever') &&
      self.items('status.replicatedJobsStatus').map(j, j.count('ready')).sum() <
      self.items('spec.replicatedJobs').map(j, j.count('replicas', 1)).sum()
    reasonExpression: &jobs >-
      'Jobs: %d active, %d ready, %d succeeded, %d failed'.format(['active', 'ready', 'succeeded', 'failed'].map(name,
        self.items('status.replicatedJobsStatus').map(j, j.count(name)).sum())) +
      (self.count('status.restarts') > 0 ? '; restart %d'.format([self.count('status.restarts')]) : '')
  - state: Running
    when: self.items('status.replicatedJobsStatus').exists(j, j.count('ready') > 0 || j.count('succeeded') > 0)
    reasonExpression: *jobs
  - state: Initializing
    reasonExpression: *jobs

apiVersion: scalesim/v1
kind: StateRules
for: {group: trainer.kubeflow.org, kind: TrainJob}
goal: Completed
timeout: 10m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
rules:
  - state: Failed
    when: self.isTrue('Failed')
    reason: failed
    reasonExpression: self.why('Failed')
  - state: Completed
    when: self.isTrue('Complete')
    reason: complete
    reasonExpression: self.why('Complete')
  - state: Suspended
    when: self.flag('spec.suspend')
    reason: spec.suspend is true
  - state: Initializing
    when: self.isTrue('Suspended')
    reason: resuming
  # It has no Running condition.
  - state: Running
    when: self.items('status.jobsStatus').exists(j, j.count('ready') > 0 || j.count('succeeded') > 0)
    reasonExpression: &jobs >-
      'Jobs: %d active, %d ready, %d succeeded, %d failed'.format(['active', 'ready', 'succeeded', 'failed'].map(name,
        self.items('status.jobsStatus').map(j, j.count(name)).sum()))
  - state: Initializing
    reasonExpression: *jobs

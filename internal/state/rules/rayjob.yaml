apiVersion: scalesim/v1
kind: StateRules
for: {group: ray.io, kind: RayJob}
goal: Completed
timeout: 10m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
# jobStatus is absent at first and can stay RUNNING after the end, so
# jobDeploymentStatus decides.
rules:
  - state: Failed
    when: self.text('status.jobDeploymentStatus') in ['Failed', 'ValidationFailed']
    reasonExpression: "self.status.why() != '' ? self.status.why() : self.status.jobDeploymentStatus"
  # A job that was stopped also ends as Complete, with its work unfinished.
  - state: Failed
    when: self.text('status.jobDeploymentStatus') == 'Complete' && self.text('status.jobStatus') in ['STOPPED', 'FAILED']
    reasonExpression: "'the Ray job ended as ' + self.status.jobStatus"
  - state: Completed
    when: self.text('status.jobDeploymentStatus') == 'Complete'
    reasonExpression: &phase self.text('status.jobDeploymentStatus')
  - state: Suspended
    when: self.text('status.jobDeploymentStatus') in ['Suspending', 'Suspended']
    reasonExpression: *phase
  - state: Running
    when: self.text('status.jobDeploymentStatus') == 'Running'
    reasonExpression: *phase
  - state: Initializing
    when: self.text('status.jobDeploymentStatus') in ['', 'Initializing', 'Waiting', 'Retrying']
    reason: no status yet
    reasonExpression: *phase

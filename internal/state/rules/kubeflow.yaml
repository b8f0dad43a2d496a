apiVersion: scalesim/v1
kind: StateRules
for: {group: kubeflow.org, kind: PyTorchJob}
alsoFor: [TFJob, MPIJob, XGBoostJob, PaddleJob, JAXJob]
goal: Completed
timeout: 10m
goals:
  # Kueue suspends what it has not admitted yet, which is not the user's goal.
  - goal: Suspended
    when: self.flag('spec.runPolicy.suspend') && !self.?metadata.labels['kueue.x-k8s.io/queue-name'].hasValue()
rules:
  - state: Failed
    when: self.isTrue('Failed')
    reason: failed
    reasonExpression: self.why('Failed')
  - state: Completed
    when: self.isTrue('Succeeded')
    reason: succeeded
    reasonExpression: self.why('Succeeded')
  - state: Suspended
    when: self.flag('spec.runPolicy.suspend')
    reason: spec.runPolicy.suspend is true
  - state: Initializing
    when: self.isTrue('Suspended')
    reason: resuming
  - state: Degraded
    when: self.isTrue('Restarting')
    reason: restarting
    reasonExpression: self.why('Restarting')
  - state: Running
    when: self.isTrue('Running')
    reason: running
    reasonExpression: self.why('Running')
  - state: Initializing
    reason: not running yet

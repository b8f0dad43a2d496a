apiVersion: scalesim/v1
kind: StateRules
for: {group: apps.nvidia.com, kind: NIMCache}
goal: Completed
timeout: 10m
# Early releases wrote the states in lower case.
rules:
  - state: Completed
    when: self.text('status.state') in ['Ready', 'ready']
    reason: the model is cached
  - state: Failed
    when: self.text('status.state') in ['Failed', 'failed']
    reason: Failed
    reasonExpression: self.why('NIM_CACHE_JOB_COMPLETED')
  - state: Running
    when: self.text('status.state') in ['InProgress', 'in-progress']
    reason: the caching job is running
  - state: Initializing
    reason: no status yet
    reasonExpression: >-
      (self.text('status.state') + ' ' + (self.isTrue('NIM_CACHE_RECONCILE_FAILED') ? self.why('NIM_CACHE_RECONCILE_FAILED') : '')).trim()

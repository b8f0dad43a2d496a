apiVersion: scalesim/v1
kind: StateRules
for: {group: apps.nvidia.com, kind: NIMService}
goal: Running
timeout: 5m
rules:
  - state: Running
    when: self.text('status.state') == 'Ready'
    reason: Ready
  - state: Failed
    when: self.text('status.state') == 'Failed'
    reason: Failed
    reasonExpression: self.why('Failed')
  # The operator also writes states that its API does not declare, such as PVC-Created.
  - state: Initializing
    reason: no status yet
    reasonExpression: (self.text('status.state') + ' ' + self.why('Ready')).trim()

apiVersion: scalesim/v1
kind: StateRules
for: {group: apps.nvidia.com, kind: NIMService}
goal: Running
timeout: 5m
rules:
  - state: Running
    when: self.text('status.state') == 'Ready'
    reason: Ready
  # The operator says Failed for any failed write of a child, such as a conflict, and then tries again.
  - state: Initializing
    when: self.text('status.state') == 'Failed' && self.reason('Failed').endsWith('Failed') && self.reason('Failed') != 'NIMCacheFailed'
    reasonExpression: "'retrying after ' + self.why('Failed')"
  - state: Failed
    when: self.text('status.state') == 'Failed'
    reason: Failed
    reasonExpression: self.why('Failed')
  # The operator also writes states that its API does not declare, such as PVC-Created.
  - state: Initializing
    reason: no status yet
    reasonExpression: (self.text('status.state') + ' ' + self.why('Ready')).trim()

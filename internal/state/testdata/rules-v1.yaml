apiVersion: scalesim/v1
kind: StateRules
for: {group: example.com, kind: Backup}
goal: Completed
timeout: 15m
goals:
  - goal: Suspended
    when: self.flag('spec.hold')
rules:
  - state: Failed
    when: self.isTrue('Failed')
    reasonExpression: self.why('Failed')
  - state: Completed
    when: self.text('status.phase') == 'Done'
    reason: the backup is stored
  - state: Suspended
    when: self.flag('spec.hold')
  - state: Initializing
    when: self.stale() || self.text('status.phase') in ['', 'Queued']
  - state: Running
    when: self.text('status.phase') == 'Copying'
    reasonExpression: "'%d files copied'.format([self.count('status.files')])"

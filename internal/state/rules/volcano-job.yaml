apiVersion: scalesim/v1
kind: StateRules
for: {group: batch.volcano.sh, kind: Job}
goal: Completed
timeout: 10m
rules:
  # Volcano's Terminating is the way to Terminated, not a deletion.
  - state: Failed
    when: self.text('status.state.phase') in ['Failed', 'Terminating', 'Terminated']
    reasonExpression: &phase >-
      (self.text('status.state.phase') + ' ' + self.?status.state.orValue({}).why()).trim()
  - state: Completed
    when: self.text('status.state.phase') == 'Completed'
    reasonExpression: *phase
  # `vcctl job suspend` aborts a job, and an aborted job can be resumed.
  - state: Suspended
    when: self.text('status.state.phase') in ['Aborting', 'Aborted']
    reasonExpression: *phase
  - state: Degraded
    when: self.text('status.state.phase') == 'Restarting'
    reasonExpression: *phase
  - state: Running
    when: self.text('status.state.phase') in ['Running', 'Completing']
    reasonExpression: *phase
  - state: Initializing
    when: self.text('status.state.phase') in ['', 'Pending']
    reason: no status yet
    reasonExpression: *phase

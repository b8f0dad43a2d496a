apiVersion: scalesim/v1
kind: StateRules
for: {group: example.com, kind: Widget}
rules:
- {state: Completed, when: has(self.status)}
- {state: Initializing}

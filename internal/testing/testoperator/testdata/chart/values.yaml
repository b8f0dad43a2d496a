faults: [none]
memory: 256Mi

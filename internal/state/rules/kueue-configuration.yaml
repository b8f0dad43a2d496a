apiVersion: scalesim/v1
kind: StateRules
for: {group: kueue.x-k8s.io, kind: ResourceFlavor}
# A Cohort has a status, but only to report its share.
alsoFor: [Cohort, Topology, WorkloadPriorityClass, ProvisioningRequestConfig, MultiKueueConfig]
passive: true

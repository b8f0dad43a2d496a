metadata:
  name: scalesim-claim-3
  labels:
    scalesim/claim: run-1
  annotations:
    scalesim/terms: '{"format":1,"private":{"mode":"local","host":"run-1","manifest":"0123456789abcdef","blocks":[4],"nodes":5000}}'
spec:
  holderIdentity: run-1
  leaseDurationSeconds: 60

apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockstep-coordinator
  labels: {app.kubernetes.io/name: lockstep}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: lockstep, app.kubernetes.io/component: coordinator}

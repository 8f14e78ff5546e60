# One coordinator, with its etcd and checkpoints on a volume, and a pool of workers.
# It needs your image, and the Secret `lockstep`: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - coordinator.yaml
  - worker.yaml
labels:
  - pairs: {app.kubernetes.io/name: lockstep}
    includeSelectors: true

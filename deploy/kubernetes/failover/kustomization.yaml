# Two coordinators that keep nothing themselves, on your etcd and your S3 bucket.
# It needs the Secrets `lockstep-services` and `lockstep-etcd-tls` too: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - budget.yaml
patches:
  - path: coordinator.yaml

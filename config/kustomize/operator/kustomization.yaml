# Keep the namespace: the admission policies name it where kustomize cannot rewrite it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - generated.yaml

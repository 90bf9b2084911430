# Apply config/kustomize/crds first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../kustomize/operator
  - profile.yaml
images:
  - name: localhost/azbind
    newName: registry.example.com/azbind
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: azbind
        namespace: azbind-system
      spec:
        template:
          spec:
            containers:
              - name: operator
                env:
                  - name: AZURE_CLIENT_ID
                    value: 11111111-1111-1111-1111-111111111111

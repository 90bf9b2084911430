# Each namespace with the label team may use the catalogue.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: teams
spec:
  namespaces:
    selector:
      matchExpressions:
        - {key: team, operator: Exists}
  templates:
    - blob-container
    - cert-manager
    - external-dns
    - external-dns-private
    - keda
    - queue-receiver
    - queue-sender
    - vault-reader

# The binding must also trust KEDA's account, which needs foreignServiceAccounts in a policy.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: keda
spec:
  description: Let KEDA scale by the length of one Service Bus queue
  parameters:
    - name: bus
      description: A Service Bus namespace in the team's resource group
      allowed: ["*"]
      default: sb-$(LABEL:team)
    - name: queue
      description: One of its queues
      allowed: ["*"]
  roleAssignments:
    # The narrowest built-in Service Bus role that can read a queue without sending to it.
    - role: Azure Service Bus Data Receiver
      scope: resourceGroups/$(LABEL:team)/providers/Microsoft.ServiceBus/namespaces/$(bus)/queues/$(queue)

apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: queue-sender
spec:
  description: Send to one Service Bus queue
  parameters:
    - name: bus
      description: A Service Bus namespace in the team's resource group
      allowed: ["*"]
      default: sb-$(LABEL:team)
    - name: queue
      description: One of its queues
      allowed: ["*"]
  roleAssignments:
    - role: Azure Service Bus Data Sender
      scope: resourceGroups/$(LABEL:team)/providers/Microsoft.ServiceBus/namespaces/$(bus)/queues/$(queue)

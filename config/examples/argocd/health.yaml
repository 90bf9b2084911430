# Health checks for azbind's kinds.
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.azbind.dev_WorkloadIdentityBinding: &check |
    local waiting = { status = "Progressing", message = "Waiting for azbind" }
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return waiting
    end

    local conditions = {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end
    -- A sync wave ends only on Healthy or Degraded. On Suspended it would wait for ever, and hold
    -- back the commit that resumes the binding.
    if obj.spec ~= nil and obj.spec.suspend and conditions.Stalled == nil then
      if conditions.Ready ~= nil and conditions.Ready.status == "True" then
        return { status = "Healthy", message = "Ready, and suspended" }
      end
      return { status = "Degraded", message = "Suspended while not ready: clear spec.suspend" }
    end
    -- Degraded fails a sync, so it is kept for what a person must fix.
    for _, verdict in ipairs({
      { "Stalled", "Degraded" },
      { "Reconciling", "Progressing" },
      { "Ready", "Healthy" },
    }) do
      local condition = conditions[verdict[1]]
      if condition ~= nil and condition.status == "True" then
        return { status = verdict[2], message = condition.message }
      end
    end
    if conditions.Ready ~= nil then
      waiting.message = conditions.Ready.message
    end
    return waiting
  resource.customizations.health.azbind.dev_AzureProfile: *check
  resource.customizations.health.azbind.dev_WorkloadIdentityPolicy: *check
  resource.customizations.health.azbind.dev_WorkloadIdentityQuarantine: *check
  resource.customizations.health.azbind.dev_WorkloadAccessTemplate: *check

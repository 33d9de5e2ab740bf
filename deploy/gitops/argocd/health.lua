-- Argo CD's health check for a StaticPodSet, which it passes as obj.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready, degraded, reconciling = conditions.Ready, conditions.Degraded, conditions.Reconciling
if status.observedGeneration ~= obj.metadata.generation or degraded == nil then
  return { status = "Progressing", message = "Waiting for the operator to see the latest spec" }
elseif degraded.status == "True" then
  return { status = "Degraded", message = degraded.message }
elseif ready.status == "True" then
  return { status = "Healthy", message = ready.message }
elseif ready.reason == "NoNodesSelected" then
  return { status = "Degraded", message = ready.message }
elseif reconciling.status == "True" and not obj.spec.paused then
  return { status = "Progressing", message = ready.message }
end
-- A pause, a canary, a skipped node, a guard or a window: it goes on only when someone says so, or its time comes.
return { status = "Suspended", message = ready.message }

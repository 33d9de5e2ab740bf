# Roles for people. Nobody is bound to them. Any wider right to write a set is root on its nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: staticpod-viewer}
rules:
- {apiGroups: [staticpod.dev], resources: [staticpodsets], verbs: [get, list, watch]}
- {apiGroups: [staticpod.dev, config.openshift.io], resources: [clusteroperators], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: staticpod-restarter}
rules:
# Patch would cover the spec too. The made-up verb puts its holder under the policy below.
- {apiGroups: [staticpod.dev], resources: [staticpodsets], verbs: [get, list, watch, patch, request]}
- {apiGroups: [staticpod.dev, config.openshift.io], resources: [clusteroperators], verbs: [get, list, watch]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: staticpod-restarter}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [staticpod.dev], apiVersions: ["*"], operations: [UPDATE], resources: [staticpodsets]}
  matchConditions:
  - name: may-only-send-requests
    expression: >-
      authorizer.requestResource.check('request').allowed() && !authorizer.requestResource.check('update').allowed()
  variables:
  - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
  - {name: new, expression: "object.metadata.?annotations.orValue({})"}
  - {name: open, expression: "['staticpod.dev/restart', 'staticpod.dev/retry']"}
  validations:
  # An owner could have the set deleted, and a label could move it into a GitOps tool's pruning.
  - expression: >-
      object.spec == oldObject.spec &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      variables.old.all(key, key in variables.open || key in variables.new) &&
      variables.new.all(key, key in variables.open || (key in variables.old && variables.old[key] == variables.new[key]))
    reason: Forbidden
    message: the role staticpod-restarter may only restart and retry; any other change needs the verb update
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: staticpod-restarter}
spec: {policyName: staticpod-restarter, validationActions: [Deny]}

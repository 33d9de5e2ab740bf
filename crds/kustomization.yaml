# Only our own CRD. On OpenShift, the one in clusteroperator/ would replace the platform's.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [staticpodsets.yaml]

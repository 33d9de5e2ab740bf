apiVersion: v2
name: static-pod-operator
description: Rolls out Kubernetes static pods declaratively and safely
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"

# shellcheck shell=bash
# A control plane with no machines. The tests stand in for its kubelets, and run the operator beside it.

## up-fleet -- Start a cluster with no nodes, for simulated ones.
verb_up_fleet() {
  lay_foundations
  prepare_control_plane
  start_api_server
  verb_fleet_controllers
  finish
}

# Simulated nodes renew no Lease, so the controller that would mark them NotReady is left out.
# shellcheck disable=SC2120 # The flags come from the command line.
## fleet-controllers [FLAG...] -- Start its controller manager and scheduler again, with these flags.
verb_fleet_controllers() {
  stop_daemon kube-scheduler
  stop_daemon kube-controller-manager
  start_api_client kube-scheduler "$@"
  start_api_client kube-controller-manager --controllers daemonset,garbagecollector,serviceaccount "$@"
}

## install-definitions -- Apply deploy/kubernetes to a fleet, and write the operator's own kubeconfig.
verb_install_definitions() {
  local token
  kubectl apply --server-side -k "$REPOSITORY/deploy/kubernetes" >/dev/null
  kubectl wait --for condition=Established crd --all >/dev/null
  token=$(kubectl --namespace static-pod-operator create token static-pod-operator --duration 24h)
  write_kubeconfig "$LAB_DIR/operator.conf" "$CONTROL_IP:6443" \
    "{\"client-certificate\": null, \"client-key\": null, \"token\": \"$token\"}"
}

# shellcheck shell=bash
# A control plane of plain processes, on a machine of its own beside the nodes.

on_control() { start_daemon "${1##*/}" ip netns exec spo-control "$@"; }

start_etcd() {
  on_control "$LAB_ETCD" --data-dir "$LAB_DIR/etcd" --unsafe-no-fsync --experimental-watch-progress-notify-interval=5s
}

prepare_control_plane() {
  write_kubeconfig "$LAB_DIR/control.conf" "$CONTROL_IP:6443"
  # Benchmarks and tests count the operator's requests here.
  jq -n '{apiVersion: "audit.k8s.io/v1", kind: "Policy", omitStages: ["RequestReceived", "ResponseStarted"],
    rules: [{level: "Metadata", userGroups: ["system:serviceaccounts"]}]}' >"$LAB_DIR/audit-policy.json"
  start_etcd
}

start_api_server() {
  local pki=$LAB_DIR/pki
  on_control kube-apiserver --advertise-address "$CONTROL_IP" --etcd-servers http://127.0.0.1:2379 \
    --tls-cert-file "$pki/admin.crt" --tls-private-key-file "$pki/admin.key" --client-ca-file "$pki/ca.crt" \
    --authorization-mode Node,RBAC --allow-privileged \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-cluster-ip-range "$SERVICE_SUBNET.0/24" --service-account-issuer https://lab.invalid \
    --service-account-key-file "$pki/ca.crt" --service-account-signing-key-file "$pki/ca.key" \
    --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
    --audit-policy-file "$LAB_DIR/audit-policy.json" --audit-log-path "$LAB_DIR/log/audit.jsonl" --audit-log-maxsize 2000
  within 90 ip netns exec spo-control kubectl --kubeconfig "$LAB_DIR/control.conf" get --raw /readyz
}

start_api_client() { on_control "$@" --kubeconfig "$LAB_DIR/control.conf" --leader-elect=false --secure-port=0; }

## start-apiserver -- End an API outage.
verb_start_apiserver() {
  local pki=$LAB_DIR/pki
  start_api_server
  start_api_client kube-scheduler
  start_api_client kube-controller-manager --kube-api-qps 100 --kube-api-burst 200 \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/ca.key" \
    --node-monitor-period 1s --node-monitor-grace-period 12s
}

# Its clients go too, as they do in a real cluster once they cannot renew their leases.
## stop-apiserver -- Begin an API outage.
verb_stop_apiserver() {
  local program
  for program in kube-controller-manager kube-scheduler kube-apiserver; do stop_daemon "$program"; done
}

## snapshot-etcd -- Save the cluster's state.
verb_snapshot_etcd() {
  ETCDCTL_API=3 ip netns exec spo-control etcdctl snapshot save "$LAB_DIR/snapshot.db" &>>"$LAB_DIR/log/etcdctl.log"
}

## restore-etcd -- Go back to that state, and restart the kubelets, whose caches are ahead of it.
verb_restore_etcd() {
  local machine
  [[ -f $LAB_DIR/snapshot.db ]] || fail "there is no snapshot. Take one with: lab snapshot-etcd"
  verb_stop_apiserver
  stop_daemon etcd
  rm -r "$LAB_DIR/etcd"
  etcdutl snapshot restore "$LAB_DIR/snapshot.db" --data-dir "$LAB_DIR/etcd" &>>"$LAB_DIR/log/etcdctl.log"
  start_etcd
  verb_start_apiserver
  for machine in $(running_nodes); do verb_signal "$machine" kubelet KILL; done
}

# shellcheck shell=bash
# A control plane of static pods on the nodes, for which kubeadm writes every certificate and manifest.

# With no systemctl in its PATH, kubeadm leaves the kubelet to the node's own loop.
## kubeadm NODE ARGUMENT... -- Run kubeadm on a node.
verb_kubeadm() { verb_exec "$1" env -u KUBECONFIG PATH="$LAB_PATH" kubeadm "${@:2}"; }

logged_kubeadm() { verb_kubeadm "$@" &>>"$LAB_DIR/log/kubeadm.log"; }

write_kubeadm_settings() {
  mkdir -p "$LAB_DIR/kubeadm/patches"
  kubeadm token generate >"$LAB_DIR/kubeadm/token"
  kubeadm certs certificate-key >"$LAB_DIR/kubeadm/certificate-key"
  # kubeadm's API server waits for its watches until it is killed.
  jq -n '{spec: {terminationGracePeriodSeconds: env.LAB_GRACE_SECONDS | tonumber}}' \
    >"$LAB_DIR/kubeadm/patches/kube-apiserver.json"
  if etcd_lacks_readyz; then
    jq -n '["liveness", "readiness", "startup"]
      | map({op: "replace", path: "/spec/containers/0/\(.)Probe/httpGet/path", value: "/health"})' \
      >"$LAB_DIR/kubeadm/patches/etcd+json.json"
  fi
  cat >"$LAB_DIR/kubeadm/init.yaml" <<YAML
kind: ClusterConfiguration
apiVersion: kubeadm.k8s.io/v1beta4
controlPlaneEndpoint: $CONTROL_IP:6443
encryptionAlgorithm: ECDSA-P256
imageRepository: localhost
kubernetesVersion: v$LAB_KUBERNETES
apiServer:
  certSANs: [127.0.0.1, $VIRTUAL_IP]
controllerManager:
  # The default folder would be made on the host's own disk.
  extraArgs: [{name: flex-volume-plugin-dir, value: /var/lib/kubelet/volume-plugins}]
etcd:
  local:
    imageTag: $(etcd_version)
networking:
  serviceSubnet: $SERVICE_SUBNET.0/24
---
kind: InitConfiguration
apiVersion: kubeadm.k8s.io/v1beta4
bootstrapTokens:
- token: $(<"$LAB_DIR/kubeadm/token")
certificateKey: "$(<"$LAB_DIR/kubeadm/certificate-key")"
timeouts:
  controlPlaneComponentHealthCheck: 4m
  kubernetesAPICall: 1m
localAPIEndpoint:
  advertiseAddress: $(address_of node-1)
patches:
  directory: $LAB_DIR/kubeadm/patches
YAML
}

# Its kubelet fails and is started again, until kubeadm has given it credentials.
boot_for_kubeadm() { # MACHINE
  build_node "$1"
  printf '%s\n' --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --rotate-certificates \
    >"$LAB_DIR/nodes/$1/kubelet-flags"
  verb_power_on "$1"
  within 120 test -e "$LAB_DIR/nodes/$1/imported"
}

init_first_node() {
  logged_kubeadm node-1 init phase certs ca --config "$LAB_DIR/kubeadm/init.yaml"
  cp "$LAB_DIR"/nodes/node-1/etc/kubernetes/pki/ca.{crt,key} "$LAB_DIR/pki"
  issue_admin_credentials
  logged_kubeadm node-1 init --config "$LAB_DIR/kubeadm/init.yaml" --upload-certs --skip-phases preflight,addon
}

## kubeadm-join NODE -- Join an empty machine to the control plane, and boot it if it is off.
verb_kubeadm_join() {
  local skipped=preflight
  if is_running "$1"; then skipped+=,kubelet-start; else boot_for_kubeadm "$1"; fi
  logged_kubeadm "$1" join "$CONTROL_IP:6443" --control-plane --apiserver-advertise-address "$(address_of "$1")" \
    --token "$(<"$LAB_DIR/kubeadm/token")" --discovery-token-unsafe-skip-ca-verification \
    --certificate-key "$(<"$LAB_DIR/kubeadm/certificate-key")" --patches "$LAB_DIR/kubeadm/patches" \
    --skip-phases "$skipped"
}

# Once for each node: a rejoin writes no kubelet config, and without it a reset leaves the member in etcd.
## kubeadm-empty NODE -- Have kubeadm reset a node, delete its Node, and register it again with nothing on it.
verb_kubeadm_empty() {
  # kubeadm would have systemd stop it. Left running, it starts again what kubeadm removes.
  verb_signal "$1" kubelet STOP
  logged_kubeadm "$1" reset --force
  rm -rf --one-file-system "$LAB_DIR/nodes/$1"/{var/lib/etcd,var/lib/static-pod-operator,kubelet-flags}
  verb_signal "$1" kubelet KILL
  kubectl delete node "$1" >/dev/null
  issue_kubelet_credentials "$1"
  await_node "$1"
  kubectl label node "$1" node-role.kubernetes.io/control-plane= >/dev/null
}

## up-kubeadm [NODES] -- Like `up`, but kubeadm puts the control plane on the nodes, as static pods.
verb_up_kubeadm() {
  local count=${1:-3} index
  [[ $count =~ ^[1-5]$ ]] || fail "the number of nodes must be 1 to 5, not $count."
  lay_foundations
  start_front_balancer "$count"
  verb_load_etcd >/dev/null
  verb_load_kubernetes "$LAB_KUBERNETES"
  write_kubeadm_settings
  boot_for_kubeadm node-1
  init_first_node
  for index in $(seq 2 "$count"); do verb_kubeadm_join "node-$index"; done
  # kubeadm does not wait for the mirror pods.
  for index in $(seq "$count"); do
    within 120 kubectl -n kube-system get pods {etcd,kube-apiserver,kube-controller-manager,kube-scheduler}"-node-$index"
  done
  finish
}

## kubeadm-upgrade NODE -- Have kubeadm write a node's three Kubernetes manifests again.
verb_kubeadm_upgrade() {
  logged_kubeadm "$1" upgrade node phase control-plane --etcd-upgrade=false --certificate-renewal=false \
    --patches "$LAB_DIR/kubeadm/patches"
}

## kubeadm-images VERSION -- Load that version's control plane, and stand-ins for the other images that its kubeadm pulls.
verb_kubeadm_images() {
  local image
  verb_load_kubernetes "$1"
  for image in $("$LAB_CACHE/kubernetes-$1/bin/kubeadm" config images list --kubernetes-version "v$1" --image-repository localhost); do
    case $image in
    # kubeadm's test of a cluster's health is a Job that runs this, and has to end.
    */pause:*) verb_image "$image" "$LAB_DIR/busybox" /bin/true ;;
    */coredns:* | */kube-proxy:*) verb_busybox "$image" ;;
    esac
  done
}

## etcdctl NODE ARGUMENT... -- Run etcdctl against the member that kubeadm put on a node.
verb_etcdctl() {
  local pki=/etc/kubernetes/pki/etcd
  verb_exec "$1" env ETCDCTL_API=3 etcdctl --endpoints https://127.0.0.1:2379 --cacert $pki/ca.crt \
    --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key "${@:2}"
}

## point-kubelet NODE HOST:PORT -- Restart a kubelet with another address for the API.
verb_point_kubelet() {
  sed -i "s|server: .*|server: https://$2|" "$LAB_DIR/nodes/$1/etc/kubernetes/kubelet.conf"
  verb_signal "$1" kubelet TERM
}

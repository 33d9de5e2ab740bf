# shellcheck shell=bash
# The life of a node, seen from the host. A node's machine is always called node-N, whatever its
# name in Kubernetes, and its disk is $LAB_DIR/nodes/node-N.

running_nodes() {
  local file
  for file in "$LAB_DIR"/daemons/node-*; do
    ! is_running "${file##*/}" || echo "${file##*/}"
  done
}

# An empty disk and a network, but no credentials and no power.
build_node() { # MACHINE [NAME]
  local disk=$LAB_DIR/nodes/$1
  [[ $1 =~ ^node-[1-9][0-9]?$ ]] || fail "a machine is called node-1 to node-99, not $1."
  [[ -e /run/netns/spo-$1 ]] || plug_in_node "$1"
  mkdir -p "$disk"/{cni,etc/kubernetes/manifests,var/lib/kubelet,var/log}
  echo "${2:-$1}" >"$disk/name"
  jq -n --arg subnet "$POD_SUBNETS.${1#node-}.0/24" '{name: "lab", cniVersion: "1.0.0", plugins: [{type: "ptp",
    ipam: {type: "host-local", dataDir: "/run/cni", subnet: $subnet, routes: [{dst: "0.0.0.0/0"}]}}]}' \
    >"$disk/cni/lab.conflist"
  # Containers stay below the caller's cgroup, and ask for nothing that needs CAP_SYS_RESOURCE.
  cat >"$disk/containerd.toml" <<TOML
version = 2

[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:1"
cni = {conf_dir = "$disk/cni", bin_dir = "$LAB_CACHE/runtime/root/usr/lib/cni"}
TOML
  cat >"$disk/kubelet.yaml" <<YAML
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
authentication:
  x509:
    clientCAFile: $LAB_DIR/pki/ca.crt
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
# The machine is not the kubelet's to manage.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard:
  imagefs.available: 0%
  nodefs.available: 0%
failSwapOn: false
featureGates:
  KubeletInUserNamespace: true
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
# Short, so that a dead node is noticed in seconds.
nodeLeaseDurationSeconds: 8
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
# A deleted mirror pod comes back only at its pod's next sync.
syncFrequency: 15s
YAML
}

await_node() { # MACHINE
  within 90 kubectl wait --for condition=Ready --timeout 5s "node/$(<"$LAB_DIR/nodes/$1/name")"
}

join_node() { # MACHINE [NAME]
  build_node "$@"
  issue_kubelet_credentials "$1"
  verb_power_on "$1"
}

## add-node NODE [NAME] -- Join an empty machine, under any name that a Node may have.
verb_add_node() {
  [[ ! -e $LAB_DIR/nodes/$1 ]] || fail "$1 exists. Use replace-node to empty it."
  join_node "$@"
  await_node "$1"
}

## remove-node NODE -- Destroy a machine and delete its Node.
verb_remove_node() {
  local disk=$LAB_DIR/nodes/${1:?which node?}
  [[ -e $disk ]] || return 0
  verb_power_off "$1"
  kubectl delete node "$(<"$disk/name")" --ignore-not-found >/dev/null
  rm -rf --one-file-system "$disk"
}

## replace-node NODE -- Put an empty machine of the same name in its place.
verb_replace_node() {
  local name
  name=$(<"$LAB_DIR/nodes/$1/name")
  verb_remove_node "$1"
  verb_add_node "$1" "$name"
  kubectl label node "$name" node-role.kubernetes.io/control-plane= >/dev/null
}

## power-on NODE -- Boot a node from its disk.
verb_power_on() {
  [[ -d $LAB_DIR/nodes/$1 ]] || fail "there is no machine called $1."
  # Unlike `ip netns exec`, nsenter keeps the host's /sys, where the kubelet needs the cgroups.
  start_daemon "$1" nsenter "--net=/run/netns/spo-$1" \
    unshare --ipc --uts --pid --mount-proc --propagation private --kill-child "$LAB_SELF" boot "$1"
}

# A reboot would clear the containers' cgroups, and the kubelet waits on each one that is left.
remove_container_cgroups() { # MACHINE
  local task names=()
  for task in "$LAB_DIR/nodes/$1"/var/lib/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    [[ ! ${task##*/} =~ ^[0-9a-f]{64}$ ]] || names+=(-o -name "${task##*/}")
  done
  within 30 find /sys/fs/cgroup -type d '(' -false "${names[@]}" ')' -delete
}

## power-off NODE -- End every process on a node at once, and keep its disk.
verb_power_off() {
  stop_daemon "$1"
  remove_container_cgroups "$1"
}

## root NODE -- Print the path at which the host sees a running node's whole file system, much of which is the host's own.
verb_root() {
  is_running "$1" || fail "$1 is not running."
  echo "/proc/$(pgrep --parent "$(pid_of "$1")")/root"
}

## exec NODE COMMAND... -- Run a command on a node.
verb_exec() {
  is_running "$1" || fail "$1 is not running."
  nsenter --target "$(pgrep --parent "$(pid_of "$1")")" --ipc --mount --net --pid --uts "${@:2}"
}

## signal NODE PROGRAM SIGNAL -- Signal a node's kubelet or containerd. STOP hangs it.
verb_signal() {
  # shellcheck disable=SC2016 # Process IDs mean something only on the node, so its shell reads them.
  verb_exec "$1" bash -c 'kill -s "$1" "$(<"/run/$0.pid")"' "$2" "$3"
}

# shellcheck shell=bash
# What runs inside a node's namespaces, as its first process. The node's other processes end with it.

# The kubelet writes these settings, and will not start if it cannot. They belong to the whole
# machine, so it gets ordinary files in their place.
shield_kernel_settings() {
  local setting
  mkdir /run/sysctl
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    echo 0 >"/run/sysctl/${setting##*/}"
    mount --bind "/run/sysctl/${setting##*/}" "/proc/sys/$setting"
  done
}

mount_disk() { # DISK
  local folder
  mount -t tmpfs none /run
  mkdir -p /run/lock /etc/kubernetes
  for folder in /etc/kubernetes /var/lib /var/log; do mount --bind "$1$folder" "$folder"; done
  [[ ! -e /etc/resolv.conf ]] || mount --bind /dev/null /etc/resolv.conf
}

# A node's file kubelet-flags, if there is one, adds to the kubelet's flags, one on each line.
verb_boot() { # MACHINE
  local disk=$LAB_DIR/nodes/$1 archive flags
  (($$ == 1)) || fail "boot is for power-on to call."
  echo "$1" >/proc/sys/kernel/hostname
  mount_disk "$disk"
  shield_kernel_settings
  mount --make-rshared /

  containerd --config "$disk/containerd.toml" &
  echo $! >/run/containerd.pid
  within 60 test -S /run/containerd/containerd.sock
  for archive in "$LAB_DIR"/images/*.tar; do
    [[ $disk/imported -nt $archive ]] || ctr --namespace k8s.io images import "$archive"
  done
  touch "$disk/imported"

  while true; do
    flags=()
    [[ ! -f $disk/kubelet-flags ]] || mapfile -t flags <"$disk/kubelet-flags"
    # The label would otherwise hold the node's name, which may be too long for one.
    kubelet --config "$disk/kubelet.yaml" --kubeconfig /etc/kubernetes/kubelet.conf --v "${LAB_KUBELET_LOG_LEVEL:-1}" \
      --hostname-override "$(<"$disk/name")" --node-labels "kubernetes.io/hostname=$1" \
      --node-ip "$(address_of "$1")" "${flags[@]}" &
    echo $! >/run/kubelet.pid
    wait $! || sleep 1
  done
}

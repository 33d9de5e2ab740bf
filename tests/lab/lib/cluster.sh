# shellcheck shell=bash
# The whole lab, up and down. Any way to bring it up is: lay_foundations, a control plane, nodes, finish.

# All that does not depend on where the control plane runs. Until `finish`, an exit takes it down again.
lay_foundations() {
  verb_tools >&2
  [[ ! -e $LAB_DIR && ! -e /run/netns/spo-switch ]] || fail "a lab is there already. Remove it with: tests/lab/lab down"
  trap abandon EXIT
  trap 'exit 130' INT TERM HUP
  install -d -m 700 "$LAB_DIR"
  mkdir "$LAB_DIR"/{daemons,images,log,nodes,pki}
  build_network
  issue_credentials
  build_base_images
}

abandon() {
  tail -n 8 "$LAB_DIR"/log/*.log /dev/null >&2 || true
  verb_down
}

finish() {
  local machine
  for machine in $(running_nodes); do await_node "$machine"; done
  within 60 kubectl get serviceaccount default
  kubectl label nodes --all --overwrite node-role.kubernetes.io/control-plane= >/dev/null
  trap - EXIT
  verb_env
}

## up [NODES] -- Start a cluster, of three nodes by default, and print what `env` prints.
verb_up() {
  local count=${1:-3} index
  [[ $count =~ ^[1-9][0-9]?$ ]] || fail "the number of nodes must be 1 to 99, not $count."
  lay_foundations
  prepare_control_plane
  verb_start_apiserver
  for index in $(seq "$count"); do join_node "node-$index"; done
  finish
}

## env -- Print the settings that point kubectl and oc at the lab, for eval.
verb_env() {
  # shellcheck disable=SC2016 # The caller's PATH is meant.
  printf 'export LAB_DIR=%q KUBECONFIG=%q PATH=%q:"$PATH"\n' "$LAB_DIR" "$KUBECONFIG" "$LAB_PATH"
}

## down -- Remove the lab. Its programs stay in the cache.
verb_down() {
  local path
  ((EUID == 0)) || fail "this needs root. Run it with sudo."
  # A second Ctrl-C must not leave half of it behind.
  trap '' INT TERM HUP
  [[ ! -e $LAB_DIR || -d $LAB_DIR/daemons ]] || fail "$LAB_DIR is not a lab's folder, so it is left alone. Check LAB_DIR."
  for path in "$LAB_DIR"/nodes/*; do verb_power_off "${path##*/}"; done
  for path in "$LAB_DIR"/daemons/*; do stop_daemon "${path##*/}"; done
  remove_network
  rm -rf --one-file-system "$LAB_DIR"
}

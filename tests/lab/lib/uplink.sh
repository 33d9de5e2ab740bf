# shellcheck shell=bash
# Joins a guest's nodes to a control plane on the host: one cable between the two switches, and a port
# inside the lab's network at which the guest asks for the steps in control-plane.sh.

UPLINK_PORT=7000
# The guest's view of the host's $LAB_DIR.
HOSTS_LAB=/lab/host

await_a_guest() {
  local index
  ip -n spo-switch tuntap add guest mode tap
  ip -n spo-switch link set guest master bridge up
  for index in {1..99}; do echo "route add $POD_SUBNETS.$index.0/24 via $(address_of "node-$index")"; done |
    ip -n spo-control -batch -
  start_daemon uplink ip netns exec spo-control \
    socat -t 600 "TCP-LISTEN:$UPLINK_PORT,bind=$CONTROL_IP,reuseaddr,fork" "EXEC:$LAB_SELF answer-guest,stderr"
}

verb_answer_guest() {
  local step
  read -r step
  "control_$step"
  echo "done"
}

# The guest's own control machine gives up its address, and stays as the place that witnesses ask from.
plug_in_to_the_host() {
  ip -n spo-control address delete "$CONTROL_IP/24" dev eth0
  ip -n spo-control address add "$SUBNET.3/24" dev eth0
  ip link set eth0 netns spo-switch
  ip -n spo-switch link set eth0 master bridge up
  cp "$HOSTS_LAB"/pki/* "$LAB_DIR/pki"
  ln -s "$HOSTS_LAB/log/audit.jsonl" "$LAB_DIR/log"
}

ask_the_host() { # STEP
  local answer
  answer=$(ip netns exec spo-control socat -t 600 - "TCP:$CONTROL_IP:$UPLINK_PORT" <<<"$1")
  [[ $answer == *done ]] || fail "the host could not do the control plane's step $1: $answer"
}

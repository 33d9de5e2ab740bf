# shellcheck shell=bash
# The lab's network: one namespace for each machine, joined by a bridge in a namespace of its own.
# No machine has a default route, and the host's only way in is a port on its loopback.

SUBNET=10.231.0
CONTROL_IP=$SUBNET.2
# shellcheck disable=SC2034 # For the certificates that kubeadm writes.
VIRTUAL_IP=$SUBNET.100
SERVICE_SUBNET=10.232.0
POD_SUBNETS=10.233

address_of() { echo "$SUBNET.$((10 + ${1#node-}))"; }

plug_in() { # MACHINE ADDRESS
  ip netns add "spo-$1"
  ip -n spo-switch link add "$1" master bridge up type veth peer name eth0 netns "spo-$1"
  ip -n "spo-$1" -batch - <<<"address add $2/24 dev eth0
link set lo up
link set eth0 up"
}

plug_in_node() { # MACHINE
  plug_in "$1" "$(address_of "$1")"
  ip netns exec "spo-$1" sysctl -qw net.ipv4.ip_forward=1
  ip -n "spo-$1" route add "$SERVICE_SUBNET.0/24" via "$CONTROL_IP"
  ip -n spo-control route replace "$POD_SUBNETS.${1#node-}.0/24" via "$(address_of "$1")"
}

# Whatever listens at $CONTROL_IP:6443 is the API, for the host and for pods, which have no kube-proxy.
build_network() {
  local listen=reuseaddr,fork,nodelay,backlog=256 api=TCP:$CONTROL_IP:6443,nodelay
  ip netns add spo-switch
  ip -n spo-switch link add name bridge up type bridge
  plug_in control "$CONTROL_IP"
  ip -n spo-control address add "$SERVICE_SUBNET.1/32" dev lo
  start_daemon service-relay ip netns exec spo-control socat "TCP-LISTEN:443,bind=$SERVICE_SUBNET.1,$listen" "$api"
  start_daemon inner-relay ip netns exec spo-control socat "UNIX-LISTEN:$LAB_DIR/api.sock,fork,backlog=256" "$api"
  start_daemon outer-relay socat "TCP-LISTEN:$LAB_PORT,bind=127.0.0.1,$listen" "UNIX-CONNECT:$LAB_DIR/api.sock"
}

remove_network() {
  local namespace
  for namespace in /run/netns/spo-{node-*,control,switch}; do
    [[ ! -e $namespace ]] || ip netns delete "${namespace##*/}"
  done
}

## cut NODE -- Unplug a node's network.
verb_cut() { ip -n spo-switch link set "$1" down; }

## heal NODE -- Plug it back in.
verb_heal() { ip -n spo-switch link set "$1" up; }

## get NODE PORT -- Print the page that a node serves.
verb_get() { ip netns exec spo-control busybox wget -qO- "http://$(address_of "$1"):$2/"; }

# shellcheck shell=bash
# Debian's haproxy and keepalived: as images for the nodes, and as the lab's own way to several API servers.

BALANCER=$LAB_CACHE/balancer/root

start_front_balancer() { # NODES
  local index
  cat >"$LAB_DIR/haproxy.cfg" <<CONFIG
global
  maxconn 1000
listen api
  bind $CONTROL_IP:6443
  timeout connect 1s
  timeout check 5s
  timeout client 1h
  timeout server 1h
  option redispatch 1
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 1s fall 2 rise 1
CONFIG
  for index in $(seq "$1"); do echo "  server node-$index $(address_of "node-$index"):6443"; done >>"$LAB_DIR/haproxy.cfg"
  start_daemon balancer ip netns exec spo-control \
    env LD_LIBRARY_PATH="$(libraries_of balancer)" "$BALANCER/usr/sbin/haproxy" -db -f "$LAB_DIR/haproxy.cfg"
}

## load-balancer-images -- Put images of haproxy and keepalived on the nodes.
verb_load_balancer_images() {
  local program
  for program in haproxy keepalived; do
    LIBRARIES=$(libraries_of balancer) load_program "$program:1" "$BALANCER/usr/sbin/$program" "$LAB_DIR/busybox"
  done
}

# shellcheck shell=bash
# Images reach the nodes as archives, since there is no registry.

## load ARCHIVE -- Put an image on every node, and on those that start later.
verb_load() {
  local kept machine
  kept=$LAB_DIR/images/$(basename "$1" .tar).tar
  [[ $1 -ef $kept ]] || cp "$1" "$kept"
  for machine in $(running_nodes); do
    verb_exec "$machine" ctr --namespace k8s.io images import "$kept" >/dev/null
  done
}

## image TAG FOLDER [ENTRYPOINT...] -- Make an image of a folder, and load it.
verb_image() {
  local archive=$LAB_DIR/images/${1//[:\/]/-}.tar
  "$REPOSITORY/deploy/pack-image" "$1" "$archive" "$2" 0 "${@:3}"
  verb_load "$archive"
}

## busybox TAG -- Load busybox under another name.
verb_busybox() { verb_image "$1" "$LAB_DIR/busybox"; }

build_base_images() {
  local root=$LAB_DIR/busybox applet
  install -D "$(command -v busybox)" "$root/bin/busybox"
  install -d -m 1777 "$root/tmp"
  for applet in $(busybox --list | grep -vx busybox); do ln "$root/bin/busybox" "$root/bin/$applet"; done
  verb_busybox localhost/busybox:1
  verb_image localhost/pause:1 "$root" /bin/sh -c 'trap "exit 0" TERM; sleep 1000d & wait'
}

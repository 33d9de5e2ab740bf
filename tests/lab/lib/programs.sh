# shellcheck shell=bash
# Images of single programs, for a control plane of static pods.

# With its loader, and the libraries that it finds on the machine or in $LIBRARIES.
load_program() { # NAME:TAG FILE [BASE_FOLDER]
  local root=$LAB_DIR/packing file
  mkdir -p "$root"/{etc,run,tmp}
  [[ ! ${3:-} ]] || cp -a "$3/." "$root"
  echo root:x:0:0::/: >"$root/etc/passwd"
  install -D "$2" "$root/usr/local/bin/${1%:*}"
  # Go's programs may need the loader and no library, and then ldd names nothing.
  for file in $(ldd "$BASH" | awk '$1 ~ /^\// {print $1}'); do install -D "$file" "$root$file"; done
  for file in $(LD_LIBRARY_PATH=${LIBRARIES:-} ldd "$2" 2>/dev/null | awk '$2 == "=>" {print $3}'); do
    install -D -t "$root/usr/lib" "$file"
  done
  verb_image "localhost/$1" "$root"
  rm -r "$root"
}

## load-kubernetes VERSION -- Put images of that version's three control-plane programs on the nodes.
verb_load_kubernetes() {
  local program
  kubernetes_programs "${1:?which version?}" >&2
  for program in kube-{apiserver,controller-manager,scheduler}; do
    load_program "$program:v$1" "$LAB_CACHE/kubernetes-$1/bin/$program"
  done
}

## load-etcd -- Put an image of $LAB_ETCD on the nodes, and print its name.
verb_load_etcd() {
  load_program "etcd:$(etcd_version)" "$LAB_ETCD"
  echo "localhost/etcd:$(etcd_version)"
}

etcd_version() { "$LAB_ETCD" --version | sed -n 's/^etcd Version: //p'; }

etcd_lacks_readyz() { [[ $(etcd_version) == 3.4.* ]]; }

# shellcheck shell=bash
# Fetches the programs that the lab runs into $LAB_CACHE.

conda_programs() { # FOLDER PACKAGE...
  local folder=$LAB_CACHE/$1
  shift
  [[ ! -e $folder/complete ]] || return 0
  command -v micromamba >/dev/null ||
    fail "micromamba is missing, and $* come from conda-forge. See https://mamba.readthedocs.io to install it."
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
  touch "$folder/complete"
}

kubernetes_programs() { # VERSION
  conda_programs "kubernetes-$1" "kubernetes-server=$1" "kubernetes-client=$1"
}

refresh_apt() {
  command -v apt-get >/dev/null || fail "apt-get is missing: the lab takes its container runtime from Debian's packages."
  apt-get update -qq
}

# Only what the machine lacks, so that nothing installed is replaced.
host_programs() { # PROGRAM:PACKAGE...
  local pair missing=()
  for pair in "$@"; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  refresh_apt
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Installing these packages would remove Docker's containerd and the system's busybox.
runtime_programs() {
  local folder=$LAB_CACHE/runtime package program
  [[ ! -e $folder/complete ]] || return 0
  refresh_apt
  rm -rf "$folder"
  mkdir -p "$folder"/{packages,programs}
  (cd "$folder/packages" && apt-get download -qq busybox-static containerd containernetworking-plugins runc)
  for package in "$folder"/packages/*.deb; do dpkg --extract "$package" "$folder/root"; done
  for program in busybox containerd containerd-shim-runc-v2 ctr runc; do
    ln -s "$(find "$folder/root" -type f -path "*bin/$program")" "$folder/programs"
  done
  rm -r "$folder/packages"
  touch "$folder/complete"
}

## tools -- Fetch the lab's programs, unless they are there.
verb_tools() {
  ((EUID == 0)) || fail "this needs root, to make namespaces and run kubelets. Run it with sudo."
  mkdir -p "$LAB_CACHE"
  kubernetes_programs "$LAB_KUBERNETES"
  conda_programs common etcd openshift-cli
  runtime_programs
  host_programs ip:iproute2 jq:jq openssl:openssl pgrep:procps socat:socat
}

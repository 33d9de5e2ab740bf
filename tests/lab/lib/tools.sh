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

# Unpacks packages into FOLDER/root, with the libraries that the machine lacks. Installing them would
# start services, and remove such programs as Docker's containerd and the system's busybox.
debian_programs() { # FOLDER PACKAGE...
  local folder=$LAB_CACHE/$1 libraries package
  shift
  [[ ! -e $folder/complete ]] || return 0
  refresh_apt
  rm -rf "$folder"
  mkdir -p "$folder/packages"
  mapfile -t libraries < <(apt-get install --simulate --no-install-recommends "$@" | awk '/^Inst lib/ {print $2}')
  (cd "$folder/packages" && apt-get download -qq -o APT::Sandbox::User=root "$@" "${libraries[@]}")
  for package in "$folder"/packages/*.deb; do dpkg --extract "$package" "$folder/root"; done
  rm -r "$folder/packages"
  touch "$folder/complete"
}

libraries_of() { # FOLDER
  printf '%s:' "$LAB_CACHE/$1"/root/{,usr/}lib/*-linux-* "$LAB_CACHE/$1/root/usr/lib" | sed 's/:$//'
}

runtime_programs() {
  local folder=$LAB_CACHE/runtime program
  debian_programs runtime busybox-static containerd containernetworking-plugins runc
  mkdir -p "$folder/programs"
  for program in busybox containerd containerd-shim-runc-v2 ctr runc; do
    ln -sf "$(find "$folder/root" -type f -path "*bin/$program")" "$folder/programs"
  done
}

# conda-forge and Debian 12 have only etcd 3.4, which lacks /readyz. The machine's own apt lists are left alone.
newer_etcd() {
  local folder=$LAB_CACHE/etcd-$ETCD_SUITE mirror apt
  [[ ! -e $folder/complete ]] || return 0
  refresh_apt
  rm -rf "$folder"
  mkdir -p "$folder/apt/partial"
  # shellcheck disable=SC2016 # The field is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  echo "deb [target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $ETCD_SUITE main" >"$folder/apt/sources"
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o APT::Get::List-Cleanup=0 -o APT::Sandbox::User=root)
  (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download etcd-server)
  dpkg --extract "$folder"/apt/etcd-server_*.deb "$folder/root"
  rm -r "$folder/apt"
  touch "$folder/complete"
}

# What the packaging is tested with. The wrappers bring the libraries that the machine lacks.
ecosystem_programs() {
  local folder=$LAB_CACHE/ecosystem program
  conda_programs helm kubernetes-helm
  debian_programs ecosystem docker-registry lua5.1 prometheus skopeo
  mkdir -p "$folder/programs"
  ln -sf "$LAB_CACHE/helm/bin/helm" "$folder/programs"
  for program in docker-registry lua5.1 prometheus promtool skopeo; do
    printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$(libraries_of ecosystem)" "$folder/root/usr/bin/$program" \
      >"$folder/programs/$program"
    chmod +x "$folder/programs/$program"
  done
}

## tools -- Fetch the lab's programs, unless they are there.
verb_tools() {
  ((EUID == 0)) || fail "this needs root, to make namespaces and run kubelets. Run it with sudo."
  mkdir -p "$LAB_CACHE"
  kubernetes_programs "$LAB_KUBERNETES"
  conda_programs common etcd openshift-cli
  runtime_programs
  debian_programs balancer haproxy keepalived
  newer_etcd
  ln -sf "$LAB_CACHE/etcd-$ETCD_SUITE/root/usr/bin/etcdutl" "$LAB_CACHE/common/bin"
  ecosystem_programs
  host_programs ip:iproute2 jq:jq openssl:openssl pgrep:procps socat:socat script:bsdutils
}

# shellcheck shell=bash
# Where the lab lives and what it runs. The LAB_ settings may come from the environment.

export LAB_KUBERNETES=${LAB_KUBERNETES:-1.34.3}
# Nodes mount their own /run, /var/lib and /var/log, so neither folder may be under those.
export LAB_DIR=${LAB_DIR:-/var/tmp/static-pod-operator-lab}
export LAB_CACHE=${LAB_CACHE:-/var/tmp/static-pod-operator-tools}
export LAB_PORT=${LAB_PORT:-26443}
# The release of Debian that has the newest etcd.
export ETCD_SUITE=forky
export LAB_ETCD=${LAB_ETCD:-$LAB_CACHE/etcd-$ETCD_SUITE/root/usr/bin/etcd}
# For `up-kubeadm`.
export LAB_GRACE_SECONDS=${LAB_GRACE_SECONDS:-7}

REPOSITORY=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
export REPOSITORY
export OPERATOR_ARCHIVE=${CARGO_TARGET_DIR:-$REPOSITORY/target}/lab/operator.tar
export OPERATOR_IMAGE=localhost/static-pod-operator
export RELEASE=d08e538
export RELEASE_DIR=${OPERATOR_ARCHIVE%/*}/release-$RELEASE

export KUBECONFIG=$LAB_DIR/admin.conf
export HELM_CACHE_HOME=$LAB_CACHE/helm/cache
export LAB_PATH=$LAB_CACHE/kubernetes-$LAB_KUBERNETES/bin:$LAB_CACHE/common/bin:$LAB_CACHE/runtime/programs:$LAB_CACHE/ecosystem/programs
[[ $PATH == "$LAB_PATH":* ]] || export PATH=$LAB_PATH:$PATH:/usr/sbin:/sbin

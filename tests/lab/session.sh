# shellcheck shell=bash
# For scripts that want a lab with the operator in it for as long as they run.

# shellcheck source=tests/lab/settings.sh
source "$(dirname "${BASH_SOURCE[0]}")/settings.sh"
cd "$REPOSITORY" || exit

# shellcheck disable=SC2034 # The arguments of open_lab for simulated nodes.
FLEET='up-fleet 0 install-definitions'
# shellcheck disable=SC2034 # The same for a control plane of one node.
LONE='up-kubeadm 1 install-operator-on-host'
# shellcheck disable=SC2034 # And of three, with the operator on the host's network.
THREE='up-kubeadm 3 install-operator-on-host'

lab() { "$REPOSITORY/tests/lab/lab" "$@"; }

prepare() {
  lab tools
  lab build-operator
}

# The trap comes after `up`, which refuses a lab that is someone else's, and clears up its own failure.
open_lab() { # UP_VERB [NODES [INSTALL_VERB]]
  lab "$1" "${2:-3}" >/dev/null
  trap 'lab down' EXIT
  trap 'exit 130' INT TERM HUP
  lab "${3:-install-operator}"
}

# Sets CLUSTER_TESTS to the program that holds them. Optimised, it leaves a benchmark more of the cores,
# but takes minutes longer to build.
build_cluster_tests() { # PROFILE
  CLUSTER_TESTS=$(cargo test --locked --profile "$1" --test cluster --no-run --message-format json-render-diagnostics |
    jq -r 'select(.target.name == "cluster") | .executable')
}

run_on_its_own_lab() { # TEST UP_VERB
  prepare && build_cluster_tests release &&
    tests/lab/run-tests "$CLUSTER_TESTS" "$2" "--nocapture $1"
}

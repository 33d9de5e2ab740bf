# shellcheck shell=bash
# Puts the operator in the lab the way that a user puts it in a cluster.

## build-operator -- Build the operator's image.
verb_build_operator() {
  mkdir -p "${OPERATOR_ARCHIVE%/*}"
  "$REPOSITORY/deploy/build-image" "$OPERATOR_IMAGE:1" "$OPERATOR_ARCHIVE"
}

## load-operator -- Put that image on the nodes.
verb_load_operator() {
  [[ -f $OPERATOR_ARCHIVE ]] || fail "the operator's image is not built. Run: tests/lab/lab build-operator"
  verb_load "$OPERATOR_ARCHIVE"
}

## install-operator [TAG] -- Apply deploy/kubernetes, with the loaded image under this tag.
verb_install_operator() { # TAG MORE_OF_THE_KUSTOMIZATION
  local tag=${1:-1} machine
  [[ -f $LAB_DIR/images/operator.tar ]] || verb_load_operator
  if [[ $tag != 1 ]]; then
    for machine in $(running_nodes); do
      verb_exec "$machine" ctr --namespace k8s.io images tag --force "$OPERATOR_IMAGE:1" "$OPERATOR_IMAGE:$tag" >/dev/null
    done
  fi
  apply_operator "$REPOSITORY" "$tag" "${2:-null}"
}

apply_operator() { # SOURCE TAG [MORE_OF_THE_KUSTOMIZATION]
  local overlay=$LAB_DIR/overlay
  mkdir -p "$overlay"
  jq -n --arg base "$(realpath --relative-to "$overlay" "$1/deploy/kubernetes")" \
    --arg name "$OPERATOR_IMAGE" --arg tag "$2" \
    --argjson more "${3:-null}" \
    '{resources: [$base], images: [{name: "static-pod-operator", newName: $name, newTag: $tag}]} + $more' \
    >"$overlay/kustomization.yaml"
  kubectl apply --server-side --force-conflicts -k "$overlay" >/dev/null
  kubectl --namespace static-pod-operator rollout status deployment/static-pod-operator --timeout 120s >/dev/null
}

## install-operator-on-host -- The same with deploy/host-network, and one replica if there is one node.
verb_install_operator_on_host() {
  local component
  component=$(realpath --canonicalize-missing --relative-to "$LAB_DIR/overlay" "$REPOSITORY/deploy/host-network")
  verb_install_operator 1 "$(jq -n --arg component "$component" --argjson nodes "$(running_nodes | wc -l)" \
    '{components: [$component], replicas: [{name: "static-pod-operator", count: 1} | select($nodes == 1)]}')"
}

## install-with-helm [FLAG...] -- Install or upgrade deploy/helm, with the loaded image.
verb_install_with_helm() {
  [[ -f $LAB_DIR/images/operator.tar ]] || verb_load_operator
  # As Flux fetches it: the chart's folder alone, with no links.
  rm -rf "$LAB_DIR/chart"
  cp -a "$REPOSITORY/deploy/helm" "$LAB_DIR/chart"
  find "$LAB_DIR/chart" -type l -delete
  helm upgrade --install static-pod-operator "$LAB_DIR/chart" --namespace kube-system --wait \
    --set "image.repository=$OPERATOR_IMAGE,image.tag=1" "$@" &>>"$LAB_DIR/log/helm.log" || fail "$(tail -n 3 "$LAB_DIR/log/helm.log")"
}

## uninstall-operator -- Delete all of that, with the namespace and the CRDs.
verb_uninstall_operator() {
  kubectl delete -k "$LAB_DIR/overlay" --ignore-not-found --timeout 120s >/dev/null
}

# shellcheck shell=bash
# The last release, from the repository's history, for the test of an upgrade.

## build-release -- Build the last release's image, unless it is built.
verb_build_release() {
  [[ ! -f $RELEASE_DIR/release.tar ]] || return 0
  git -C "$REPOSITORY" cat-file -e "$RELEASE" 2>/dev/null || fail "the history lacks $RELEASE. Run: git fetch --unshallow"
  mkdir -p "$RELEASE_DIR"
  git -C "$REPOSITORY" archive "$RELEASE" | tar --extract --directory "$RELEASE_DIR"
  # It shares our build of the dependencies. Under our own version, cargo would take it for our own code.
  sed -i '/^name = "static-pod-operator"$/{n;s/"$/-release"/}' "$RELEASE_DIR"/Cargo.{toml,lock}
  # The bindings of a later Kubernetes only add fields, and take minutes to build twice.
  sed -i "/^k8s-openapi/s/\"v1_[0-9]*\"/$(grep -o '"v1_[0-9]*"' "$REPOSITORY/Cargo.toml")/" "$RELEASE_DIR/Cargo.toml"
  CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$REPOSITORY/target} IMAGE_PROFILE=dev \
    "$RELEASE_DIR/deploy/build-image" "$OPERATOR_IMAGE:release" "$RELEASE_DIR/building.tar"
  mv "$RELEASE_DIR/building.tar" "$RELEASE_DIR/release.tar"
}

## install-release -- Install that, with its own CRDs.
verb_install_release() {
  [[ -f $RELEASE_DIR/release.tar ]] || fail "the release's image is not built. Run: tests/lab/lab build-release"
  verb_load "$RELEASE_DIR/release.tar"
  apply_operator "$RELEASE_DIR" release
}

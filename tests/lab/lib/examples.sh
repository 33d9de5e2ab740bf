# shellcheck shell=bash
# The files in deploy/examples, with nothing changed but what is particular to the lab.

## example NAME -- Print an example with the lab's addresses, images and timers, for `kubectl apply`.
verb_example() {
  local file=$REPOSITORY/deploy/examples/${1:?which example?}.yaml version='' tag=1 probe='' members=() machine folder absent=()
  [[ -f $file ]] || fail "there is no $file."
  case $1 in
  kube-*) version=$LAB_KUBERNETES tag=v$LAB_KUBERNETES ;;
  etcd)
    version=$(etcd_version) tag=$version
    ! etcd_lacks_readyz || probe=/health
    ;;
  esac
  for machine in "$LAB_DIR"/nodes/*; do members+=("https://$(address_of "${machine##*/}"):2379"); done
  # A node's /etc and /usr are the host's, on which no folder may be made.
  while read -r folder; do
    [[ -d $folder ]] || absent+=(-e "\|ath: $folder,|d")
  done < <(grep -oP 'path: \K/(etc|usr)/[^,]+(?=, type: DirectoryOrCreate)' "$file")
  sed "${absent[@]}" -e "s|--etcd-servers=.*|--etcd-servers=$(IFS=, && echo "${members[*]}")|" \
    -e "s|192\.0\.2\.|$SUBNET.|g" -e "s|10\.96\.0\.0/12|$SERVICE_SUBNET.0/24|" "$file" |
    kubectl patch --local --filename - --type merge --patch '{}' --output json |
    jq --arg image "localhost/$1:$tag" --arg version "$version" --arg probe "$probe" '
      if .kind != "StaticPodSet" then . else .spec |= (
        . + {minReadySeconds: 2}
        | if .version then .version = $version else . end
        | .template.spec.terminationGracePeriodSeconds //= (env.LAB_GRACE_SECONDS | tonumber)
        | .template.spec.containers[0] |= (
          .image = $image
          | if $probe == "" then . else (.readinessProbe, .startupProbe, .livenessProbe).httpGet.path = $probe end
        )
      ) end'
}

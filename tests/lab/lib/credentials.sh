# shellcheck shell=bash
# One throwaway authority, and one administrator's certificate that also serves the API.

new_certificate() { # NAME SUBJECT OPENSSL_OPTION...
  openssl req -x509 -nodes -days 60 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
    -keyout "$LAB_DIR/pki/$1.key" -out "$LAB_DIR/pki/$1.crt" -subj "$2" "${@:3}" 2>>"$LAB_DIR/log/openssl.log"
}

write_kubeconfig() { # FILE HOST:PORT [USER_FIELDS_AS_JSON]
  jq -n --arg pki "$LAB_DIR/pki" --arg server "https://$2" --argjson fields "${3:-null}" '{
    apiVersion: "v1", kind: "Config", "current-context": "lab",
    contexts: [{name: "lab", context: {cluster: "lab", user: "lab"}}],
    clusters: [{name: "lab", cluster: {server: $server, "certificate-authority": "\($pki)/ca.crt"}}],
    users: [{name: "lab", user: ({"client-certificate": "\($pki)/admin.crt", "client-key": "\($pki)/admin.key"} + $fields)}]
  }' >"$1"
}

issue_credentials() {
  new_certificate ca /CN=lab-authority
  issue_admin_credentials
}

issue_admin_credentials() {
  local pki=$LAB_DIR/pki
  new_certificate admin /O=system:masters/CN=admin -CA "$pki/ca.crt" -CAkey "$pki/ca.key" \
    -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:127.0.0.1,IP:$CONTROL_IP,IP:$SERVICE_SUBNET.1"
  write_kubeconfig "$KUBECONFIG" "127.0.0.1:$LAB_PORT"
}

# By impersonation, because a certificate's common name cannot hold a long node name.
issue_kubelet_credentials() { # MACHINE
  write_kubeconfig "$LAB_DIR/nodes/$1/etc/kubernetes/kubelet.conf" "$CONTROL_IP:6443" \
    "{\"as\": \"system:node:$(<"$LAB_DIR/nodes/$1/name")\", \"as-groups\": [\"system:nodes\"]}"
}

//! Mistakes that people make in an API server's flags and files, and what its output then says.

use super::*;

pub struct Mistake {
    pub name: &'static str,
    /// Split at spaces.
    flags: &'static str,
    /// The text of /etc/extra/config.yaml.
    file: &'static str,
    pub cause: &'static str,
}

const fn mistake(name: &'static str, flags: &'static str, file: &'static str, cause: &'static str) -> Mistake {
    Mistake { name, flags, file, cause }
}

const AUDITS: &str = "--audit-policy-file=/etc/extra/config.yaml --audit-log-path=-";
pub const POLICY: &str =
    "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, nonResourceURLs: [/mark*]}]";

#[rustfmt::skip]
pub const MISTAKES: [Mistake; 14] = [
    mistake("a flag that was removed", "--insecure-port=0", "", "unknown flag: --insecure-port"),
    mistake("a duration in days", "--event-ttl=2d", "", "unknown unit"),
    mistake("an admission plugin that was removed", "--enable-admission-plugins=PodSecurityPolicy", "", "is unknown"),
    mistake("a feature gate that was removed", "--feature-gates=EphemeralContainers=true", "", "unrecognized feature gate"),
    mistake("a mistyped authorizer", "--authorization-mode=RABC", "", "is not a valid mode"),
    mistake("half of the OIDC flags", "--oidc-issuer-url=https://issuer.invalid", "", "oidc-client-id"),
    mistake("a certificate with another's key", "--tls-private-key-file=/etc/kubernetes/pki/sa.key", "", "private key"),
    mistake("an audit policy that is not mounted", "--audit-policy-file=/etc/kubernetes/audit.yaml", "", "no such file"),
    mistake("an audit policy with a wrong level", AUDITS,
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: metadata}]", "Unsupported value"),
    mistake("an audit log in a read-only mount", "--audit-policy-file=/etc/extra/config.yaml --audit-log-path=/etc/extra/audit.log",
        POLICY, "read-only file system"),
    mistake("an audit webhook with no file", "--audit-policy-file=/etc/extra/config.yaml --audit-webhook-config-file=/etc/extra/hook",
        POLICY, "no such file"),
    mistake("an encryption key of the wrong length", "--encryption-provider-config=/etc/extra/config.yaml",
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: [{resources: [secrets], \
         providers: [{aescbc: {keys: [{name: a, secret: c2hvcnQ=}]}}]}]", "expected length"),
    mistake("a file that is indented with a tab", "--admission-control-config-file=/etc/extra/config.yaml",
        "kind: AdmissionConfiguration\nplugins:\n\t- name: PodSecurity\n", "yaml"),
    mistake("a hostPath that is not there", "", "", ""),
];

/// The set's template with these flags, and with a file from a ConfigMap of its own.
pub fn with(template: &Value, flags: &str, file: &str) -> Value {
    let map = json!({"metadata": {"generateName": "extra-"}, "data": {"config.yaml": file}});
    let map = api::create("/api/v1/namespaces/kube-system/configmaps", map);
    let mut template = mounting(template, json!({"name": "extra", "configMap": {"name": name_of(&map)}}), "/etc/extra");
    let command = template["spec"]["containers"][0]["command"].as_array_mut().unwrap();
    command.extend(flags.split_whitespace().map(Value::from));
    template
}

pub fn mounting(template: &Value, volume: Value, path: &str) -> Value {
    let mut template = template.clone();
    let mount = json!({"name": volume["name"], "mountPath": path});
    template["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
    template["spec"]["volumes"].as_array_mut().unwrap().push(volume);
    template
}

impl Mistake {
    pub fn made_in(&self, template: &Value) -> Value {
        let absent = json!({"name": "policy", "hostPath": {"path": "/etc/kubernetes/audit.yaml", "type": "File"}});
        if self.flags.is_empty() {
            mounting(template, absent, "/etc/audit.yaml")
        } else {
            with(template, self.flags, self.file)
        }
    }
}

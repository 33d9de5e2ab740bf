//! A set whose pod reloads a certificate from a live volume.

use std::fs;

use super::{NODES, Set, Value, api, json};

/// Notes each pair that the pod can read, as a server that reloads its certificate would read it.
const RELOADS: &str = r#"while sleep 0.1; do
  cd -P /state/tls/..data && read -r crt <crt && read -r key <key || continue
  [ "$crt $key" = "$last" ] || echo "$crt $key" >>/state/pairs
  last="$crt $key"
done &"#;

pub fn pair(number: u32) -> Value {
    json!({"crt": format!("crt-{number}\n"), "key": format!("key-{number}\n"), "healthy": "yes"})
}

impl Set {
    /// Its probe fails while the volume lacks the file `healthy`.
    pub fn rolled_out_with_a_certificate(self) -> Self {
        let web = self
            .with(json!({"liveVolumes": ["tls"]}))
            .mounting(json!({"name": "tls", "secret": {"secretName": "tls"}}), json!({"mountPath": "/state/tls"}))
            .with_container(json!({"readinessProbe": {"httpGet": {"path": "/tls/healthy"}, "failureThreshold": 1}}));
        api::create(&web.own("secrets"), json!({"metadata": {"name": "tls"}, "stringData": pair(1)}));
        web.publish_with("v1", RELOADS);
        let web = web.created();
        web.serves_everywhere("v1");
        web.count_restarts_from_now();
        web
    }

    pub fn rotate(&self, number: u32) {
        api::patch(&self.own("secrets/tls"), json!({"stringData": pair(number)}));
    }

    pub fn pairs_read(&self) -> [String; 3] {
        NODES.map(|node| fs::read_to_string(self.state_file(node, "pairs")).unwrap_or_default())
    }

    #[track_caller]
    pub fn reads_everywhere(&self, number: u32) {
        let last = format!("crt-{number} key-{number}\n");
        super::eventually(&format!("each pod has read {last}"), || {
            self.pairs_read().iter().all(|read| read.ends_with(&last))
        });
    }
}

//! A set whose pod shares its port, and the pods that run beside a set's own.

use std::fs;
use std::sync::Once;

use super::{Lab, Observed, Set, Value, api, eventually, json, text, verb};

/// haproxy answers with the page. A prelude may set STATUS, and knows which START of its page it is.
const SERVER: &str = r#"trap 'exit 0' TERM USR1
cat /config/page >>/state/starts; echo >>/state/starts
START=$(grep -cxf /config/page /state/starts) STATUS=200
. /config/prelude
printf 'global\n maxconn 100\n nbthread 1\nfrontend web\n mode http\n timeout client 5s\n bind :%s\n' "$PORT" >/tmp/cfg
echo " http-request return status $STATUS content-type text/plain file /config/page" >>/tmp/cfg
exec haproxy -db -f /tmp/cfg"#;

impl Lab {
    /// On the first node alone. With a surge, a page's first start is the second pod's.
    pub fn sharing_set(&self, purpose: &str) -> Set {
        static LOADED: Once = Once::new();
        LOADED.call_once(|| drop(verb(&["load-balancer-images"])));
        let drain = json!({"preStop": {"exec": {"command": ["sh", "-c", "kill -USR1 1; sleep 0.2"]}}});
        let container = json!({"image": "localhost/haproxy:1", "command": ["sh", "-c", SERVER], "lifecycle": drain});
        // It stands for any program. A balancer's default group would have the tests take turns.
        self.set(purpose)
            .on_one_node()
            .with_container(container)
            .with(json!({"strategy": {"surge": true, "group": "", "localFallback": false}}))
    }
}

impl Set {
    /// The pages of the haproxy processes on the first node.
    pub fn processes(&self) -> Vec<String> {
        let all = fs::read_dir(format!("{}/proc", verb(&["root", "node-1"]).trim())).unwrap().flatten();
        let page = |process: fs::DirEntry| {
            let read = |name: &str| fs::read_to_string(process.path().join(name)).ok();
            let is_ours = read("comm")? == "haproxy\n" && read("root/tmp/cfg")?.contains(&format!(":{}\n", self.port));
            read("root/config/page").filter(|_| is_ours)
        };
        all.filter_map(page).collect()
    }

    #[track_caller]
    pub fn ends_with_one_pod(&self, page: &str) {
        eventually(&format!("one process serves {page}"), || self.processes() == [page]);
        eventually("its pod is Ready, under its own name", || {
            let names = Vec::from_iter(api::list(&self.own("pods")).iter().map(|pod| api::name_of(pod).to_owned()));
            let is_ready = super::condition_of(&api::get(&self.mirror_pod("node-1")), "Ready")["status"] == "True";
            names == [format!("{}-node-1", self.name)] && is_ready && self.workers("surge").is_empty()
        });
        assert_eq!(
            (self.processes(), self.manifests_on("node-1")),
            (vec![page.into()], vec![format!("{}.yaml", self.name)])
        );
    }
}

impl Observed {
    pub fn workers(&self, role: &str) -> Vec<Value> {
        let labels = format!("staticpod.dev/set%3D{},app.kubernetes.io/component%3D{role}", self.name);
        api::items(&api::get(&format!("/api/v1/namespaces/static-pod-operator/pods?labelSelector={labels}"))["items"])
            .to_vec()
    }

    #[track_caller]
    pub fn running(&self, role: &str) -> Value {
        eventually(&format!("a {role} runs"), || {
            let runs = |pod: &Value| {
                text(&pod["status"]["phase"]) == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
            };
            self.workers(role).into_iter().find(runs)
        })
    }
}

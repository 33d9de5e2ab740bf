//! A set as the API has it: its spec, its status, its pods and its events.

use serde_json::{Value, json};

use super::api::{self, items};
use super::{Watch, eventually, name_of, text};

pub fn condition_of<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn summary(object: &Value) -> String {
    let conditions = items(&object["status"]["conditions"]).iter();
    conditions.map(|it| format!("{}={}({}) ", text(&it["type"]), text(&it["status"]), text(&it["reason"]))).collect()
}

pub struct Observed {
    pub name: String,
    namespace: String,
    pub(super) states: Watch,
    pub installers: Watch,
}

impl Observed {
    pub fn new(name: &str, namespace: &str) -> Self {
        let installers = Watch::new(format!(
            "/api/v1/namespaces/static-pod-operator/pods?labelSelector=staticpod.dev/set%3D{name},\
             app.kubernetes.io/component%3Dinstaller"
        ));
        Self { name: name.into(), namespace: namespace.into(), states: Watch::named(api::SETS, name), installers }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", api::SETS, self.name)
    }

    /// The path of something in the set's namespace.
    pub fn own(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    #[track_caller]
    pub fn edit(&self, spec: Value) {
        api::patch(&self.path(), json!({"spec": spec}));
    }

    #[track_caller]
    pub fn request(&self, what: &str, token: &str) {
        api::patch(&self.path(), json!({"metadata": {"annotations": {format!("staticpod.dev/{what}"): token}}}));
    }

    #[track_caller]
    pub fn delete(&self, propagation: &str) {
        api::request("DELETE", &self.path(), &json!({"propagationPolicy": propagation})).unwrap();
        eventually("the set is gone", || api::get(&self.path()).is_null());
    }

    fn object(&self) -> Value {
        self.states.now().pop().unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        self.object()["status"].take()
    }

    pub fn condition(&self, kind: &str) -> Value {
        condition_of(&self.object(), kind).clone()
    }

    /// Gives the message.
    #[track_caller]
    fn shows(&self, kind: &str, field: &str, wanted: &str) -> String {
        let generation = api::get(&self.path())["metadata"]["generation"].as_i64();
        eventually(&format!("{kind} has the {field} {wanted}"), || {
            let set = self.object();
            let condition = condition_of(&set, kind);
            let current = set["status"]["observedGeneration"].as_i64() >= generation;
            (current && condition[field] == wanted).then(|| text(&condition["message"]).to_owned())
        })
    }

    #[track_caller]
    pub fn becomes(&self, kind: &str, status: &str) -> String {
        self.shows(kind, "status", status)
    }

    #[track_caller]
    pub fn is_held(&self, reason: &str) {
        self.shows("Progressing", "reason", reason);
        assert_eq!(self.condition("Progressing")["status"], "False");
    }

    #[track_caller]
    pub fn is_degraded(&self, reason: &str, naming: &[&str]) {
        self.shows("Degraded", "reason", reason);
        self.says("Degraded", naming);
        assert_eq!(self.condition("Degraded")["status"], "True");
    }

    #[track_caller]
    pub fn says(&self, kind: &str, words: &[&str]) {
        eventually(&format!("{kind} mentions {words:?}"), || {
            let condition = self.condition(kind);
            words.iter().all(|word| text(&condition["message"]).contains(word))
        });
    }

    #[track_caller]
    pub fn warns_of(&self, word: &str) {
        eventually(&format!("a warning mentions {word}"), || self.status()["warnings"].to_string().contains(word));
    }

    #[track_caller]
    pub fn completes_request(&self, what: &str, token: &str) {
        self.request(what, token);
        eventually(&format!("status echoes {what}"), || self.status()["requests"][what]["done"] == token);
    }

    pub fn states_ever(&self) -> Vec<Value> {
        self.states.ever()
    }

    /// Every state of the set since it was first Ready.
    pub fn history(&self) -> Vec<Value> {
        let ready = |set: &Value| condition_of(set, "Ready")["status"] == "True";
        let history: Vec<_> = self.states.ever().into_iter().skip_while(|set| !ready(set)).collect();
        assert!(!history.is_empty(), "the set was never Ready");
        history
    }

    pub fn never_was(&self, kind: &str) -> bool {
        self.history().iter().all(|set| condition_of(set, kind)["status"] != "True")
    }

    pub fn always_was(&self, kind: &str) -> bool {
        self.history().iter().all(|set| condition_of(set, kind)["status"] == "True")
    }

    pub fn installers(&self) -> Vec<Value> {
        self.installers.now()
    }

    /// The next installer of a change on this node that is in one of these phases.
    #[track_caller]
    pub fn installer_on(&self, node: &str, phases: &[&str]) -> Value {
        eventually(&format!("an installer on {node} is {phases:?}"), || {
            self.installers().into_iter().find(|pod| {
                pod["spec"]["nodeName"] == node
                    && pod["metadata"]["labels"]["staticpod.dev/action"] == "Replace"
                    && phases.contains(&text(&pod["status"]["phase"]))
            })
        })
    }

    /// The node that a rollout has reached, which must not be able to finish.
    #[track_caller]
    pub fn claimed_node(&self) -> String {
        eventually("an installer runs", || {
            let running = |pod: &Value| pod["status"]["phase"] == "Running";
            let replacing = |pod: &Value| pod["metadata"]["labels"]["staticpod.dev/action"] == "Replace";
            let pod = self.installers().into_iter().find(|pod| running(pod) && replacing(pod))?;
            Some(text(&pod["spec"]["nodeName"]).to_owned())
        })
    }

    pub fn mirror_pod(&self, node: &str) -> String {
        self.own(&format!("pods/{}-{node}", self.name))
    }

    pub fn revision_secrets(&self) -> String {
        format!("/api/v1/namespaces/static-pod-operator/secrets?labelSelector=staticpod.dev/set%3D{}", self.name)
    }

    pub fn events(&self) -> Vec<Value> {
        api::list(&format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name%3D{}", self.name))
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        super::operator::print_log(&self.name);
        let mut past: Vec<_> = self.states.ever().iter().map(summary).collect();
        past.dedup();
        println!("--- conditions over time\n{}", past[past.len().saturating_sub(10)..].join("\n"));
        println!("--- status\n{}\n--- pods", self.status());
        for pod in self.installers().iter().chain(items(&api::get(&self.own("pods"))["items"])) {
            let container = &pod["status"]["containerStatuses"][0];
            println!("{} {} ready={} {}", name_of(pod), pod["status"]["phase"], container["ready"], container["state"]);
        }
    }
}

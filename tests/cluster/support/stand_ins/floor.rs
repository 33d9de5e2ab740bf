//! The least that any operator with installer pods can do. It stores no claim, reads nothing, and hears
//! of each pod as soon as its kubelet does. So its time is that of the kubelets and the API alone.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc::unbounded_channel;

use super::{MIRRORS, StandIns, Value, json, name_of, path_of, text};
use crate::support::condition_of;

impl StandIns {
    /// With copies of the last installer that the operator made. One node goes first, as for any new revision.
    pub async fn roll_out_blindly(self: Arc<Self>, mut waiting: Vec<String>, budget: usize) {
        let (sender, mut pods) = unbounded_channel();
        let model = {
            let mut state = self.state.lock().unwrap();
            state.listener = Some(sender);
            state.last_installer.clone()
        };
        let (set, id) = (text(&model["metadata"]["labels"]["staticpod.dev/set"]), format!("{:08x}", fastrand::u32(..)));
        let send = |method, path: String, body: Value| {
            let kubelets = self.clone();
            tokio::spawn(async move { kubelets.send(method, &path, &body).await });
        };
        // Each node at work, and whether its installer has ended.
        let (mut at_work, mut allowed) = (HashMap::<String, bool>::new(), 1);
        loop {
            while let Some(node) = (at_work.len() < allowed).then(|| waiting.pop()).flatten() {
                send("POST", "/api/v1/namespaces/static-pod-operator/pods".into(), installer(&model, &node, &id));
                at_work.insert(node, false);
            }
            if at_work.is_empty() {
                return self.state.lock().unwrap().listener = None;
            }
            let pod = pods.recv().await.unwrap();
            let node = text(&pod["spec"]["nodeName"]);
            let Some(has_ended) = at_work.get_mut(node) else { continue };
            let is_the_new_pod = pod["metadata"]["annotations"]["staticpod.dev/marker"] == *id;
            if is_the_new_pod && condition_of(&pod, "Ready")["status"] == "True" {
                at_work.remove(node);
                allowed = budget;
            } else if pod["status"]["containerStatuses"][0]["state"]["terminated"].is_object()
                && name_of(&pod).ends_with(&id)
                && !std::mem::replace(has_ended, true)
            {
                let nudge = json!({"metadata": {"annotations": {"staticpod.dev/nudge": id}}});
                send("PATCH", format!("{MIRRORS}/{set}-{node}"), nudge);
                send("DELETE", path_of(&pod), json!({"gracePeriodSeconds": 0}));
            }
        }
    }
}

fn installer(model: &Value, node: &str, id: &str) -> Value {
    let mut spec = model["spec"].clone();
    let variable = &mut spec["containers"][0]["env"][0]["value"];
    let mut order: Value = serde_json::from_str(text(variable)).unwrap();
    (order["fence"]["id"], order["goal"]["Install"]["content"]["digest"]) = (json!(id), json!(id));
    *variable = json!(order.to_string());
    spec["nodeName"] = json!(node);
    json!({"metadata": {"name": format!("{node}-{id}"), "labels": model["metadata"]["labels"]}, "spec": spec})
}

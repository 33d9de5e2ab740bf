//! Asks the API, in a dry run, whether it would take a revision's mirror pod. If it would not, the
//! kubelet would stop the old pod and we would never hear of the new one.

use super::{
    Context,
    api::{Api, Kind, Verb},
};
use crate::{
    api::{Cause, Reason, StaticPodSet, names, one_line},
    cluster::{
        client::{Error, Result},
        views::key,
    },
    revision::{Revision, qos_class},
};
use kube::core::SelectorExt;
use serde_json::{Value, json};
use std::time::Duration;

/// A webhook or a policy can change its mind with nothing for us to watch.
const ASK_AGAIN: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Verdict {
    pub refusal: Option<Cause>,
    pub warnings: Vec<String>,
    /// An uptime.
    pub expires: Option<Duration>,
}

/// The last verdict, with the revision and the version of the namespace that it is for.
#[derive(Clone, Default)]
pub(super) struct Admission(Option<((String, Option<String>), Verdict)>);

impl Admission {
    pub async fn judge(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        revision: &Revision,
    ) -> Result<Verdict> {
        let namespace =
            context.shared.lock().namespaces.rows.get(&key("", set.pod_namespace())).map(|stamp| stamp.version.clone());
        let subject = (revision.name.clone(), namespace);
        let mut verdict = match &self.0 {
            Some((known, verdict))
                if *known == subject && verdict.expires.is_none_or(|expiry| expiry > context.api.uptime()) =>
            {
                verdict.clone()
            }
            _ => match sample(context, set, revision) {
                Some(pod) => self.0.insert((subject, dry_run(context, set.pod_namespace(), &pod).await?)).1.clone(),
                None => Verdict::default(),
            },
        };
        // Pods that run everywhere already are none the worse for it.
        let status = set.known();
        let stable = status.stable_revision.filter(|_| status.stable_revision == status.latest_revision);
        let stable = stable.and_then(|number| status.revision(number));
        if stable.is_some_and(|entry| entry.name == revision.name) {
            verdict.warnings.extend(verdict.refusal.take().map(|refusal| refusal.message));
        }
        Ok(verdict)
    }
}

/// The mirror pod of the first selected node that can have the revision.
fn sample(context: &Context<impl Api>, set: &StaticPodSet, revision: &Revision) -> Option<Value> {
    let (selector, cache) = (set.spec.selector().ok()?, context.shared.lock());
    let mut selected = cache.nodes.rows.values().map(|node| &node.facts).filter(|node| selector.matches(&node.labels));
    let (node, content) = selected.find_map(|node| Some((node, revision.content_for(node).ok()?)))?;
    let mut pod = revision.blueprint.pod(&content.digest, &content.values);
    pod["metadata"]["annotations"][names::MIRROR] = json!("dry-run");
    pod["spec"]["nodeName"] = json!(node.name);
    Some(pod)
}

async fn dry_run(context: &Context<impl Api>, namespace: &str, pod: &Value) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    let create =
        |strict| context.api.write(Kind::Pod.at(namespace, name), Verb::DryRun { object: pod.clone(), strict });
    let mut answer = create(true).await;
    if let Err(Error::Refused { message, .. }) = &answer
        && let Some((_, fields)) = message.split_once("strict decoding error: ")
    {
        verdict
            .warnings
            .push(one_line(&format!("spec.template: {fields}; this cluster's kubelets may ignore it"), 600));
        answer = create(false).await;
    }
    let refusal = match answer {
        Ok(admitted) => changed_class(&pod["spec"], &admitted.data["spec"]),
        // The name is checked last.
        Err(error) if error.has_code(409) => None,
        Err(error) => match error.verdict() {
            Some(why) => Some(format!("the API would refuse the mirror pod: {why}")),
            None => return Err(error),
        },
    };
    verdict.expires = refusal.is_some().then(|| context.api.uptime() + ASK_AGAIN);
    verdict.refusal = refusal.map(|why| Cause::new(Reason::PodRefused, format!("spec.template: {why}")));
    Ok(verdict)
}

/// The kubelet reports the class of the real pod, and the API lets no report change a pod's class.
fn changed_class(sent: &Value, admitted: &Value) -> Option<String> {
    let (real, mirrored) = (qos_class(sent), qos_class(admitted));
    (admitted.is_object() && real != mirrored).then(|| {
        format!("a LimitRange or a webhook would make the mirror pod {mirrored} and not {real}, and the API would then refuse its status; give each container its own requests and limits")
    })
}

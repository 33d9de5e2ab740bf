//! Asks the API, in a dry run, whether it would take a revision's mirror pod. If it would not, the
//! kubelet would stop the old pod and we would never hear of the new one.

use super::Context;
use crate::{
    api::{Cause, Reason, StaticPodSet, names, one_line},
    cluster::{
        client::{Error, Result, ask},
        views::key,
    },
    revision::Revision,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Resource,
    api::{PostParams, Request},
    core::SelectorExt,
};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;

/// A webhook or a policy can change its mind with nothing for us to watch.
const ASK_AGAIN: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Verdict {
    pub refusal: Option<Cause>,
    pub warnings: Vec<String>,
    pub expires: Option<Instant>,
}

/// The last verdict, with the revision and the version of the namespace that it is for.
#[derive(Default)]
pub(super) struct Admission(Option<((String, Option<String>), Verdict)>);

impl Admission {
    pub async fn judge(&mut self, context: &Context, set: &StaticPodSet, revision: &Revision) -> Result<Verdict> {
        let namespace =
            context.shared.lock().namespaces.rows.get(&key("", set.pod_namespace())).map(|stamp| stamp.version.clone());
        let subject = (revision.name.clone(), namespace);
        let mut verdict = match &self.0 {
            Some((known, verdict))
                if *known == subject && verdict.expires.is_none_or(|expiry| expiry > Instant::now()) =>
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
fn sample(context: &Context, set: &StaticPodSet, revision: &Revision) -> Option<Value> {
    let (selector, cache) = (set.spec.selector().ok()?, context.shared.lock());
    let mut selected = cache.nodes.rows.values().map(|node| &node.facts).filter(|node| selector.matches(&node.labels));
    let (node, content) = selected.find_map(|node| Some((node, revision.content_for(node).ok()?)))?;
    let mut pod = revision.blueprint.pod(&content.digest, &content.values);
    pod["metadata"]["annotations"][names::MIRROR] = json!("dry-run");
    pod["spec"]["nodeName"] = json!(node.name);
    Some(pod)
}

async fn dry_run(context: &Context, namespace: &str, pod: &Value) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let mut answer = create(context, namespace, pod, "Strict").await;
    if let Err(Error::Refused { message, .. }) = &answer
        && let Some((_, fields)) = message.split_once("strict decoding error: ")
    {
        verdict
            .warnings
            .push(one_line(&format!("spec.template: {fields}; this cluster's kubelets may ignore it"), 600));
        answer = create(context, namespace, pod, "Ignore").await;
    }
    match answer {
        // The name is checked last.
        Err(error) if !error.has_code(409) => {
            let Some(why) = error.verdict() else { return Err(error) };
            verdict.refusal = Some(Cause::new(
                Reason::PodRefused,
                format!("spec.template: the API would refuse the mirror pod: {why}"),
            ));
            verdict.expires = Some(Instant::now() + ASK_AGAIN);
        }
        _ => {}
    }
    Ok(verdict)
}

async fn create(context: &Context, namespace: &str, pod: &Value, validation: &str) -> Result<String> {
    // kube's parameters have no fieldValidation for a create, and its typed Pod would drop new fields.
    let request = async {
        let mut request = Request::new(Pod::url_path(&(), Some(namespace)))
            .create(&PostParams::default(), pod.to_string().into_bytes())
            .map_err(kube::Error::BuildRequest)?;
        let uri = format!("{}?dryRun=All&fieldValidation={validation}", request.uri().path());
        *request.uri_mut() = TryFrom::try_from(uri).map_err(|error| kube::Error::HttpError(From::from(error)))?;
        context.client.request_text(request).await
    };
    ask(request).await
}

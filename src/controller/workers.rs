//! Carries out the planner's actions.

use super::{
    Context, Options,
    api::{Api, Kind, Verb},
    pods,
    store::{self, Store},
};
use crate::{
    api::{Goal, Output, StaticPodSet, names},
    cluster::{
        client::{Error, Result, ask},
        pod_specs,
        views::{PodView, key, version},
    },
    rollout::{Action, Stage, Supply, Worker, WorkerState},
    tryout,
};
use k8s_openapi::api::core::v1::{LocalObjectReference, Pod};
use kube::{Client, Resource, api::ObjectMeta};
use serde_json::{Value, json};
use std::sync::Arc;

/// How many requests about pods one set makes side by side.
pub(super) const AT_ONCE: usize = 16;

pub struct Image {
    pub name: String,
    pub pull_secrets: Option<Vec<LocalObjectReference>>,
}

impl Image {
    pub async fn of(client: &Client, options: &Options) -> Result<Self> {
        if let Some(name) = options.installer_image.clone() {
            return Ok(Self { name, pull_secrets: None });
        }
        let pod = ask(kube::Api::<Pod>::namespaced(client.clone(), &options.namespace)
            .get(options.pod.as_deref().unwrap_or_default()))
        .await?;
        let spec = pod.spec.unwrap_or_default();
        let name = spec
            .containers
            .into_iter()
            .find(|container| container.name == "operator")
            .and_then(|container| container.image);
        let name = name
            .ok_or_else(|| Error::Unanswered("it has no container called operator; pass --installer-image".into()))?;
        Ok(Self { name, pull_secrets: spec.image_pull_secrets })
    }
}

pub(super) fn owned_by(set: &StaticPodSet, name: &str, component: &str) -> ObjectMeta {
    let labels = [
        (names::MANAGED_BY, names::OPERATOR),
        (names::COMPONENT, component),
        (names::SET, set.name()),
        (names::SET_UID, set.id()),
    ];
    // The garbage collector would take a dying set's removers as fast as we made them.
    let owner = set.controller_owner_ref(&()).filter(|_| set.metadata.deletion_timestamp.is_none());
    ObjectMeta {
        name: Some(name.into()),
        labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
        // Blocking the owner's deletion would need a permission on its finalizers.
        owner_references: owner.map(|owner| {
            vec![k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference { block_owner_deletion: None, ..owner }]
        }),
        ..ObjectMeta::default()
    }
}

pub(super) async fn delete(context: &Context<impl Api>, pod: &str, stage: Stage) -> Result<()> {
    let verb = if stage == Stage::MayRun { Verb::Delete } else { Verb::DeleteWithoutGrace };
    context.api.ensure(Kind::Pod.at(&context.namespace, pod), verb).await?;
    amend_the_cached(context, pod, |worker| worker.deleting = true);
    Ok(())
}

/// The next pass may come before the watch has told of our write, and would do it again.
fn amend_the_cached(context: &Context<impl Api>, pod: &str, change: impl FnOnce(&mut Worker)) {
    if let Some(PodView::Worker { worker, .. }) = context.shared.lock().pods.rows.get_mut(&key(&context.namespace, pod))
    {
        change(Arc::make_mut(worker));
    }
}

/// Gives the pod's version, unless it was there already.
pub(super) async fn create(context: &Context<impl Api>, metadata: ObjectMeta, spec: Value) -> Result<Option<u64>> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let name = metadata.name.unwrap_or_default();
    let created = context.api.ensure(Kind::Pod.at(&context.namespace, &name), Verb::Create(pod)).await?;
    Ok(created.map(|pod| version(&pod.metadata)))
}

pub(super) async fn patch_metadata(
    context: &Context<impl Api>,
    namespace: &str,
    pod: &str,
    metadata: Value,
) -> Result<()> {
    context.api.ensure(Kind::Pod.at(namespace, pod), Verb::Patch(json!({"metadata": metadata}))).await.map(drop)
}

/// Changes a pod harmlessly, so that whatever watches it looks again.
pub(super) async fn nudge(context: &Context<impl Api>, namespace: &str, pod: &str, value: &str) -> Result<()> {
    patch_metadata(context, namespace, pod, json!({"annotations": {names::NUDGE: value}})).await?;
    if let Some(PodView::Mirror(mirror)) = context.shared.lock().pods.rows.get_mut(&key(namespace, pod)) {
        Arc::make_mut(mirror).nudge = Some(value.into());
    }
    Ok(())
}

/// Gives the version of any pod that it created.
pub(super) async fn perform(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    store: &Store,
    action: &Action,
) -> Result<Option<u64>> {
    match action {
        Action::DeleteWorker { pod, stage } => delete(context, pod, *stage).await.map(|()| None),
        Action::Nudge { node, value } => {
            nudge(context, set.pod_namespace(), &names::mirror_pod(set.name(), node), value).await.map(|()| None)
        }
        Action::Pull { pod, node, images } => {
            create(context, owned_by(set, pod, names::PULLER), pod_specs::puller(node, images)).await
        }
        Action::Ask { pod, node, question } => {
            create(context, owned_by(set, pod, names::INQUIRY), pods::inquiry(node, question, &context.image)).await
        }
        Action::Examine { pod, node, role, order } => {
            create(context, owned_by(set, pod, role), pods::examiner(node, role, order, &context.image)).await
        }
        Action::Stop { pod } => {
            let patch = Verb::Patch(json!({"spec": {"activeDeadlineSeconds": names::STOPPED}}));
            context.api.ensure(Kind::Pod.at(&context.namespace, pod), patch).await?;
            amend_the_cached(context, pod, |worker| worker.state = WorkerState::Stopped);
            Ok(None)
        }
        Action::Print { pod, node } => {
            create(context, owned_by(set, pod, Output::ROLE), pods::printer(node, set.name(), &context.image)).await
        }
        Action::Try { pod, node, role, id, draft, files, lifetime } => {
            let mut spec = pods::tryout(node, draft, *lifetime, &context.image);
            for Supply { name, values } in files {
                let (blueprint, secret) = (&store.loaded(name)?.blueprint, names::share_secret(name, id));
                let keys = tryout::mount_from_a_secret(&mut spec, blueprint, values, &secret);
                let keys = keys.map_err(|cause| Error::Refused { code: 422, message: cause.message })?;
                if !keys.is_empty() {
                    store::create_a_share(context, set, name, id, keys).await?;
                }
            }
            create(context, owned_by(set, pod, role), spec).await
        }
        Action::Install { pod, node, task, order, revision, live, loan } => {
            let mut metadata = owned_by(set, pod, names::INSTALLER);
            metadata.labels.get_or_insert_default().insert(names::ACTION.into(), format!("{task:?}"));
            let content = if let Goal::Install { content, .. } = &order.goal { Some(content) } else { None };
            let mut secrets = [None, None];
            for (secret, (name, content)) in secrets.iter_mut().zip([(revision, content), (live, order.live.as_ref())])
            {
                if let Some((name, content)) = name.as_ref().zip(content) {
                    *secret = Some(store.secret_for(context, set, name, &content.values, &order.fence.id).await?);
                }
            }
            let spec = pods::installer(node, order, secrets, loan.as_ref(), &context.image, &context.namespace);
            create(context, metadata, spec).await
        }
    }
}

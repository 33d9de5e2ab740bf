//! The pods that we run on nodes, and the planner's other actions.

use super::{
    Context, Options,
    client::{Error, Result, ask, ask_unless, post},
};
use crate::{
    api::{Order, StaticPodSet, names},
    node::{ORDER_VARIABLE, REVISION_MOUNT},
    rollout::Action,
};
use k8s_openapi::api::core::v1::{LocalObjectReference, Pod};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch},
};
use serde_json::{Value, json};
use std::path::Path;

pub(super) struct Image {
    name: String,
    pull_secrets: Option<Vec<LocalObjectReference>>,
}

impl Image {
    pub async fn of(client: &Client, options: &Options) -> Result<Self> {
        if let Some(name) = options.installer_image.clone() {
            return Ok(Self { name, pull_secrets: None });
        }
        let pod =
            ask(Api::<Pod>::namespaced(client.clone(), &options.namespace)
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

fn pods(context: &Context, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(context.client.clone(), namespace, &ApiResource::erase::<Pod>(&()))
}

pub(super) async fn delete(context: &Context, pod: &str) -> Result<()> {
    ask_unless(404, pods(context, &context.namespace).delete(pod, &Default::default())).await.map(drop)
}

pub(super) async fn perform(context: &Context, set: &StaticPodSet, action: &Action) -> Result<()> {
    let (metadata, spec) = match action {
        Action::DeleteWorker { pod } => return delete(context, pod).await,
        Action::Nudge { node, value } => {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {names::NUDGE: value}}}));
            let mirror = names::mirror_pod(set.name(), node);
            return ask_unless(
                404,
                pods(context, set.pod_namespace()).patch_metadata(&mirror, &Default::default(), &patch),
            )
            .await
            .map(drop);
        }
        Action::Pull { pod, node, images } => (owned_by(set, pod, "puller"), puller(node, images)),
        Action::Install { pod, node, task, order, revision } => {
            let mut metadata = owned_by(set, pod, "installer");
            metadata.labels.get_or_insert_default().insert(names::ACTION.into(), format!("{task:?}"));
            let secret = revision.as_ref().map(|revision| names::revision_secret(revision, set.id()));
            (metadata, installer(node, order, secret, &context.image))
        }
    };
    let pod = DynamicObject {
        metadata,
        ..DynamicObject::new("", &ApiResource::erase::<Pod>(&())).data(json!({"spec": spec}))
    };
    ask_unless(409, pods(context, &context.namespace).create(&post(), &pod)).await.map(drop)
}

/// It must start on a node that is full, tainted, or without a working network plugin.
fn on_node(node: &str, containers: Value) -> Value {
    json!({
        "nodeName": node,
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "containers": containers,
    })
}

fn confined(user: u32, capabilities: &[&str]) -> Value {
    json!({
        "runAsUser": user,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": capabilities},
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

fn installer(node: &str, order: &Order, secret: Option<String>, image: &Image) -> Value {
    let (home, manifests) = (names::home(&order.set), Path::new(&order.manifest_path).parent());
    let mut mounts =
        vec![json!({"name": "files", "mountPath": home}), json!({"name": "manifests", "mountPath": manifests})];
    let mut volumes = vec![
        json!({"name": "files", "hostPath": {"path": home, "type": "DirectoryOrCreate"}}),
        json!({"name": "manifests", "hostPath": {"path": manifests, "type": "DirectoryOrCreate"}}),
    ];
    if let Some(secret) = secret {
        mounts.push(json!({"name": "revision", "mountPath": REVISION_MOUNT, "readOnly": true}));
        volumes.push(json!({"name": "revision", "secret": {"secretName": secret, "defaultMode": 0o400}}));
    }
    // CHOWN applies fsGroup. DAC_OVERRIDE reads manifests and folders that belong to another user.
    let mut security = confined(0, &["CHOWN", "DAC_OVERRIDE"]);
    security["seLinuxOptions"] = json!({"type": "spc_t"});
    let container = json!({
        "name": "installer",
        "image": image.name,
        // A rollback must not wait for a registry.
        "imagePullPolicy": "IfNotPresent",
        "args": ["install"],
        // The kubelet would expand $(...) in a node's values.
        "env": [{"name": ORDER_VARIABLE, "value": json!(order).to_string().replace('$', "\\u0024")}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": security,
        "volumeMounts": mounts,
    });
    let mut spec = on_node(node, json!([container]));
    spec["volumes"] = json!(volumes);
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

/// The command does not exist, so the image needs no shell and none of it runs. There are no pull
/// secrets, because the static pod will have none.
fn puller(node: &str, images: &[(String, bool)]) -> Value {
    let container = |(index, (image, always)): (usize, &(String, bool))| {
        json!({
            "name": format!("image-{index}"),
            "image": image,
            "imagePullPolicy": if *always { "Always" } else { "IfNotPresent" },
            "command": ["/this-pod-only-pulls-the-image"],
            "securityContext": confined(65534, &[]),
        })
    };
    on_node(node, images.iter().enumerate().map(container).collect())
}

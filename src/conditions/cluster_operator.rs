//! A set's status, as its ClusterOperator shows it.

use crate::api::{
    ConditionType, OperandVersion, OperatorCondition, OperatorStatus, RelatedObject, Seen, StaticPodSet, Status, names,
};

const MIRRORED: [ConditionType; 4] =
    [ConditionType::Available, ConditionType::Progressing, ConditionType::Degraded, ConditionType::Upgradeable];
/// `oc adm inspect` fetches each related object in turn.
const RELATED_PODS: usize = 20;

pub fn operator_status(set: &StaticPodSet, status: &Status, operator_namespace: &str) -> OperatorStatus {
    let conditions =
        MIRRORED.into_iter().filter_map(|kind| status.condition(kind)).map(|condition| OperatorCondition {
            kind: format!("{:?}", condition.kind),
            status: format!("{:?}", condition.status),
            reason: condition.reason.to_string(),
            message: condition.message.clone(),
            last_transition_time: condition.last_transition_time,
        });
    let related = |group: &str, resource: &str, namespace: Option<&str>, name: &str| RelatedObject {
        group: group.into(),
        resource: resource.into(),
        namespace: namespace.map(Into::into),
        name: name.into(),
    };
    let mut related_objects = vec![
        related("staticpod.dev", "staticpodsets", None, set.name()),
        related("", "namespaces", None, operator_namespace),
    ];
    // Inspecting an object that is not there is an error, so only pods that the kubelet has shown.
    let shown = status.nodes.iter().filter(|node| matches!(node.seen, Seen::Pod(_)) || node.state.claim().is_some());
    related_objects.extend(
        shown
            .take(RELATED_PODS)
            .map(|node| related("", "pods", Some(set.pod_namespace()), &names::mirror_pod(set.name(), &node.name))),
    );
    OperatorStatus {
        conditions: conditions.collect(),
        versions: status
            .version
            .iter()
            .map(|version| OperandVersion { name: "operator".into(), version: version.clone() })
            .collect(),
        related_objects,
    }
}

/// Whether a rollout that is going well has only moved on: no condition has changed, but for its words.
pub fn is_mere_progress(status: &Status, shown: &OperatorStatus, wanted: &OperatorStatus) -> bool {
    let wordless = |status: &OperatorStatus| {
        let conditions = status.conditions.iter().map(|it| OperatorCondition { message: String::new(), ..it.clone() });
        OperatorStatus { conditions: conditions.collect(), ..status.clone() }
    };
    status.is(ConditionType::Progressing) && !status.is(ConditionType::Degraded) && wordless(shown) == wordless(wanted)
}

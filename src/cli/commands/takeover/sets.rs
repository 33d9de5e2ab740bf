//! kubeadm's mirror pods -> the sets that take them over. Nothing here does I/O.

use super::{any_node, tidy};
use crate::{
    api::{DEFAULT_NAMESPACE, Program, Spec, StaticPodSet},
    cli::{
        commands::{
            import::{CONTROL_PLANE, Sample, align, mirror_among, set_object, unify},
            lint,
        },
        input::{Document, Objects, Severity},
    },
    programs::{self, command_line as flags, quorum::FEWEST_WITH_A_SPARE},
    revision::{Facts, Snapshot, containers},
    rollout::Node,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The API servers go first, because from then on they outlast the restart of a member.
const ORDER: [Program; 4] = [Program::ApiServer, Program::Etcd, Program::ControllerManager, Program::Scheduler];

pub(super) const KUBEADM_CONFIG: &str = "kubeadm-config";

pub(super) struct Survey {
    pub nodes: Vec<Node>,
    /// Those of kube-system.
    pub pods: Vec<Value>,
    pub sets: Vec<StaticPodSet>,
    /// kubeadm's own ClusterConfiguration, or null.
    pub kubeadms: Value,
}

pub(super) struct Draft {
    pub name: &'static str,
    pub object: Value,
    pub exists: bool,
    /// With the annotations that the template needs.
    pub nodes: Vec<Facts>,
    pub added: Vec<String>,
    pub notes: Vec<String>,
}

type Obstacles = Vec<String>;

impl Survey {
    fn control_plane(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.facts.labels.contains_key(CONTROL_PLANE))
    }

    fn mirror(&self, program: Program, node: &Node) -> Option<&Value> {
        mirror_among(&self.pods, program.name(), &node.facts.name)
    }

    /// The client URLs of a stacked etcd.
    fn members(&self) -> Vec<String> {
        let pods = self.control_plane().filter_map(|node| self.mirror(Program::Etcd, node));
        let url = |pod: &Value| Some(flags::value(&pod["spec"]["containers"][0], "advertise-client-urls")?.to_owned());
        pods.filter_map(url).collect()
    }
}

/// In the order in which they are to be applied. Any obstacle stands in the way of all.
pub(super) fn drafts(survey: &Survey, nothing_is_secret: bool) -> Result<Vec<Draft>, Obstacles> {
    if survey.control_plane().next().is_none() {
        return Err(vec![format!(
            "no node has the label {CONTROL_PLANE}, so this is not a control plane that kubeadm made"
        )]);
    }
    let (mut drafts, mut obstacles) = (Vec::new(), Vec::new());
    for program in ORDER {
        let name = program.name();
        let shows_no_etcd =
            program == Program::Etcd && survey.nodes.iter().all(|it| survey.mirror(program, it).is_none());
        match survey.sets.iter().find(|set| set.name() == name) {
            Some(set) => drafts.push(existing(name, set)),
            // A mirror pod may come late, or have been deleted.
            None if shows_no_etcd && survey.kubeadms["etcd"]["local"].is_object() => obstacles.push(format!(
                "etcd: no node shows its static pod, though {DEFAULT_NAMESPACE}/{KUBEADM_CONFIG} has etcd.local; \
                 try again when one does, or write etcd.external there if it runs elsewhere"
            )),
            None if shows_no_etcd => drafts
                .iter_mut()
                .for_each(|it| it.notes.push("Its etcd is no static pod here, and is left alone.".into())),
            None => match draft(survey, program, nothing_is_secret) {
                Ok(draft) => drafts.push(draft),
                Err(found) => obstacles.extend(found.into_iter().map(|why| format!("{name}: {why}"))),
            },
        }
    }
    if obstacles.is_empty() { Ok(drafts) } else { Err(obstacles) }
}

/// Without the defaults that the API has written into it.
fn existing(name: &'static str, set: &StaticPodSet) -> Draft {
    let (mut spec, (nodes, added, notes)) = (json!(set.spec), Default::default());
    let bare = serde_json::from_value::<Spec>(json!({"nodeSelector": {"matchLabels": {"": ""}}, "template": {}}));
    tidy::without(&mut spec, &json!(bare.ok()));
    Draft { name, object: set_object(name, spec), exists: true, nodes, added, notes }
}

fn samples(survey: &Survey, program: Program) -> Result<Vec<Sample>, Obstacles> {
    let (mut samples, mut obstacles) = (Vec::new(), Vec::new());
    for node in &survey.nodes {
        let (name, is_wanted) = (&node.facts.name, node.facts.labels.contains_key(CONTROL_PLANE));
        let sample = match (survey.mirror(program, node), is_wanted) {
            (None, false) => continue,
            (Some(_), false) => Err(format!("runs it, and lacks the label {CONTROL_PLANE}; add that, or stop the pod")),
            (_, true) if node.not_ready.is_some() => {
                Err("is not Ready, so its pod may not be as it is shown; mend or delete the node".into())
            }
            (None, true) => {
                Err("shows no such static pod; if it is joining or restarting, try again when it has".into())
            }
            (Some(pod), true) => tidy::as_kubeadms(pod.clone()).and_then(|pod| Sample::of_a_mirror(pod, &node.facts)),
        };
        match sample {
            Ok(sample) => samples.push(sample),
            Err(why) => obstacles.push(format!("{name} {why}")),
        }
    }
    let images = |sample: &Sample| {
        Vec::from_iter(containers(&sample.pod["spec"]).filter_map(|it| it["image"].as_str())).join(", ")
    };
    if samples.iter().map(images).collect::<BTreeSet<_>>().len() > 1 {
        let each: Vec<_> =
            samples.iter().map(|sample| format!("{} has {}", sample.node.name, images(sample))).collect();
        obstacles.push(format!("the nodes run different images ({}); finish that upgrade first", each.join("; ")));
    }
    let founders = samples.iter().filter(|sample| programs::founds_a_new_etcd(&sample.pod["spec"]));
    obstacles.extend(founders.map(|Sample { node, .. }| {
        format!(
            "{} has force-new-cluster, so a restart would drop the other members; take that out of its manifest",
            node.name
        )
    }));
    if obstacles.is_empty() { Ok(samples) } else { Err(obstacles) }
}

fn draft(survey: &Survey, program: Program, nothing_is_secret: bool) -> Result<Draft, Obstacles> {
    let (name, mut samples, members) = (program.name(), samples(survey, program)?, survey.members());
    let (count, mut added) = (samples.len(), Vec::new());
    for sample in &mut samples {
        tidy::drop_the_defaults(&mut sample.pod["spec"]);
        let index = program
            .container_in(&sample.pod["spec"])
            .ok_or([format!("no container on {} runs it", sample.node.name)])?;
        for addition in programs::harden(program, &mut sample.pod["spec"]["containers"][index], &members) {
            added.extend((!added.contains(&addition)).then_some(addition));
        }
    }
    let mut notes = Vec::from_iter(samples.iter().flat_map(|it| it.notes.clone()).collect::<BTreeSet<_>>());
    if let [lone] = &samples[..] {
        samples.push(any_node::another_like(lone));
    }
    align::align("", samples.iter_mut().map(|sample| &mut sample.pod).collect());
    let mut unified = unify::unify(name, &samples, nothing_is_secret);
    if !unified.obstacles.is_empty() {
        return Err(unified.obstacles.into_iter().map(|why| format!("one set cannot express {why}")).collect());
    }

    // The certificates and a member's data come from kubeadm, so it goes first on a new node.
    let mut spec = json!({"nodeSelector": {"matchLabels": {CONTROL_PLANE: ""}}, "existingManifest": "Require"});
    if let Some(release) = programs::release(&unified.template["spec"], None) {
        spec["version"] = json!(release.version);
    }
    if program.has_a_quorum() && count >= FEWEST_WITH_A_SPARE {
        spec["drainGuard"] = json!(true);
        added.push("drainGuard: a drain takes no second member while one is down".into());
    } else if program.has_a_quorum() {
        notes.push("It has no spare member, so the API is away while one restarts: about a minute.".into());
    }
    spec["template"] = unified.template.take();
    let object = set_object(name, spec);
    prove(&object, &samples, &unified.nodes)?;
    unified.nodes.truncate(count);
    let keys: BTreeSet<_> = unified.nodes.iter().flat_map(|node| node.annotations.keys()).collect();
    notes.extend(
        keys.iter()
            .map(|key| format!("What differs by node is in the Node annotation {key}. Set it on a node that joins.")),
    );
    Ok(Draft { name, object, exists: false, nodes: unified.nodes, added, notes })
}

/// That the operator takes the set, and that it gives each node exactly its sample.
fn prove(object: &Value, samples: &[Sample], nodes: &[Facts]) -> Result<(), Obstacles> {
    let objects = Objects::of(Document::of(object.clone()));
    let errors = lint::findings(&objects).into_iter().filter(|it| it.severity == Severity::Error);
    let errors: Vec<_> = errors.map(|finding| finding.message).collect();
    let (set, _) = objects.sets.first().filter(|_| errors.is_empty()).ok_or(errors.clone())?;
    let lost = Snapshot::take(set, &Default::default()).and_then(|snapshot| unify::lost(snapshot, samples, nodes));
    match lost.map_err(|cause| [cause.message])? {
        lost if lost.is_empty() => Ok(()),
        lost => Err(lost
            .iter()
            .map(|field| format!("one set cannot express {field}; make the nodes' manifests alike there"))
            .collect()),
    }
}

#[cfg(test)]
#[path = "tests.rs"]
mod tests;

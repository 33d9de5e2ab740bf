//! One revision, as one node would get it.

use super::{live, members::Member, scene::Scene};
use crate::{
    api::{Cause, Content, Deployed, Reason},
    revision::Revision,
};

#[derive(Clone)]
pub(super) struct Target<'a> {
    pub number: Option<u32>,
    pub manifest: Files<'a>,
    pub live: Option<Files<'a>>,
}

#[derive(Clone)]
pub(super) enum Files<'a> {
    /// An installer mounts this Secret, and writes them.
    Stored { revision: &'a Revision, content: Content },
    /// The node has them under this digest.
    OnNode(String),
}

impl<'a> Files<'a> {
    pub fn of(revision: &'a Revision, member: &Member) -> Result<Self, Cause> {
        Ok(Self::Stored { revision, content: revision.content_for(&member.node.facts)? })
    }

    pub fn digest(&self) -> &str {
        match self {
            Self::Stored { content, .. } => &content.digest,
            Self::OnNode(digest) => digest,
        }
    }

    pub fn stored(&self) -> Option<(&'a Revision, &Content)> {
        if let Self::Stored { revision, content } = self { Some((revision, content)) } else { None }
    }
}

impl<'a> Target<'a> {
    pub fn digest(&self) -> &str {
        self.manifest.digest()
    }

    pub fn deployed(&self) -> Deployed {
        Deployed::ours(self.digest(), self.live.as_ref().map(|live| live.digest().into()))
    }

    /// `None` if its Secret cannot be read.
    pub fn of(scene: &Scene<'a>, member: &Member, number: u32) -> Option<Result<Self, Cause>> {
        let entry = scene.status.revision(number)?;
        if entry.only_on_nodes {
            return Some(Self::only_on_the_node(scene, member, number, &entry.name));
        }
        let revision = scene.stored(&entry.name)?;
        let both = Files::of(revision, member).and_then(|manifest| Ok((manifest, live::files(scene, member, entry)?)));
        let (manifest, live) = match both {
            Ok((_, None)) if !revision.snapshot().live_volumes.is_empty() => return None,
            Ok(both) => both,
            Err(cause) => return Some(Err(cause)),
        };
        // Under the manifest that a node has, new live content gets a trial of its own.
        let in_place = member.in_place().filter(|has| has.manifest.digest() == Some(manifest.digest()));
        let other = in_place.and_then(|has| has.live).filter(|has| live.as_ref().is_some_and(|it| it.digest() != has));
        Some(Ok(Self { number: Some(number), manifest, live: other.map(Files::OnNode).or(live) }))
    }

    /// What the node has already, which needs no Secret.
    pub fn on_the_node(number: Option<u32>, deployed: Deployed) -> Option<Self> {
        let manifest = Files::OnNode(deployed.manifest.digest()?.into());
        Some(Self { number, manifest, live: deployed.live.map(Files::OnNode) })
    }

    fn only_on_the_node(scene: &Scene, member: &Member, number: u32, name: &String) -> Result<Self, Cause> {
        let record = &member.record;
        let has = [(record.target_revision, member.deployed()), (record.current_revision, record.proven())];
        let deployed = has.into_iter().find_map(|(at, deployed)| deployed.filter(|_| scene.name_of(at) == Some(name)));
        deployed.and_then(|deployed| Self::on_the_node(Some(number), deployed)).ok_or_else(|| {
            let message = format!("{name} is not stored, and this node does not run it; remove spec.pinnedRevision");
            Cause::new(Reason::RevisionNotFound, message)
        })
    }
}

/// Works out the latest revision for this node.
pub(super) fn render<'a>(scene: &Scene<'a>, member: &mut Member<'a>) {
    let latest = scene.status.latest_revision.and_then(|number| Target::of(scene, member, number));
    (member.latest, member.unrenderable) = match latest {
        Some(Ok(target)) => (Some(target), None),
        Some(Err(cause)) => (None, Some(cause)),
        None => (None, None),
    };
}

/// Content decides. A node whose files the latest revision does not change is at that revision.
pub(super) fn renumber(scene: &Scene, member: &mut Member) {
    let (record, latest) = (&mut member.record, scene.status.latest_revision);
    let (Some(target), Some(number)) = (&member.latest, latest) else {
        record.failure.take_if(|failure| Some(failure.revision) != latest);
        return;
    };
    let is_latest =
        |deployed: Option<&Deployed>| deployed.is_some_and(|it| it.manifest.digest() == Some(target.digest()));
    if record.digest.as_ref().is_some_and(|origin| origin.digest() == Some(target.digest())) {
        record.current_revision = latest;
    }
    if record.state.change().is_some_and(|change| is_latest(change.to.as_ref()))
        && !record.state.installer().is_some_and(|installer| installer.task.undoes())
    {
        record.target_revision = latest;
    }
    record.failure.take_if(|failure| failure.digest != target.digest());
    if let Some(failure) = &mut record.failure {
        failure.revision = number;
    }
}

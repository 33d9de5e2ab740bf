//! Gets new images to a node before its pod is touched.

use super::Scheduler;
use crate::{
    api::Pull,
    rollout::{
        Action, MAX_PULLS, WorkerState,
        errand::{self, PULLER, Standing},
        members::{Member, Target},
    },
};

#[derive(PartialEq)]
pub(super) enum Images {
    Present,
    Coming,
    Held,
}

impl Scheduler<'_, '_> {
    /// The kubelet pulls only after the old pod has stopped, so a slow or failed pull is downtime.
    pub(super) fn pull(&mut self, member: &mut Member, target: &Target, pull: Option<Pull>) -> Images {
        let on_node = |image: &String| member.mirror.is_some_and(|mirror| mirror.images.contains(image));
        let images: Vec<_> = target
            .revision
            .images(&target.content)
            .into_iter()
            .filter(|(image, always)| *always || !on_node(image))
            .collect();
        if images.is_empty() {
            return Images::Present;
        }
        if self.pulls >= MAX_PULLS {
            return Images::Held;
        }
        self.pulls += 1;
        let digest = target.content.digest.clone();
        let mut pull = pull
            .filter(|pull| pull.digest == digest)
            .unwrap_or_else(|| Pull { digest, errand: Some(errand::new(self.pass)) });
        pull.errand.take_if(|errand| {
            let pod = errand::pod_name(self.pass, PULLER, member.name(), errand);
            errand::worker(self.pass, &pod).is_some_and(|worker| worker.state == WorkerState::Pulled)
        });
        let progress = pull.errand.as_mut().map_or(Images::Present, |errand| {
            if errand::assess(self.pass, PULLER, member.node, errand) == Standing::Due {
                let pod = errand::launch(self.pass, PULLER, member.name(), errand);
                self.pass.actions.push(Action::Pull { pod, node: member.name().into(), images });
            }
            if errand.setback.is_some() { Images::Held } else { Images::Coming }
        });
        member.state.pull = Some(pull);
        progress
    }
}

//! What can happen to one node, and what a person can do there.

use super::Fault;
use crate::{
    api::Report,
    rollout::WorkerState,
    simulator::{
        catalogue::ZONES,
        checks::{self, Verdict},
        machine::{BACKUP, FOREIGN, HOLD, MANIFEST},
        world::World,
    },
};
use std::sync::Arc;

impl World {
    pub(super) fn inject_into_machine(&mut self, fault: Fault) -> Verdict {
        let (now, index) = (self.now, fault.machine().unwrap() % self.machines.len());
        let stamp = format!("# edited at {}\n", now.0 + self.pods_version as i64);
        let settled = !self.has_workers() && self.is(crate::api::ConditionType::Ready);
        let machine = &mut self.machines[index];
        match fault {
            Fault::PowerOff(_, luck) => {
                (machine.powered, machine.pod, machine.back_off) = (false, None, None);
                machine.fallback = Default::default();
                machine.change_disk(|disk| disk.cut_power(luck));
                let (killed, others): (Vec<_>, _) =
                    self.processes.drain(..).partition(|process| process.job.node == machine.name());
                self.processes = others;
                for process in killed {
                    self.set_worker(
                        &process.job.pod,
                        WorkerState::Reported(Report::Failed("it exited with code 255 (Unknown)".into())),
                    );
                }
                checks::files_are_whole(&self.machines[index])?;
            }
            Fault::PowerOn(_) => {
                (machine.powered, machine.mirror_is_stale) = (true, true);
                if !machine.severed {
                    machine.set_readiness(true, now);
                }
            }
            Fault::Cordon(_, cordoned) => Arc::make_mut(&mut machine.node).cordoned = cordoned,
            Fault::Sicken(_, sick) if sick == machine.sick => {}
            Fault::Sicken(_, sick) => {
                machine.sick = sick;
                machine.probe(now);
            }
            // It comes back with the kubelet's next news.
            Fault::LoseMirror(_) => machine.mirror = None,
            Fault::Relabel(_) => {
                let zone = Arc::make_mut(&mut machine.node).facts.labels.get_mut("zone").unwrap();
                *zone = ZONES[usize::from(*zone == ZONES[0])].into();
            }
            Fault::Select(_, selected) => drop(
                Arc::make_mut(&mut machine.node)
                    .facts
                    .labels
                    .insert("role".into(), if selected { "web" } else { "other" }.into()),
            ),
            // An edit that keeps the marker cannot be told from our file before the kubelet has shown ours.
            Fault::EditManifest(_)
                if settled && machine.serves() && machine.mirror.is_some() && machine.disk.file(MANIFEST).is_some() =>
            {
                let edited = [&machine.disk.file(MANIFEST).unwrap()[..], stamp.as_bytes()].concat();
                machine.change_disk(|disk| disk.edit(MANIFEST, Some(&edited)));
            }
            Fault::EditManifest(_) | Fault::RewriteManifest(_) => {
                machine.change_disk(|disk| disk.edit(MANIFEST, Some(&[FOREIGN, stamp.as_bytes()].concat())))
            }
            Fault::LinkManifest(_, leads_somewhere) => machine.change_disk(|disk| {
                let target = format!("/srv/{}", stamp.trim_matches(|c: char| !c.is_ascii_digit()));
                disk.edit(&target, leads_somewhere.then_some(&[FOREIGN, stamp.as_bytes()].concat()));
                disk.put_something_else(MANIFEST, Some(&target));
            }),
            Fault::UnreadableManifest(_) => machine.change_disk(|disk| disk.put_something_else(MANIFEST, None)),
            Fault::DeleteManifest(_) => machine.change_disk(|disk| disk.edit(MANIFEST, None)),
            Fault::StrayFile(_, there) => machine.change_disk(|disk| disk.edit(BACKUP, there.then_some(FOREIGN))),
            Fault::Hold(_, there) => machine.change_disk(|disk| disk.edit(HOLD, there.then_some(b""))),
            other => unreachable!("{other:?}"),
        }
        // Whoever takes the pod away gives the kubelet another way to the API.
        let machine = &mut self.machines[index];
        machine.mirror_is_stale |= machine.severed && machine.manifest.is_none();
        machine.severed &= machine.manifest.is_some();
        Ok(())
    }
}

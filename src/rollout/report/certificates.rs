//! Lists the certificates, says who renews each, and raises the alarm for one that is near its end.

use crate::{
    api::{
        Cause, Certificate, CertificateKind as Kind, CertificateStatus, EXPIRY_MAY_GO_UNSEEN, Holds, Manifest, Reason,
        Time, Wait, one_line,
    },
    conditions::NAMED,
    rollout::{
        certificates::{self, MOST_NODES},
        effects::Effects,
        members::{Member, Role},
        scene::Scene,
    },
};
use std::collections::BTreeSet;

const MOST_LISTED: usize = 64;

struct Row<'a> {
    member: Option<&'a Member<'a>>,
    certificate: &'a Certificate,
    /// Nobody has to do anything.
    is_in_hand: bool,
}

/// Returns what makes the set Degraded.
pub(super) fn record(scene: &mut Scene, members: &[Member], effects: &mut Effects) -> Vec<Cause> {
    let (names, now) = (mounted_names(scene, members), scene.now);
    let mut mounted = Vec::from_iter(certificates::mounted(scene, &names));
    mounted.sort_by_key(|it| (&it.path, it.kind, it.life.1));
    mounted.dedup_by_key(|it| (&it.path, it.kind));
    let mut rows =
        Vec::from_iter(mounted.into_iter().map(|certificate| Row { member: None, certificate, is_in_hand: false }));
    for member in members {
        let is_free = hindrance(scene, member).is_none();
        let row = |it| Row { member: Some(member), certificate: it, is_in_hand: is_free && it.due().is_some() };
        rows.extend(certificates::known(member).iter().map(row));
    }
    effects.alarms.extend(rows.iter().flat_map(|row| [row.warns_at(), row.degrades_at(), row.certificate.life.end()]));
    rows.sort_by_key(|row| (row.degrades_at() > now, row.warns_at() > now, row.certificate.life.1));
    rows.truncate(MOST_LISTED);

    let alarms = rows.iter().filter(|row| row.warns_at() <= now).take(NAMED).map(|row| (row, row.alarm(scene)));
    let (alarms, faults) = (Vec::from_iter(alarms), faults(scene, members, &names));
    let failures = members.iter().filter(|member| member.counts()).filter_map(|member| failure(scene, member));
    let expiring = alarms.iter().filter(|(row, _)| row.degrades_at() <= now);
    let causes =
        failures.take(NAMED).chain(expiring.map(|(_, it)| Cause::new(Reason::CertificateExpiring, it))).collect();
    let mut listed = Vec::from_iter(rows.iter().map(|row| row.in_status(scene)));
    listed.sort_by_key(|it| it.not_after);
    scene.status.warnings.extend(alarms.into_iter().map(|(_, alarm)| alarm).chain(faults));
    scene.status.certificates = listed;
    causes
}

/// The revisions and the live contents that a pod has, or is about to get.
fn mounted_names(scene: &Scene, members: &[Member]) -> BTreeSet<String> {
    let status = &scene.status;
    let of_nodes = members.iter().flat_map(|member| [member.record.current_revision, member.record.target_revision]);
    let entries = BTreeSet::from_iter(of_nodes.flatten()).into_iter().filter_map(|number| status.revision(number));
    let names = entries.flat_map(|entry| [Some(&entry.name), entry.live.as_ref()]);
    names.chain([status.live.as_ref().and_then(|live| live.stable.as_ref())]).flatten().cloned().collect()
}

fn faults(scene: &Scene, members: &[Member], names: &BTreeSet<String>) -> Vec<String> {
    let of_inputs = names.iter().filter_map(|name| scene.stored(name)).flat_map(|it| it.certificates.faults.clone());
    let mut faults = Vec::from_iter(BTreeSet::from_iter(of_inputs));
    for Member { record, .. } in members {
        let own = record.certificates.iter().flat_map(|it| &it.inventory.faults);
        faults.extend(own.map(|fault| format!("{}: {fault}", record.name)));
    }
    if !certificates::fit_into_status(scene) && members.iter().any(|it| certificates::usage(it).is_some()) {
        faults.push(format!("the nodes' certificates are not looked at in a set of more than {MOST_NODES} nodes"));
    }
    let with_the_next_step = |fault: &String| format!("{}; {EXPIRY_MAY_GO_UNSEEN}", one_line(fault, 550));
    faults.iter().take(NAMED).map(with_the_next_step).collect()
}

fn failure(scene: &Scene, member: &Member) -> Option<Cause> {
    let cause = &member.record.certificates.as_ref()?.failure.as_ref()?.cause;
    let next = format!("once that is mended, run: kubectl staticpod retry {}", scene.seen.set.name());
    Some(Cause { reason: cause.reason, message: format!("{}: {cause}; {next}", member.name()) })
}

/// What keeps the operator from renewing on this node, and the way past it.
fn hindrance(scene: &Scene, member: &Member) -> Option<String> {
    let (set, record) = (scene.seen.set.name(), &member.record);
    Some(match record.manifest {
        _ if record.renewal().is_some_and(|it| it.fault.is_none()) => return None,
        _ if !scene.spec.certificates.renew => {
            format!("spec.certificates.renew is false; run: kubectl staticpod renew {set}")
        }
        _ if scene.spec.paused => format!("the set is paused; run: kubectl staticpod resume {set}"),
        _ if member.role == Role::Skipped => {
            format!("the node is skipped; run: kubectl staticpod unskip {set} {}", member.name())
        }
        _ if !member.node_is_ready() || member.role != Role::Selected => {
            "the node is not in service; bring it back, or run `static-pod-operator rescue` there".into()
        }
        Manifest::Ours(_) if record.certificates.as_ref().is_some_and(|it| it.failure.is_some()) => {
            "its last renewal failed; mend that, or renew it on the node and restart the pod".into()
        }
        Manifest::Ours(_) if record.blocked.is_none() && (record.problem.is_none() || !record.is_busy()) => {
            return None;
        }
        _ => "the node is held up; mend its problem, or renew it on the node and restart the pod".into(),
    })
}

impl Row<'_> {
    /// The operator's own raise none while nothing is in its way, unless it has come too late.
    fn warns_at(&self) -> Time {
        match self.certificate {
            it if self.is_in_hand => it.life.end(),
            it if it.holds == Holds::AnUnknown => it.life.0.into(),
            it => it.warns_at(),
        }
    }

    fn degrades_at(&self) -> Time {
        if self.is_in_hand { self.certificate.life.end() } else { self.certificate.degrades_at() }
    }

    fn in_status(&self, scene: &Scene) -> CertificateStatus {
        let Certificate { path, life, .. } = self.certificate;
        CertificateStatus {
            node: self.member.map(|member| member.name().into()),
            path: path.clone(),
            not_after: life.end(),
            authority: self.certificate.is_an_authority(),
            renewable: matches!(self.certificate.kind, Kind::Renewable | Kind::InMemory),
            renewal: self.renewal(scene),
            expiring: self.warns_at() <= scene.now,
        }
    }

    fn alarm(&self, scene: &Scene) -> String {
        let (Certificate { path, life, .. }, what) =
            (self.certificate, if self.certificate.is_an_authority() { "CA" } else { "certificate" });
        let node = self.member.map(|member| format!("{}: ", member.name())).unwrap_or_default();
        let (verb, end) = (if life.end() <= scene.now { "expired" } else { "expires" }, String::from(life.end()));
        one_line(&format!("{node}the {what} in {path} {verb} at {end}; {}", self.renewal(scene)), 600)
    }

    /// Who has to renew it, and how.
    fn renewal(&self, scene: &Scene) -> String {
        let (set, it) = (scene.seen.set.name(), self.certificate);
        let restart = format!("kubectl staticpod restart {set}");
        let Some(member) = self.member else { return self.of_an_input(scene) };
        if let Some(due) = it.due() {
            let (is_due, is_under_way) = (due <= scene.now, member.record.renewal().is_some());
            let waits_for_a_window = member.waits.iter().any(|wait| matches!(wait, Wait::Window { .. }));
            let (due, hindrance) = (String::from(due.whole_seconds()), hindrance(scene, member));
            return match (hindrance, it.holds, it.kind) {
                (None, ..) if is_due && is_under_way => "the operator is renewing it now".into(),
                (None, ..) if is_due && waits_for_a_window => {
                    format!("it is due, and waits for a window; to have it now, run: kubectl staticpod renew {set}")
                }
                (None, Holds::TheFiles, Kind::Renewable) => format!("the operator renews it from {due}"),
                (None, Holds::TheFiles, _) => {
                    format!("the pod makes it as it starts, and the operator restarts that from {due}")
                }
                (None, Holds::AnOlder, _) => {
                    format!("the file has a newer one, and the operator restarts the pod from {due}")
                }
                (None, Holds::AnUnknown, _) => "the pod may hold an older one, so the operator restarts it".into(),
                (Some(why), Holds::TheFiles, Kind::Renewable) => {
                    format!("the operator does not renew it, because {why}")
                }
                (Some(_), Holds::AnUnknown, _) => {
                    format!("the pod may hold an older one, which ends sooner; run: {restart}")
                }
                (Some(_), ..) => format!("the pod gets a newer one only as it starts; run: {restart}"),
            };
        }
        match it.kind {
            Kind::Authority => format!("the operator rotates no CA; its administrator has to replace it and what it has signed, and then run: {restart}"),
            Kind::EndsWithItsAuthority => "it may not outlive its CA, so that has to be replaced first".into(),
            Kind::Kubelets => "the kubelet renews it; if it does not, check its rotateCertificates and its pending CSRs".into(),
            Kind::Unconfirmed => "the CA on the node does not confirm its signature, which is another CA's or of a kind that we cannot check; renew it with the tool that issued it".into(),
            Kind::Linked => "its file is a link, so whatever keeps that link has to renew it".into(),
            _ => "its CA's key is not on the node, so whoever has that must sign a new one; put it in this file's place, and restart the pod unless it reads that again".into(),
        }
    }

    fn of_an_input(&self, scene: &Scene) -> String {
        let (it, live) = (self.certificate, scene.status.live.as_ref().map(|live| &live.latest));
        let mut newest =
            certificates::mounted(scene, scene.latest_entry().map(|entry| &entry.name).into_iter().chain(live));
        match newest.find(|new| (&new.path, new.kind) == (&it.path, it.kind)) {
            Some(new) if new.life.1 <= it.life.1 && scene.spec.pinned_revision.is_none() => {
                "whoever writes that object, such as cert-manager, has to put a new one there, which is then rolled out"
                    .into()
            }
            Some(new) if new.life.1 <= it.life.1 => {
                "whoever writes that object has to put a new one there; also remove spec.pinnedRevision".into()
            }
            _ => "a change that replaces it has yet to reach every node; let that go on".into(),
        }
    }
}

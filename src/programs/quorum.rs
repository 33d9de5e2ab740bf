//! Whether an etcd can do without one of its members for a moment.

use crate::api::{Alarm, EtcdMember, Membership};

/// With fewer voters, stopping any one of them stops the cluster.
pub const FEWEST_WITH_A_SPARE: usize = 3;

/// Why the voters that are up could not carry on without this one. `down` names the others that are not.
/// A cluster that has no spare when all are up may still be changed then.
pub fn lacks_a_spare(voters: usize, down: &[&str]) -> Option<String> {
    let (quorum, left) = (voters / 2 + 1, voters.saturating_sub(down.len() + 1));
    (left < quorum && !down.is_empty()).then(|| {
        let (names, verb) = (down.join(", "), if down.len() == 1 { "is" } else { "are" });
        format!("{names} {verb} down, so stopping this member would leave {left} of {voters}, and etcd needs {quorum}; mend or remove what is down first")
    })
}

impl EtcdMember {
    fn counts(&self) -> bool {
        self.is_healthy && self.alarm != Some(Alarm::Corrupt)
    }
}

impl Membership {
    fn other_voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.others.iter().filter(|member| !member.is_a_learner)
    }

    pub fn voters(&self) -> usize {
        self.other_voters().count() + usize::from(!self.own.is_a_learner)
    }

    /// The quorum has no use of this member now.
    pub fn is_without_it(&self) -> bool {
        self.own.is_a_learner || !self.own.counts()
    }

    /// Why this member may not be stopped.
    pub fn objection(&self) -> Option<String> {
        if self.own.is_a_learner || self.own.alarm == Some(Alarm::Corrupt) {
            return None;
        }
        let down: Vec<_> = self.other_voters().filter(|it| !it.counts()).map(|it| it.name.as_str()).collect();
        let alarm = self.others.iter().chain([&self.own]).find_map(|it| Some((&it.name, it.alarm?)));
        lacks_a_spare(self.voters(), &down).or(alarm.map(|(name, alarm)| {
            let what = match alarm {
                Alarm::NoSpace => "the alarm NOSPACE",
                Alarm::Corrupt => "the alarm CORRUPT",
                Alarm::Other => "an alarm",
            };
            format!("etcd has {what} for {name}; mend that first, and run etcdctl alarm disarm")
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its own first: `+` is a healthy voter, `-` one that is down, `l` a learner, `c` corrupt and `n` out of space.
    fn objection(members: &str) -> Option<String> {
        let member = |(index, sign): (usize, char)| EtcdMember {
            name: format!("m{index}"),
            is_a_learner: sign == 'l',
            is_healthy: !"-l".contains(sign),
            alarm: [('c', Alarm::Corrupt), ('n', Alarm::NoSpace)].iter().find(|it| it.0 == sign).map(|it| it.1),
        };
        let mut others: Vec<_> = members.chars().enumerate().map(member).collect();
        Membership { own: others.remove(0), leads: false, others }.objection()
    }

    #[test]
    fn a_member_stops_only_if_the_rest_are_a_quorum_or_never_could_be() {
        for fine in ["+", "-", "++", "-+", "++l", "+++", "-++", "+++l", "l+-", "c+-", "++++-", "++++"] {
            assert_eq!(objection(fine), None, "{fine}");
        }
        for risky in ["+-", "++-", "++-l", "++c", "+++-", "+++--", "--+"] {
            assert!(objection(risky).unwrap().contains("down, so stopping"), "{risky}");
        }
        assert!(objection("++n").unwrap().contains("NOSPACE for m2"));
        assert!(objection("++++c").unwrap().contains("CORRUPT for m4"));
    }
}

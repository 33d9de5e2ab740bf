//! The IDs and numbers of new attempts.

use crate::{
    api::{Installer, Job, Task, Time},
    rollout::scene::Scene,
};

pub(super) struct Tickets {
    pub last_number: Option<i64>,
    last_id: u64,
    now: Time,
}

impl Tickets {
    pub fn of(scene: &Scene) -> Self {
        Self { last_number: scene.status.last_attempt, last_id: scene.seen.entropy, now: scene.now }
    }

    pub fn job(&mut self) -> Job {
        self.last_id = self.last_id.wrapping_add(1);
        Job { id: format!("{:08x}", self.last_id as u32), tries: 0, launched: None, setback: None }
    }

    /// The clock keeps the number rising across a re-created set and a restored etcd.
    pub fn installer(&mut self, task: Task, above: i64) -> Installer {
        let number = self.last_number.unwrap_or(0).max(above).saturating_add(1).max(self.now.0);
        self.last_number = Some(number);
        Installer { task, number, job: self.job() }
    }
}

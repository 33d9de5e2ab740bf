//! Waiting, always with a limit.

use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);

/// What a check gives: a plain yes, or the thing that it was looking for.
pub trait Finding {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Finding for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Finding for Option<T> {
    type Found = T;
    fn found(self) -> Option<T> {
        self
    }
}

#[track_caller]
pub fn within<F: Finding>(seconds: u64, what: &str, mut check: impl FnMut() -> F) -> F::Found {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(found) = check().found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(seconds), "not within {seconds} s: {what}");
        // A costly check is repeated less often, to leave the cores to the cluster.
        std::thread::sleep((asked.elapsed() * 10).clamp(POLL, POLL * 20));
    }
}

/// The limit suits a rollout on two busy cores.
#[track_caller]
pub fn eventually<F: Finding>(what: &str, check: impl FnMut() -> F) -> F::Found {
    within(90, what, check)
}

#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        assert!(check(), "no longer true after {:?}: {what}", start.elapsed());
        std::thread::sleep(POLL * 4);
    }
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

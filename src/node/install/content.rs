//! Puts a revision's files, and those of the live volumes, on the node.

use super::{Installer, Next, Present, Write, supplied};
use crate::{
    api::{Content, Deployed, Found, Origin},
    node::{
        contents,
        disk::{Disk, Entry},
        ledger::State,
        live, saved,
    },
    revision::manifest_text,
};
use std::io;

impl<D: Disk> Installer<'_, D> {
    pub(super) fn install(
        &mut self,
        present: &Present,
        revision: &str,
        content: &Content,
        live: Option<String>,
    ) -> io::Result<Option<Next>> {
        let blueprint = supplied(self.supplies.revision)?;
        // There is no telling which files a manifest uses while someone else has it.
        if present.digest().is_some() || present.found == Found::Absent {
            self.prune_contents(present, &content.digest)?;
        }
        let volumes = &blueprint.snapshot.live_volumes;
        self.stage_live()?;
        let filled = live.as_ref().map(|live| live::volumes_with(self.disk, self.home, live)).transpose()?;
        if let Some(empty) = volumes.iter().find(|name| !filled.iter().flatten().any(|folder| folder.ends_with(name))) {
            // The operator sends the content once it hears that the node has another, or no manifest.
            let error =
                io::Error::other(format!("the live volume {empty} has no content; name it in spec.liveVolumes"));
            return if present.digest().is_some() && live == self.ledger.state.live { Err(error) } else { Ok(None) };
        }
        let pod = contents::write(self.disk, self.home, blueprint, content)?;
        self.ledger.revisions.insert(content.digest.clone(), revision.into());
        let next = self.ours(&content.digest, manifest_text(pod, &self.order.fence.id), live);
        self.with_a_way_back(present, next).map(Some)
    }

    pub(super) fn refresh(&mut self, present: &Present) -> io::Result<Option<Next>> {
        let (state, wanted) = (self.ledger.state.clone(), supplied(self.order.live.as_ref())?);
        let Some(digest) = present.digest().filter(|_| state.live.as_ref() != Some(&wanted.digest)) else {
            return Ok(None);
        };
        self.stage_live()?;
        let live = Some(wanted.digest.clone());
        let refreshed = self.order.replaces.clone();
        let trial = self.arm(Deployed::ours(digest, live.clone()))?.or(state.trial.clone());
        Ok(Some(Next { manifest: Write::Leave, state: State { live, refreshed, trial, ..state } }))
    }

    /// All that the node may have to go back to, whether or not this order is carried out to its end.
    fn ways_back(&self) -> Vec<Deployed> {
        let State { way_back, refreshed, .. } = &self.ledger.state;
        let recorded = way_back.iter().map(|way_back| &way_back.replaced).chain(refreshed);
        recorded.chain(&self.order.replaces).map(|replaced| replaced.from.clone()).collect()
    }

    fn stage_live(&mut self) -> io::Result<()> {
        let wanted = self.order.live.as_ref();
        let ways_back = self.ways_back();
        let kept = ways_back.iter().map(|from| &from.live).chain([&self.ledger.state.live]).flatten();
        let keep: Vec<_> = kept.chain(wanted.map(|content| &content.digest)).map(String::as_str).collect();
        live::prune(self.disk, self.home, &keep)?;
        if let Some(content) = wanted {
            live::stage(self.disk, self.home, supplied(self.supplies.live)?, content)?;
        }
        Ok(())
    }

    fn prune_contents(&mut self, present: &Present, new: &str) -> io::Result<()> {
        // An edit of our manifest mounts our files still, and names them.
        let mut needed = [present.digest().unwrap_or_default(), new].join(" ");
        for from in self.ways_back() {
            let text = match from.manifest {
                Origin::Ours(digest) => digest,
                Origin::Saved(sum) => match saved::find(self.disk, self.home, &sum)? {
                    Some(Entry::File(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
                    _ => continue,
                },
            };
            needed = format!("{needed} {text}");
        }
        self.ledger.revisions.retain(|digest, _| needed.contains(digest));
        contents::prune(self.disk, self.home, |digest| needed.contains(digest))
    }
}

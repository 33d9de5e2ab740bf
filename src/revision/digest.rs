//! Names revisions and each node's content. A change to what is hashed here restarts every static
//! pod, so the tests pin the results.

use super::{
    Blueprint, Facts, Images, Snapshot, Source, fit, size,
    values::{Tally, growth, references, references_in, tally},
};
use crate::api::{Cause, Content, Inventory, Reason, Values, names};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

const FORMAT: &str = "1";

/// The cluster's secret. It keeps anyone who can read a digest from testing guesses at a Secret.
#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    pub fn new(secret: &[u8]) -> Self {
        let mut block = [0; 64];
        block[..32].copy_from_slice(&Sha256::digest(secret));
        Self(Hmac::new(&block.into())).with(FORMAT)
    }

    /// The length keeps one field from running into the next.
    fn with(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.update(&(field.as_ref().len() as u64).to_be_bytes());
        self.0.update(field.as_ref());
        self
    }

    fn finish(self, bytes: usize) -> String {
        hex::encode(&self.0.finalize().into_bytes()[..bytes])
    }
}

struct Hashed {
    sum: [u8; 32],
    references: Tally,
}

/// A blueprint, hashed ahead so that naming one node's content renders nothing.
pub struct Revision {
    pub name: String,
    pub blueprint: Blueprint,
    /// Those in its Secrets and ConfigMaps.
    pub certificates: Inventory,
    with_pod: DigestKey,
    references: BTreeSet<String>,
    in_the_manifest: Tally,
    files: BTreeMap<Source, BTreeMap<String, Hashed>>,
    needs: fit::Needs,
}

impl Revision {
    pub fn new(snapshot: Snapshot, key: &DigestKey) -> Result<Self, Cause> {
        let whole = snapshot
            .encode()
            .iter()
            .fold(key.clone().with("revision"), |hash, (key, content)| hash.with(key).with(content));
        let name = format!("{}-{}", snapshot.set, whole.finish(5));
        let hashed = |(key, content): (&String, &Vec<u8>)| {
            let references = str::from_utf8(content).map(tally).unwrap_or_default();
            (key.clone(), Hashed { sum: Sha256::digest(content).into(), references })
        };
        let files =
            snapshot.inputs.iter().map(|(source, keys)| (source.clone(), keys.iter().map(hashed).collect())).collect();
        let blueprint = Blueprint::new(snapshot)?;
        let mut in_pod = references_in(&blueprint.skeleton);
        let items =
            blueprint.volumes.iter().flat_map(|volume| &volume.projections).flat_map(|projection| &projection.items);
        in_pod.extend(items.flat_map(|item| references(&item.key)));
        let skeleton = blueprint.skeleton.to_string();
        let mut with_pod = key.clone().with("content").with(&skeleton);
        // Only live content has these. Any other's follow from its pod.
        for point in &blueprint.snapshot.mount_points {
            in_pod.extend(references(&point.path));
            with_pod = with_pod.with(&point.volume).with(&point.path).with([u8::from(point.is_file)]);
        }
        Ok(Self {
            name,
            with_pod,
            in_the_manifest: tally(&skeleton),
            references: in_pod,
            files,
            certificates: super::certificates::among(&blueprint.snapshot.inputs),
            needs: fit::Needs::of(&blueprint.skeleton["spec"]),
            blueprint,
        })
    }

    /// The name that status knows stands, even if the digest key has since been lost.
    pub fn stored(name: &str, snapshot: Snapshot, key: &DigestKey) -> Result<Self, Cause> {
        Ok(Self { name: name.into(), ..Self::new(snapshot, key)? })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.blueprint.snapshot
    }

    /// What this node gets, or why it cannot have the revision.
    pub fn content_for(&self, node: &Facts) -> Result<Content, Cause> {
        let mut values = Values::new();
        node.look_up(&self.references, &mut values)?;
        let (mut hash, mut bytes) = (self.with_pod.clone(), growth(&self.in_the_manifest, &values));
        for (path, entry) in self.blueprint.entries(&values)? {
            let Some(file) = self.files.get(entry.source).and_then(|keys| keys.get(entry.key)) else { continue };
            if entry.rendered {
                node.look_up(file.references.keys(), &mut values)?;
                bytes += growth(&file.references, &values);
            }
            bytes += entry.content.len() + size::PER_FILE;
            hash = hash.with(path).with(entry.mode.to_be_bytes()).with([u8::from(entry.rendered)]).with(file.sum);
        }
        size::check_written(bytes)?;
        let hash =
            values.iter().fold(hash.with("values"), |hash, (expression, value)| hash.with(expression).with(value));
        Ok(Content { digest: hash.finish(8), values })
    }

    /// Whether the node's kubelet would admit the pod with nothing else running.
    pub fn fits(&self, node: &Facts, content: &Content) -> Result<(), Cause> {
        if names::mirror_pod(&self.snapshot().set, &node.name).len() > 253 {
            let why = "the set's name and the node's name together are too long for a pod's name; shorten the set's";
            return Err(Cause::new(Reason::DoesNotFit, why));
        }
        self.needs.met_by(node, &content.values)
    }

    pub fn images(&self, content: &Content) -> Images {
        Images::of(&self.blueprint.skeleton["spec"], &content.values)
    }
}

//! `rescue`: renews a node's certificates with no API, and has what holds the old ones started again.

use super::{
    inventory::{self, Files, Leaf},
    issue, rewrite,
};
use crate::{
    api::{CertificateKind, Time, Usage, Use, UsedFile, names, one_line},
    node::{
        pod_logs::{POD_LOGS, PodLogs},
        process_table::{Process, ProcessTable},
    },
    programs,
};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    error::Error,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Rescue {
    /// The kubelet's folder of static pods
    #[arg(long, default_value = names::USUAL_FOLDER, value_name = "DIR")]
    manifests: PathBuf,
    /// The kubelet's kubeconfig. Its certificate is renewed only if it has expired
    #[arg(long, default_value = "/etc/kubernetes/kubelet.conf", value_name = "FILE")]
    kubelet_kubeconfig: PathBuf,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// A static pod or the kubelet.
struct Holder {
    name: String,
    usage: Usage,
    processes: Vec<Process>,
}

#[derive(Default)]
struct Account {
    renewed: BTreeSet<String>,
    looked_at: BTreeSet<String>,
    faults: BTreeSet<String>,
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", one_line(text, 1000))
}

pub fn rescue(options: &Rescue) -> Result<(), Box<dyn Error>> {
    let (now, mut account) = (Time::now(), Account::default());
    let mut holders = static_pods(&options.manifests, &mut account)?;
    holders.extend(kubelet(&options.kubelet_kubeconfig));
    say(&format!("This node's clock says {}.", String::from(now.whole_seconds())))?;
    if !options.kubelet_kubeconfig.exists() {
        let path = options.kubelet_kubeconfig.display();
        say(&format!("There is no {path}, so the kubelet is left out. Name its file with --kubelet-kubeconfig."))?;
    }
    for holder in &holders {
        renew(holder, now, options.dry_run, &mut account)?;
    }
    let is_outdated = |file: &UsedFile| file.how == Use::ReadAtStart && account.renewed.contains(&file.path);
    for holder in holders.iter().filter(|it| it.usage.files.iter().any(is_outdated)) {
        say(&match (holder.processes.is_empty(), options.dry_run) {
            (true, _) => format!("No process of {} is seen. It reads its files when it next starts.", holder.name),
            (false, true) => format!("Would end {}, to have it started again.", holder.name),
            (false, false) => format!("Ending {}, to have it started again.", holder.name),
        })?;
        if !options.dry_run {
            Process::end_all(&holder.processes);
        }
    }
    if account.renewed.iter().any(|path| path.ends_with("admin.conf")) && !options.dry_run {
        say("Copies of admin.conf, such as ~/.kube/config, still have the old certificate. Fetch them again.")?;
    }
    account.faults.iter().try_for_each(|fault| say(&format!("Not mended: {fault}.")))?;
    match (account.faults.is_empty(), account.renewed.is_empty()) {
        (false, _) => Err("not all could be renewed; mend what is named above, and run this again as root".into()),
        (true, _) if account.looked_at.is_empty() => Err(format!(
            "no pod in {} uses a certificate of the node's; name the kubelet's folder with --manifests",
            options.manifests.display()
        )
        .into()),
        (true, true) => Ok(say(&format!(
            "Files with certificates: {}. None is expired, or due for renewal here.",
            account.looked_at.len()
        ))?),
        (true, false) => Ok(()),
    }
}

fn renew(Holder { usage, .. }: &Holder, now: Time, dry_run: bool, account: &mut Account) -> io::Result<()> {
    let _locks = rewrite::lock_the_folders(usage)?;
    let files = Files::of(usage);
    account.faults.extend(files.faults.clone());
    account.looked_at.extend(files.leaves().map(|leaf| leaf.file.listed.path.clone()));
    for (file, authority) in files.authorities().into_iter().filter(|(_, it)| it.life().end() <= now) {
        let end = String::from(authority.life().end());
        account.faults.insert(format!("a CA in {} expired at {end}; replace it", file.listed.path));
    }
    for leaf in files.leaves().filter(|leaf| Time::from(leaf.certificate.life().0) > now) {
        account.faults.insert(format!("{} is not valid yet; check the node's clock", leaf.file.listed.path));
    }
    let earlier = account.renewed.clone();
    for leaf in files.leaves().filter(|leaf| is_due(leaf, now) && !earlier.contains(&leaf.file.listed.path)) {
        let path = &leaf.file.listed.path;
        let written = issue::successor(&leaf, now).and_then(|new| {
            let exchange = || rewrite::exchange(Path::new(path), &leaf.certificate.der, &new.der);
            match dry_run || exchange().map_err(|error| error.to_string())? {
                true => Ok(new),
                false => Err(format!("{path} has changed meanwhile")),
            }
        });
        match written {
            Ok(new) => {
                let limit = if leaf.limit() == Some(new.life().1) {
                    ", when its CA ends too; replace that before then"
                } else {
                    ""
                };
                let [old, new] = [leaf.certificate, &new].map(|it| String::from(it.life().end()));
                say(&format!(
                    "{} {path}: its end moves from {old} to {new}{limit}.",
                    if dry_run { "Would renew" } else { "Renewed" }
                ))?;
                account.renewed.insert(path.clone());
            }
            Err(why) => _ = account.faults.insert(why),
        }
    }
    Ok(())
}

/// A kubelet renews its own through the API, which it cannot do with one that has expired.
fn is_due(leaf: &Leaf, now: Time) -> bool {
    leaf.life().end() <= now || (leaf.kind() == CertificateKind::Renewable && leaf.life().due() <= now)
}

fn with_its_references(usage: &Usage) -> Usage {
    usage.with(&Files::of(usage).references(usage))
}

fn static_pods(folder: &Path, account: &mut Account) -> Result<Vec<Holder>, String> {
    let names = fs::read_dir(folder).map_err(|error| {
        format!(
            "cannot read {}: {error}; run this as root on the node, or name the folder with --manifests",
            folder.display()
        )
    })?;
    let is_read =
        |entry: &fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().is_file();
    let mut pods = Vec::new();
    for path in BTreeSet::from_iter(names.flatten().filter(is_read).map(|entry| entry.path())) {
        let pod = inventory::read(&path).map_err(|error| error.to_string()).and_then(|(bytes, _)| {
            let pod = serde_saphyr::from_slice::<Value>(&bytes).ok().filter(|pod| pod["spec"].is_object());
            pod.ok_or("it is no pod in YAML or JSON".to_owned())
        });
        match pod {
            Ok(pod) => pods.push(pod),
            Err(why) => _ = account.faults.insert(format!("{} cannot be read: {why}", path.display())),
        }
    }
    Ok(pods.iter().filter_map(|pod| static_pod(pod, &pods)).collect())
}

/// How the kubelet's name for it begins. The node's name follows.
fn prefix(pod: &Value) -> String {
    let field = |name: &str, usual| pod["metadata"][name].as_str().unwrap_or(usual);
    format!("{}_{}-", field("namespace", "default"), field("name", ""))
}

fn static_pod(pod: &Value, all: &[Value]) -> Option<Holder> {
    let usage = with_its_references(&programs::certificate_usage(&pod["spec"])?);
    // One pod's name may begin with another's.
    let owner = |name: &str| all.iter().map(prefix).filter(|prefix| name.starts_with(prefix)).max();
    let mut runs = PodLogs::of_static_pods(Path::new(POD_LOGS));
    runs.retain(|(name, _)| owner(name) == Some(prefix(pod)));
    let is_its = |process: &Process| process.place().is_some_and(|(uid, _)| runs.iter().any(|run| run.1 == uid));
    let processes = ProcessTable { root: "/proc".into() }.processes().filter(is_its).collect();
    Some(Holder {
        name: format!("the pod {}", pod["metadata"]["name"].as_str().unwrap_or("with no name")),
        processes,
        usage,
    })
}

fn kubelet(kubeconfig: &Path) -> Option<Holder> {
    let path = Usage::watchable(&fs::canonicalize(kubeconfig).ok()?)?;
    let files = vec![UsedFile { path, how: Use::ReadAtStart, is_certain: true }];
    let usage = with_its_references(&Usage { files, mounts: vec![("/".into(), "/".into())], ..Usage::default() });
    let is_it = |process: &Process| process.is_called("kubelet") && process.shares(kubeconfig);
    let processes = ProcessTable { root: "/proc".into() }.processes().filter(is_it).collect();
    Some(Holder { name: "the kubelet".into(), usage, processes })
}

//! Which of a node's files may hold a pod's certificates, by its flags, its variables and its mounts.

use super::{Program, api_server, command_line, components, words};
use crate::{
    api::{Usage, Use, UsedFile, names},
    revision::{PROBES, containers, entries},
};
use serde_json::Value;
use std::path::Path;

const MOST_PORTS: usize = 6;
/// An API server makes this one as it starts, talks to itself with it, and never renews it.
const LOOPBACK: &str = "apiserver-loopback-client";

const READ_AGAIN: [(Program, &[&str]); 4] = [
    (Program::Etcd, &["cert-file", "peer-cert-file", "client-cert-file", "peer-client-cert-file"]),
    (
        Program::ApiServer,
        &["tls-cert-file", "tls-sni-cert-key", "proxy-client-cert-file", "kubelet-client-certificate", "etcd-certfile"],
    ),
    (Program::ControllerManager, &["tls-cert-file"]),
    (Program::Scheduler, &["tls-cert-file"]),
];

/// `None` if it names no such file.
pub fn certificate_usage(pod: &Value) -> Option<Usage> {
    let (program, mut usage) = (Program::of(pod), Usage::default());
    for container in containers(pod) {
        let own = Usage { mounts: host_mounts(pod, container), ..Usage::default() };
        let mount_points = own.mounts.iter().map(|(at, _)| (String::new(), at.as_str()));
        for (flag, seen) in named_paths(container).into_iter().chain(mount_points) {
            let (Some(is_certain), Some(path)) = (may_hold_one(&flag, seen), own.on_the_node(seen)) else { continue };
            // A file that is mounted by itself stays the old one when another takes its name.
            let is_read_again = !own.mounts.iter().any(|(at, _)| at == seen)
                && READ_AGAIN.iter().any(|(it, flags)| Some(*it) == program && flags.contains(&flag.as_str()));
            let how = if is_read_again { Use::ReadAgain } else { Use::ReadAtStart };
            // Of our own files the controller has the content, but a kubeconfig may name the node's.
            if !path.starts_with(names::FOLDER) || flag.contains("kubeconfig") {
                usage.files.push(UsedFile { path, how, is_certain });
            }
        }
        usage.mounts.extend(own.mounts);
        usage.ports.extend(ports(container, program).into_iter().filter(|_| pod["hostNetwork"] == true));
    }
    usage.files.extend(companions(program, &usage));
    usage.files.sort_by_key(|file| (file.path.clone(), file.how));
    usage.files.dedup_by_key(|file| file.path.clone());
    usage.files.sort_by_key(|file| !file.is_certain);
    usage.ports.sort_unstable();
    usage.ports.dedup();
    usage.ports.truncate(MOST_PORTS);
    usage.own_name = (program == Some(Program::ApiServer)).then(|| LOOPBACK.into());
    // client-go reads a file that a kubeconfig names at each handshake.
    usage.of_references =
        if program.is_some_and(Program::is_of_kubernetes) { Use::ReadAgain } else { Use::ReadAtStart };
    (!usage.files.is_empty()).then_some(usage)
}

/// Any other mount gets no path, so that it hides what is below it.
fn host_mounts(pod: &Value, container: &Value) -> Vec<(String, String)> {
    let of = |mount: &Value| {
        let volume = entries(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"])?;
        let root = volume["hostPath"]["path"].as_str().filter(|_| mount["subPathExpr"].is_null());
        let from = root.map(|root| format!("{root}/{}", mount["subPath"].as_str().unwrap_or_default()));
        Some((mount["mountPath"].as_str()?.to_owned(), from.unwrap_or_default()))
    };
    entries(&container["volumeMounts"]).iter().filter_map(of).collect()
}

/// Each absolute path, with the flag or the variable that names it. A script's words count too.
fn named_paths(container: &Value) -> Vec<(String, &str)> {
    let plain = |name: &str| name.trim_start_matches('-').to_lowercase().replace('_', "-");
    let (mut settings, mut last_flag) = (Vec::new(), "");
    let is_one_setting = |word: &str| word.starts_with('-') && word.contains("=/") && !word.contains(" -");
    for word in words(container)
        .into_iter()
        .flat_map(|it| if is_one_setting(it) { vec![it] } else { it.split_whitespace().collect() })
    {
        let (name, value) = word.split_once('=').unwrap_or((last_flag, word));
        settings.push((plain(name), value));
        last_flag = if word.starts_with('-') && !word.contains('=') { word } else { "" };
    }
    for variable in entries(&container["env"]) {
        let name = variable["name"].as_str().unwrap_or_default().trim_start_matches("ETCD_");
        settings.extend(variable["value"].as_str().map(|value| (plain(name), value)));
    }
    let mut paths = Vec::new();
    for (name, value) in settings {
        let parts = value.split([',', ':', ';', '"', '\'']).filter(|part| part.starts_with('/'));
        paths.extend(parts.map(|part| (name.clone(), part)));
    }
    paths
}

/// `Some(true)` if it must. No pod of ours is to be given a key, or a file of another kind, for nothing.
fn may_hold_one(flag: &str, path: &str) -> Option<bool> {
    let (name, says) = (path.rsplit('/').next()?.to_lowercase(), |word: &str| flag.contains(word));
    let is_a_key = name.ends_with(".key") || name.ends_with("key.pem") || (says("key") && !says("cert"));
    let of_a_ca = flag.split('-').any(|word| ["ca", "cafile", "cacert"].contains(&word));
    match name.rsplit('.').next()? {
        _ if is_a_key || says("crl") || flag.ends_with("dir") => None,
        "crt" | "cer" | "kubeconfig" => Some(true),
        _ if says("kubeconfig") || of_a_ca || ["cert-file", "certfile", "certificate"].into_iter().any(says) => {
            Some(true)
        }
        "pem" => Some(false),
        "conf" if path.contains("kubernetes") => Some(false),
        _ => (says("cert") || says("webhook-config")).then_some(false),
    }
}

/// What `kubeadm certs renew all` renews, though no pod reads it.
fn companions(program: Option<Program>, usage: &Usage) -> Vec<UsedFile> {
    let mut authorities = usage.files.iter().map(|file| Path::new(&file.path)).filter(|path| path.ends_with("ca.crt"));
    let paths = match (program, authorities.next()) {
        (Some(Program::Etcd), Some(ca)) => vec![ca.with_file_name("healthcheck-client.crt")],
        (Some(Program::ApiServer), Some(_)) => {
            ["admin.conf", "super-admin.conf"].map(|name| Path::new(names::USUAL_FOLDER).with_file_name(name)).into()
        }
        _ => Vec::new(),
    };
    let paths = paths.into_iter().filter_map(|path| Usage::watchable(&path));
    paths.map(|path| UsedFile { path, how: Use::Companion, is_certain: false }).collect()
}

fn ports(container: &Value, program: Option<Program>) -> Vec<u16> {
    let declared = entries(&container["ports"]).iter().map(|port| &port["containerPort"]);
    let probed = PROBES.iter().flat_map(|probe| ["httpGet", "tcpSocket"].map(|kind| &container[probe][kind]["port"]));
    let of_urls = ["listen-client-urls", "listen-peer-urls"].map(|flag| command_line::value(container, flag));
    let of_urls = of_urls.into_iter().flatten().flat_map(|urls| urls.split(','));
    match program {
        Some(Program::ApiServer) => Vec::from_iter(components::secure_port(container, api_server::PORT).ok()),
        Some(Program::Etcd) => of_urls.filter_map(|url| url.rsplit(':').next()?.parse().ok()).collect(),
        _ => declared.chain(probed).filter_map(|port| port.as_u64()?.try_into().ok()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn files_of(pod: &Value) -> Vec<String> {
        let files = certificate_usage(pod).map(|usage| usage.files).unwrap_or_default();
        files
            .iter()
            .map(|file| format!("{} {:?}", file.path.trim_start_matches("/etc/kubernetes/"), file.how))
            .collect()
    }

    fn of_the_example(name: &str) -> Vec<String> {
        let text = std::fs::read_to_string(format!("deploy/examples/{name}.yaml")).unwrap();
        files_of(&serde_saphyr::from_multiple::<Value>(&text).unwrap().pop().unwrap()["spec"]["template"]["spec"])
    }

    #[test]
    fn the_four_components_cover_all_that_kubeadm_renews_and_name_no_key() {
        let all = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(of_the_example).concat();
        let leaves: Vec<_> = all.iter().filter(|file| !file.contains("ca.crt")).collect();
        let expected = [
            "pki/etcd/peer.crt ReadAgain",
            "pki/etcd/server.crt ReadAgain",
            "pki/etcd/healthcheck-client.crt Companion",
            "pki/apiserver-etcd-client.crt ReadAgain",
            "pki/apiserver-kubelet-client.crt ReadAgain",
            "pki/apiserver.crt ReadAgain",
            "pki/front-proxy-client.crt ReadAgain",
            "admin.conf Companion",
            "super-admin.conf Companion",
            "controller-manager.conf ReadAtStart",
            "scheduler.conf ReadAtStart",
        ];
        assert_eq!(leaves, expected);
    }

    #[test]
    fn a_file_is_found_in_a_script_a_variable_or_a_mount_of_its_own() {
        let pod = json!({"containers": [{
            "command": ["sh", "-c", "exec web --cert '/tls/a' --key=/tls/b.pem --sni=/tls/c.crt,/tls/c.key:name --ca=/in/image.crt"],
            "env": [{"name": "KUBECONFIG", "value": "/tls/d"}, {"name": "CERT", "value": "/tls/scratch/e.crt"},
                {"name": "CERT", "value": "/tls/../f.crt"}, {"name": "CERT", "value": "/tls/x/../g.crt"}],
"args": ["--cert-file=/tls/h i"],
            "volumeMounts": [{"name": "host", "mountPath": "/tls"}, {"name": "scratch", "mountPath": "/tls/scratch"},
                {"name": "host", "mountPath": "/etc/kubernetes/admin.conf", "subPath": "admin.conf"}]}],
            "volumes": [{"name": "host", "hostPath": {"path": "/etc/kubernetes"}}, {"name": "scratch", "emptyDir": {}}]});
        assert_eq!(
            files_of(&pod),
            ["c.crt", "d", "g.crt", "h i", "a", "admin.conf"].map(|name| format!("{name} ReadAtStart"))
        );
    }
}

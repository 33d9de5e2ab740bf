//! One node cannot show what differs by node. So a second is made up, as `kubeadm join` would write it,
//! and the template then suits a node that joins.

use crate::{
    cli::commands::import::Sample,
    programs::command_line as flags,
    revision::{Facts, PROBES, list_in},
};
use serde_json::Value;
use std::net::IpAddr;

const NAME: &str = "another";
/// Those in which kubeadm puts the node's name or address. Any other may name it for another reason.
const FLAGS: [&str; 8] = [
    "advertise-address",
    "advertise-client-urls",
    "bind-address",
    "initial-advertise-peer-urls",
    "initial-cluster",
    "listen-client-urls",
    "listen-peer-urls",
    "name",
];

pub(super) fn another_like(lone: &Sample) -> Sample {
    let (mut other, first) = (lone.clone(), &lone.pod["spec"]["containers"][0]);
    let of_etcd = || {
        Some(
            flags::value(first, "advertise-client-urls")?
                .split("//")
                .nth(1)?
                .rsplit_once(':')?
                .0
                .trim_matches(['[', ']']),
        )
    };
    let address = flags::value(first, "advertise-address").or_else(of_etcd).and_then(|it| it.parse::<IpAddr>().ok());
    let address = address.filter(|it| !it.is_loopback() && !it.is_unspecified()).map(|it| it.to_string());
    let made_up =
        |like: &str, last: u8| if like.contains(':') { format!("2001:db8::{last}") } else { format!("192.0.2.{last}") };
    let ip = lone.node.ip.as_ref().map(|ip| made_up(ip, 254));
    // An address other than the Node's own has to come from an annotation.
    let moved = address.as_ref().map(|it| (it, made_up(it, if lone.node.ip == address { 254 } else { 253 })));
    let readdress = |text: &mut Value| {
        if let (Value::String(text), Some((old, new))) = (text, &moved) {
            *text = text.replace(old.as_str(), new);
        }
    };

    let annotations = other.pod["metadata"].get_mut("annotations").and_then(Value::as_object_mut).into_iter().flatten();
    annotations.filter(|(key, _)| key.starts_with("kubeadm.kubernetes.io/")).for_each(|(_, value)| readdress(value));
    let container = &mut other.pod["spec"]["containers"][0];
    for probe in PROBES {
        container.pointer_mut(&format!("/{probe}/httpGet/host")).into_iter().for_each(readdress);
    }
    let member = flags::value(first, "name");
    let renamed = if member == Some(&lone.node.name) { NAME } else { "member" };
    for word in list_in(container, "command") {
        let flag =
            word.as_str().and_then(|it| it.strip_prefix("--")?.split_once('=')).filter(|it| FLAGS.contains(&it.0));
        let Some((flag, value)) = flag else { continue };
        let value = match (flag, member) {
            ("name", _) => renamed.into(),
            ("initial-cluster", Some(member)) => value.replace(&format!("{member}="), &format!("{renamed}=")),
            _ => value.into(),
        };
        *word = format!("--{flag}={value}").into();
        readdress(word);
    }
    other.node = Facts { name: NAME.into(), ip, ..Facts::default() };
    other
}

//! A surge's second pod: the new one as it is, on the same port.

use super::{Draft, Serving, copy};
use crate::{
    api::{Preconditions, ProbeRequest, SharedPort},
    programs::{self, Program, command_line},
    revision::{entries, list_in},
};
use serde_json::Value;

pub fn surges(spec: &Value, setting: Option<bool>) -> bool {
    setting.unwrap_or_else(|| {
        programs::shared_port(&spec["containers"][0]).is_some() && Program::of(spec) == Some(Program::ApiServer)
    })
}

/// Or why it cannot be done safely.
pub fn surge(pod: &Value, is_asked_for: bool, serving: &Serving) -> Result<Draft, String> {
    let mut spec = copy::of(pod);
    let own_port = match Program::of(&spec) {
        Some(Program::Etcd) => return Err("two members cannot have one identity and one folder of data".into()),
        Some(Program::ApiServer) => match programs::shared_port(&spec["containers"][0]) {
            _ if !command_line::takes_more_flags(&spec["containers"][0], "kube-apiserver") => {
                return Err("the first container does not start kube-apiserver itself".into());
            }
            None => return Err("the new server lacks --permit-port-sharing".into()),
            Some(_) if serving.shared_port.is_none() => {
                return Err("the server that runs now lacks --permit-port-sharing, so this one change takes it away for a moment".into());
            }
            port => {
                programs::join_a_server(&mut spec["containers"][0]);
                port
            }
        },
        _ => None,
    };
    if spec["hostNetwork"] != true {
        return Err("only pods on the host's network can share a port; set hostNetwork".into());
    }
    if !is_asked_for && !copy::has_one_container(&spec) {
        return Err(
            "the pod has other containers, which may not be safe to run twice; if they are, set spec.strategy.surge"
                .into(),
        );
    }
    for container in list_in(&mut spec, "containers") {
        copy::hasten_the_probes(container);
        // The outgoing pod fails them as it stops.
        copy::remove(container, &["livenessProbe", "startupProbe"]);
    }
    copy::ask_for_little_cpu(&mut spec);
    let probe = &spec["containers"][0]["readinessProbe"];
    let probed = ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|kind| number(&probe[kind]["port"]));
    let declared = number(&pod["spec"]["containers"][0]["ports"][0]["containerPort"]);
    let port = own_port
        .or(probed)
        .or(declared)
        .ok_or("the first container has no probe or port that says where it listens; give it one")?;
    let request = request(&probe["httpGet"]).filter(|_| probed == Some(port));
    let shared = SharedPort { port, request, is_steered: own_port.is_some() };
    Ok(Draft {
        spec,
        needs: Some(Preconditions { beside: serving.hash.into(), free: Vec::new(), shared: Some(shared) }),
    })
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

fn request(probe: &Value) -> Option<ProbeRequest> {
    let text = |field: &Value| field.as_str().filter(|text| !text.is_empty()).map(String::from);
    let header = |header: &Value| Some((text(&header["name"])?, text(&header["value"]).unwrap_or_default()));
    probe.is_object().then(|| ProbeRequest {
        scheme: text(&probe["scheme"]).unwrap_or("http".into()).to_lowercase(),
        host: text(&probe["host"]),
        path: text(&probe["path"]).unwrap_or_default(),
        headers: entries(&probe["httpHeaders"]).iter().filter_map(header).collect(),
    })
}

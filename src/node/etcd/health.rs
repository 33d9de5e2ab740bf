//! Asks a member who the others are, and then each of them whether it can serve.

use super::gateway::{Credentials, Failure, Gateway, number};
use crate::{
    api::{Alarm, EtcdMember, Health, Membership, one_line},
    revision::entries,
};
use futures::future::join_all;
use serde_json::{Value, json};

/// The kubelet keeps 4096 bytes of our answer.
const MOST_MEMBERS: usize = 15;
const LONGEST_NAME: usize = 63;

pub(super) async fn status(member: &Gateway) -> Result<Value, Failure> {
    member.call("maintenance/status", json!({})).await
}

/// A refusal at one URL says more than the silence at another.
pub(super) async fn find_the_member(urls: &[String], credentials: &Credentials) -> Result<Gateway, Failure> {
    let mut failure = Failure::Silent;
    for url in urls {
        let gateway = Gateway::at(url, credentials).await?;
        match status(&gateway).await {
            Ok(_) => return Ok(gateway),
            Err(Failure::Silent) => {}
            Err(refusal) => failure = refusal,
        }
    }
    Err(failure)
}

pub(super) async fn of(own: Result<Gateway, Failure>, credentials: &Credentials) -> Health {
    match async { membership(&own?, credentials).await }.await {
        Ok(membership) => Health::Known(membership),
        Err(Failure::Silent) => Health::Silent,
        Err(Failure::Refused(why)) => Health::Unaskable(why),
    }
}

/// Under etcd's own authentication a read needs a user. The list of alarms passes through the quorum too.
async fn is_in_its_quorum(member: &Gateway) -> bool {
    match member.call("kv/range", json!({"key": "AA==", "count_only": true})).await {
        Err(Failure::Refused(_)) => alarms(member).await.is_ok(),
        read => read.is_ok(),
    }
}

async fn alarms(member: &Gateway) -> Result<Value, Failure> {
    member.call("maintenance/alarm", json!({"action": "GET"})).await
}

async fn membership(own: &Gateway, credentials: &Credentials) -> Result<Membership, Failure> {
    let status = status(own).await?;
    let (own_id, leader) = (number(&status["header"]["member_id"]), number(&status["leader"]));
    // A learner answers nothing else.
    if status["isLearner"] == true {
        let own = EtcdMember { name: "this learner".into(), is_a_learner: true, is_healthy: false, alarm: None };
        return Ok(Membership { own, leads: false, others: Vec::new() });
    }
    let list = own.call("cluster/member/list", json!({})).await?;
    if entries(&list["members"]).len() > MOST_MEMBERS {
        return Err(Failure::Refused(format!("it has more than {MOST_MEMBERS} members")));
    }
    let is_healthy = async |member: &Value| match number(&member["ID"]) {
        id if id == own_id => is_in_its_quorum(own).await,
        id => {
            // One that has not started has no URL, and a URL may lead to another member.
            let urls = entries(&member["clientURLs"]).iter().filter_map(Value::as_str).take(4).map(String::from);
            let Ok(other) = find_the_member(&Vec::from_iter(urls), credentials).await else { return false };
            let is_itself = self::status(&other).await.is_ok_and(|it| number(&it["header"]["member_id"]) == id);
            is_itself && is_in_its_quorum(&other).await
        }
    };
    let (raised, healthy) = futures::join!(alarms(own), join_all(entries(&list["members"]).iter().map(is_healthy)));
    let (mut this, mut others) = (None, Vec::new());
    for (member, is_healthy) in entries(&list["members"]).iter().zip(healthy) {
        let id = number(&member["ID"]);
        let alarm = raised.iter().flat_map(|it| entries(&it["alarms"])).find(|it| number(&it["memberID"]) == id);
        let member = EtcdMember {
            name: member["name"].as_str().map_or(format!("{id:x}"), |name| one_line(name, LONGEST_NAME)),
            is_a_learner: member["isLearner"] == true,
            is_healthy,
            alarm: alarm.map(|it| match it["alarm"].as_str() {
                Some("NOSPACE") => Alarm::NoSpace,
                Some("CORRUPT") => Alarm::Corrupt,
                _ => Alarm::Other,
            }),
        };
        if id == own_id { this = Some(member) } else { others.push(member) }
    }
    let own = this.ok_or(Failure::Silent)?;
    // With no quorum there is no list of alarms, and no member is healthy either.
    if own.is_healthy && raised.is_err() {
        return Err(Failure::Silent);
    }
    others.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Membership { own, leads: leader == own_id, others })
}

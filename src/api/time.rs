//! Instants to the millisecond. Kubernetes' own type drops the fraction, and a node's update takes
//! about two seconds in all.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{
    ops::{Add, Sub},
    time::Duration,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", extend("format" = "date-time"))]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }

    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }

    /// The time of day, in UTC.
    pub fn clock(self) -> String {
        String::from(self).chars().skip(11).take(8).collect()
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// An instant that is stored as briefly as can be, in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Second(i64);

impl From<Time> for Second {
    fn from(time: Time) -> Self {
        Self(time.0.div_euclid(1000))
    }
}

impl From<Second> for Time {
    fn from(second: Second) -> Self {
        Self(second.0.saturating_mul(1000))
    }
}

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<&meta::Time> for Time {
    fn from(time: &meta::Time) -> Self {
        Self(time.0.as_millisecond())
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX).to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = k8s_openapi::jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(text.parse::<Timestamp>()?.as_millisecond()))
    }
}

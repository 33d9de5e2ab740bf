//! The times at which a change may start.

use super::{Cause, Reason, Time};
use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::{self, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST: SignedDuration = SignedDuration::from_hours(7 * 24);
/// From the start of the longest window that may still be open, to the same day next week.
const DAYS_AROUND_TODAY: std::ops::RangeInclusive<i64> = -8..=8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens, such as `Saturday` or `Sat`; by default every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7), inner(length(max = 16)))]
    pub days: Vec<String>,
    /// The time of day at which it opens, such as `"22:30"`.
    #[schemars(length(max = 16))]
    pub start: String,
    /// How long it stays open, such as `4h` or `1h30m`; at most `168h`. It may run past midnight.
    #[schemars(length(max = 32))]
    pub duration: String,
    /// A name from the IANA database, such as `Europe/Berlin`; by default UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

/// Where a moment lies among a set's windows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Schedule {
    Open,
    Closed {
        opens: Time,
    },
    /// No change starts, because one that was meant to wait must not.
    Unreadable(Cause),
}

impl Schedule {
    pub fn at(now: Time, windows: &[Window]) -> Self {
        let mut openings = Vec::new();
        for (index, window) in windows.iter().enumerate() {
            match window.next_opening(now) {
                Ok(opening) => openings.extend(opening),
                Err(why) => {
                    let message = format!("spec.strategy.windows[{index}].{why}");
                    return Self::Unreadable(Cause::new(Reason::InvalidSpec, message));
                }
            }
        }
        openings.into_iter().min().filter(|opens| *opens > now).map_or(Self::Open, |opens| Self::Closed { opens })
    }

    pub fn refusal(&self) -> Option<Cause> {
        if let Self::Unreadable(cause) = self { Some(cause.clone()) } else { None }
    }
}

impl Window {
    /// The start of the first that has yet to end. A start that the clocks skip comes that much later, and
    /// one that they repeat counts the first time. The duration is time that passes, whatever the clocks do.
    fn next_opening(&self, now: Time) -> Result<Option<Time>, String> {
        let days = self.days.iter().map(|day| weekday(day)).collect::<Result<Vec<_>, _>>()?;
        let start = civil::Time::strptime("%H:%M", &self.start)
            .map_err(|_| format!(r#"start: {} is no time of day; write one from "00:00" to "23:59""#, self.start))?;
        let duration = self.duration.parse::<SignedDuration>().ok().filter(|it| it.as_mins() >= 1 && *it <= LONGEST);
        let duration = duration.ok_or_else(|| {
            format!("duration: {} is not from 1m to 168h in hours and minutes; write it as 24h or 1h30m", self.duration)
        })?;
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        let zone = zone.ok_or_else(|| format!("timeZone: {name} is unknown; use a name such as Europe/Berlin"))?;

        let today = zone.to_datetime(Timestamp::from_millisecond(now.0).unwrap_or_default()).date();
        let dates = DAYS_AROUND_TODAY.filter_map(|offset| today.checked_add(offset.days()).ok());
        let dates = dates.filter(|date| days.is_empty() || days.contains(&date.weekday()));
        let starts = dates.filter_map(|date| zone.to_timestamp(date.to_datetime(start)).ok());
        Ok(starts.map(|start| Time(start.as_millisecond())).find(|start| now < *start + duration.unsigned_abs()))
    }
}

fn weekday(name: &str) -> Result<Weekday, String> {
    let is_named = |day: &Weekday| {
        let whole = format!("{day:?}");
        whole.eq_ignore_ascii_case(name) || whole[..3].eq_ignore_ascii_case(name)
    };
    let found = Weekday::Monday.cycle_forward().take(7).find(is_named);
    found.ok_or_else(|| format!("days: {name} is no day of the week; name each, as in [Saturday, Sunday]"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// "open", the next opening, or the refusal.
    fn at(now: &str, windows: &Value) -> String {
        let windows: Vec<Window> = serde_json::from_value(windows.clone()).unwrap();
        match Schedule::at(now.to_owned().try_into().unwrap(), &windows) {
            Schedule::Open => "open".into(),
            Schedule::Closed { opens } => opens.into(),
            Schedule::Unreadable(cause) => cause.message,
        }
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_on_which_it_opens() {
        let friday = json!([{"days": ["Fri"], "start": "22:00", "duration": "4h", "timeZone": "Asia/Tokyo"}]);
        assert_eq!(at("2027-01-01T21:59:59+09:00", &friday), "2027-01-01T13:00:00Z");
        assert_eq!(at("2027-01-01T22:00:00+09:00", &friday), "open");
        assert_eq!(at("2027-01-02T01:59:59+09:00", &friday), "open");
        assert_eq!(at("2027-01-02T02:00:00+09:00", &friday), "2027-01-08T13:00:00Z");
        assert_eq!(at("2027-01-01T01:00:00+09:00", &friday), "2027-01-01T13:00:00Z");
    }

    #[test]
    fn a_start_that_the_clocks_skip_comes_an_hour_later_and_keeps_its_length() {
        let sunday = json!([{"days": ["Sunday"], "start": "02:30", "duration": "1h", "timeZone": "Europe/Berlin"}]);
        assert_eq!(at("2027-03-28T03:00:00+02:00", &sunday), "2027-03-28T01:30:00Z");
        assert_eq!(at("2027-03-28T04:29:00+02:00", &sunday), "open");
        assert_eq!(at("2027-03-28T04:30:00+02:00", &sunday), "2027-04-04T00:30:00Z");
    }

    #[test]
    fn a_start_that_the_clocks_repeat_opens_once() {
        let sunday = json!([{"days": ["sunday"], "start": "2:30", "duration": "20m", "timeZone": "Europe/Berlin"}]);
        assert_eq!(at("2027-10-31T02:40:00+02:00", &sunday), "open");
        assert_eq!(at("2027-10-31T02:40:00+01:00", &sunday), "2027-11-07T01:30:00Z");
    }

    #[test]
    fn any_window_will_do_and_none_is_always() {
        let two = json!([{"start": "23:00", "duration": "1h"}, {"days": ["Mon"], "start": "06:00", "duration": "96h"}]);
        assert_eq!(at("2027-01-01T05:59:00Z", &two), "open");
        assert_eq!(at("2027-01-01T06:00:00Z", &two), "2027-01-01T23:00:00Z");
        assert_eq!(at("2027-01-01T06:00:00Z", &json!([])), "open");
    }

    #[test]
    fn a_mistake_is_named_with_its_field() {
        for (field, value) in [
            ("days", json!(["Mon-Fri"])),
            ("start", json!("24:00")),
            ("start", json!("10pm")),
            ("duration", json!("4")),
            ("duration", json!("-1h")),
            ("duration", json!("169h")),
            ("timeZone", json!("Berlin")),
            ("timeZone", json!("Etc/Unknown")),
        ] {
            let mut window = json!({"start": "01:00", "duration": "1h"});
            window[field] = value;
            let said = at("2027-01-01T01:30:00Z", &json!([window]));
            assert!(said.starts_with(&format!("spec.strategy.windows[0].{field}: ")), "{said}");
        }
    }
}

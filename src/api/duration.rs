use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Far above any real interval, and low enough that adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A duration such as 30s, 5m or 1h30m.
// It stays text until it is used, so that a bad one fails with the name of its field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Interval(#[schemars(regex(pattern = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"))] pub String);

impl Interval {
    /// Reads the duration, which may be zero. The error names `field`.
    pub fn parse(&self, field: &str) -> Result<Duration, String> {
        let problem = match seconds(&self.0).map(Duration::try_from_secs_f64) {
            Some(Ok(duration)) if duration <= LONGEST => return Ok(duration),
            Some(_) => "is longer than 100 years",
            None => "is not a duration such as 30s, 5m or 1h30m",
        };
        Err(format!("{field}: {:?} {problem}", self.0))
    }

    /// Like [`Interval::parse`], where zero makes no sense.
    pub fn positive(&self, field: &str) -> Result<Duration, String> {
        match self.parse(field)? {
            Duration::ZERO => Err(format!("{field}: {:?} must be longer than zero", self.0)),
            duration => Ok(duration),
        }
    }
}

/// Writes a duration as Go does, to the millisecond: `250ms`, `1.5s`, `1h0m0s`.
impl From<Duration> for Interval {
    fn from(duration: Duration) -> Self {
        let millis = duration.as_millis();
        let (hours, minutes) = (millis / 3_600_000, millis / 60_000 % 60);
        let seconds = (millis % 60_000) as f64 / 1000.0;
        Self(match millis {
            1..1000 => format!("{millis}ms"),
            _ if hours > 0 => format!("{hours}h{minutes}m{seconds}s"),
            _ if minutes > 0 => format!("{minutes}m{seconds}s"),
            _ => format!("{seconds}s"),
        })
    }
}

fn seconds(mut text: &str) -> Option<f64> {
    let is_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0.0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_number).unwrap_or(rest.len()));
        let scale = match unit {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * scale;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_trip_as_go_writes_them() {
        for (text, millis) in
            [("250ms", 250), ("1.5s", 1500), ("5m0s", 300_000), ("1h30m0s", 5_400_000)]
        {
            let duration = Duration::from_millis(millis);
            assert_eq!(Interval(text.into()).parse("f"), Ok(duration));
            assert_eq!(Interval::from(duration).0, text);
        }
    }

    #[test]
    fn a_bad_duration_is_refused_with_its_field() {
        for text in ["", "5", "m", "1d", "-1s", "1.2.3s", "0s", "99999999999999999999999h", "5m "] {
            let error = Interval(text.into()).positive("spec.interval").unwrap_err();
            assert!(error.starts_with(&format!("spec.interval: {text:?} ")), "{error}");
        }
    }
}

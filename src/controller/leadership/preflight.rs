//! Whether this binary can take a cluster over, from whichever release ran there before.

use serde_json::{Value, json};

use crate::api::{GitRepository, Kustomization};
use crate::cluster::lease::LEASE;
use crate::cluster::{self, Client, Filter, Mode, OWN_MANAGER, Resource};
use crate::install::{NAME, PART_OF, VERSION_MARK};
use crate::manifest::NamespacedName;
use crate::sync::record::{FORMAT, FORMAT_HISTORY, OLDEST_FORMAT};

const THIS: Release = Release {
    version: env!("CARGO_PKG_VERSION"),
    oldest_format: OLDEST_FORMAT,
    format: FORMAT,
    history: FORMAT_HISTORY,
};

struct Release {
    version: &'static str,
    oldest_format: u32,
    format: u32,
    history: &'static [(u32, &'static str)],
}

/// The release that led last, as the cluster has it.
#[derive(Debug, PartialEq)]
struct Mark {
    version: String,
    format: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    #[error("{0}")]
    Cluster(#[from] cluster::Error),
    #[error("{0} cannot be listed; is holdfast installed? {1}")]
    Unlisted(String, Box<cluster::Error>),
    #[error("its account may not {0} the Lease {1}, so it could never lead")]
    Powerless(&'static str, NamespacedName),
    #[error(
        "ConfigMap {0}/{VERSION_MARK} lacks a version or a recordFormat: fix it, or delete it to \
         start without this check"
    )]
    Damaged(String),
    #[error(
        "holdfast {ours} cannot take over from {theirs}, whose records have the newer format \
         {format}: run {theirs} or later"
    )]
    Downgrade { ours: &'static str, theirs: String, format: u32 },
    #[error(
        "holdfast {ours} cannot take over from {theirs}, whose records have the older format \
         {format}: upgrade to {through} first"
    )]
    Jump { ours: &'static str, theirs: String, format: u32, through: &'static str },
}

/// Writes nothing.
pub async fn check(
    client: &Client,
    home: &str,
    lease: Option<&NamespacedName>,
) -> Result<(), NotReady> {
    for kind in [Resource::of::<GitRepository>(), Resource::of::<Kustomization>()] {
        let listed = client.list(&kind, &Filter::named(NAME).metadata()).await;
        listed.map_err(|error| NotReady::Unlisted(kind.plural.into(), error.into()))?;
    }
    if let Some(lease) = lease {
        for verb in ["list", "watch", "patch"] {
            if !client.may(verb, &LEASE.named(lease)).await? {
                return Err(NotReady::Powerless(verb, lease.clone()));
            }
        }
    }
    read(client, home).await?.map_or(Ok(()), |mark| THIS.may_follow(&mark))
}

/// Marks the cluster as this release's, ahead of any record that it writes.
pub async fn take_over(client: &Client, home: &str) -> Result<(), NotReady> {
    if let Some(mark) = read(client, home).await? {
        THIS.may_follow(&mark)?;
        if (mark.version.as_str(), mark.format) == (THIS.version, THIS.format) {
            return Ok(());
        }
    }
    let body = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": VERSION_MARK, "labels": {PART_OF: NAME}},
        "data": {"version": THIS.version, "recordFormat": THIS.format.to_string()},
    });
    let address = Resource::CONFIG_MAP.at(home, VERSION_MARK);
    match client.apply(&address, &body, OWN_MANAGER, Mode::Write).await {
        Err(error) if error.is_transient() => return Err(error.into()),
        // Each record still names its own format, and is refused by a release that cannot read it.
        Err(error) => tracing::warn!(%error, "the version in use could not be recorded"),
        Ok(_) => {}
    }
    Ok(())
}

async fn read(client: &Client, home: &str) -> Result<Option<Mark>, NotReady> {
    match client.get(&Resource::CONFIG_MAP.at(home, VERSION_MARK)).await {
        Err(error) if error.is_forbidden() => Ok(None),
        found => {
            found?.map(|it| Mark::decode(&it).ok_or(NotReady::Damaged(home.into()))).transpose()
        }
    }
}

impl Mark {
    fn decode(config_map: &Value) -> Option<Self> {
        let field = |key: &str| config_map["data"][key].as_str().map(str::trim);
        Some(Self {
            version: field("version")?.into(),
            format: field("recordFormat")?.parse().ok().filter(|format| *format > 0)?,
        })
    }
}

impl Release {
    fn may_follow(&self, mark: &Mark) -> Result<(), NotReady> {
        let (ours, theirs, format) = (self.version, mark.version.clone(), mark.format);
        if format > self.format {
            return Err(NotReady::Downgrade { ours, theirs, format });
        }
        match self.history.iter().find(|(next, _)| *next > format) {
            Some((_, through)) if format < self.oldest_format => {
                Err(NotReady::Jump { ours, theirs, format, through })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_cannot_take_over_names_the_version_to_run() {
        let history = &[(1, "0.1.0"), (2, "0.4.0"), (3, "0.7.0"), (4, "1.0.0")];
        let release = Release { version: "1.2.0", oldest_format: 3, format: 4, history };
        for (version, format, advice) in [
            ("0.2.0", 1, Some("upgrade to 0.4.0 first")),
            ("0.5.0", 2, Some("upgrade to 0.7.0 first")),
            ("0.7.0", 3, None),
            ("1.0.0", 4, None),
            ("1.9.0", 4, None),
            ("2.0.0", 5, Some("run 2.0.0 or later")),
        ] {
            let refusal = release.may_follow(&Mark { version: version.into(), format }).err();
            let refusal = refusal.map(|why| why.to_string());
            assert_eq!(refusal.as_ref().and_then(|why| why.rsplit(": ").next()), advice);
        }
    }

    #[test]
    fn the_history_names_a_release_for_every_format() {
        assert!(THIS.history.iter().map(|(format, _)| *format).eq(1..=THIS.format));
    }
}

//! Hiding a release's records from Helm, which finds them by the label `owner=helm`.

use serde_json::{Value, json};

use super::{Error, operators};
use crate::cluster::{self, Address, Client, Filter, Mode, Resource};
use crate::helm::release::{Release, is_name, record_address};
use crate::manifest::NamespacedName;

pub const RETIRED: &str = "retired";
const HELM: &str = "helm";

/// One revision's Secret.
struct Record {
    revision: u64,
    secret: Value,
}

impl Record {
    fn is_retired(&self) -> bool {
        self.secret["metadata"]["labels"]["owner"] == RETIRED
    }

    /// An empty first revision. Helm cannot see it, and so cannot install the release again.
    fn is_tombstone(&self) -> bool {
        self.is_retired() && self.secret["data"].as_object().is_none_or(|data| data.is_empty())
    }

    fn address(&self) -> Address {
        let text = |field: &str| self.secret["metadata"][field].as_str().unwrap_or_default();
        Resource::SECRET.at(text("namespace"), text("name"))
    }

    async fn relabel(&self, client: &Client, owner: &str) -> Result<(), cluster::Error> {
        let patch = json!({"metadata": {"labels": {"owner": owner}}});
        client.patch(&self.address(), &patch).await.map(drop)
    }

    async fn delete(&self, client: &Client) -> Result<(), cluster::Error> {
        operators::delete_seen(client, &self.address(), &self.secret["metadata"]).await
    }
}

fn filter(release: &NamespacedName) -> Result<Filter, cluster::Error> {
    if !is_name(&release.name) || !is_name(&release.namespace) {
        return Err(cluster::Error::InvalidName(release.to_string()));
    }
    let selector = format!("owner in ({HELM},{RETIRED}),name={}", release.name);
    Ok(Filter::labelled(selector).within(&release.namespace))
}

/// Oldest first.
async fn records(client: &Client, release: &NamespacedName) -> Result<Vec<Record>, cluster::Error> {
    let secrets = client.list(&Resource::SECRET, &filter(release)?).await?;
    let numbered = secrets.into_iter().map(|secret| {
        let number = secret["metadata"]["name"].as_str().and_then(|name| name.rsplit_once(".v"));
        Record { revision: number.and_then(|(_, text)| text.parse().ok()).unwrap_or(0), secret }
    });
    let mut records: Vec<_> = numbered.collect();
    records.sort_by_key(|record| record.revision);
    Ok(records)
}

/// The installed release. Retired records count only for a migration that has `begun`.
pub async fn read(client: &Client, key: &NamespacedName, begun: bool) -> Result<Release, Error> {
    let mut records = records(client, key).await?;
    records.retain(|record| !record.is_tombstone() && (begun || !record.is_retired()));
    let secrets: Vec<_> = records.into_iter().map(|record| record.secret).collect();
    match Release::decode(&secrets)? {
        Some(release) if release.is_busy() => Err(Error::Busy(format!(
            "Helm release {key} is {}: let Helm finish, or fix it with helm rollback",
            release.status
        ))),
        Some(release) if release.status != "uninstalled" => Ok(release),
        _ => match client.list(&Resource::CONFIG_MAP, &filter(key)?.metadata()).await {
            Ok(records) if !records.is_empty() => Err(Error::Refused(format!(
                "Helm release {key} is stored in ConfigMaps, and only one in Secrets can be migrated"
            ))),
            _ => Err(Error::NoRelease(key.clone())),
        },
    }
}

/// Oldest first, since hiding the newest would show Helm the one before it. Returns how many.
pub async fn retire(client: &Client, release: &NamespacedName) -> Result<usize, cluster::Error> {
    let records = records(client, release).await?;
    if records.iter().all(|record| record.revision != 1) {
        let Address { resource, namespace, name } = record_address(release, 1);
        let tombstone = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {"name": name, "labels": {"owner": RETIRED, "name": release.name, "version": "1"}},
        });
        client.create(&resource, &namespace, &tombstone, Mode::Write).await?;
    }
    for record in records.iter().filter(|record| !record.is_retired()) {
        record.relabel(client, RETIRED).await?;
    }
    Ok(records.iter().filter(|record| !record.is_tombstone()).count())
}

/// Newest first, for the same reason.
pub async fn restore(client: &Client, release: &NamespacedName) -> Result<(), cluster::Error> {
    for record in records(client, release).await?.iter().rev().filter(|it| it.is_retired()) {
        match record.is_tombstone() {
            true => record.delete(client).await?,
            false => record.relabel(client, HELM).await?,
        }
    }
    Ok(())
}

/// Leaves only the tombstone, and any record that is marked to be kept.
pub async fn purge(client: &Client, release: &NamespacedName) -> Result<(), cluster::Error> {
    for record in records(client, release).await?.iter().filter(|it| it.is_retired()) {
        match record.revision {
            _ if operators::permit(&record.secret).is_err() => {}
            1 => drop(client.patch(&record.address(), &json!({"data": null})).await?),
            _ => record.delete(client).await?,
        }
    }
    Ok(())
}

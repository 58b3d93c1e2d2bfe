//! Reading and writing the records of one release. Each write is on condition that the record is
//! as it was decided on.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use compact_str::CompactString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::record::{APPLY_METHOD, OWNER, Record, Revision, Stamp, Status, unpack};
use super::release::{record_address, record_prefix};
use crate::cluster::secret::pack;
use crate::cluster::{Cache, Client, Error, Filter, Mode, Resource};
use crate::manifest::{Meta, NamespacedName};

/// What the API server allows for the data of a Secret.
const MOST_BYTES: usize = 1 << 20;

pub struct Storage<'a> {
    pub client: &'a Client,
    /// Of the resourceVersions of all records, which is told of our writes.
    watch: Option<&'a Cache<CompactString>>,
    /// The release's name, in the namespace of its records.
    pub place: NamespacedName,
    /// Oldest first.
    pub revisions: Vec<Revision>,
}

impl<'a> Storage<'a> {
    pub async fn list(client: &'a Client, place: &NamespacedName) -> Result<Self, Error> {
        Self::open(client, place, None, None).await
    }

    /// It asks nothing where the watch shows the `known` revisions to be current.
    pub async fn open(
        client: &'a Client,
        place: &NamespacedName,
        watch: Option<&'a Cache<CompactString>>,
        known: Option<Vec<Revision>>,
    ) -> Result<Self, Error> {
        let mut storage = Self { client, watch, place: place.clone(), revisions: Vec::new() };
        storage.revisions = match known.filter(|known| storage.is_current(known)) {
            Some(known) => known,
            None => storage.read_all().await?,
        };
        Ok(storage)
    }

    fn is_current(&self, known: &[Revision]) -> bool {
        let Some(watch) = self.watch else { return false };
        let prefix = NamespacedName::new(&self.place.namespace, &record_prefix(&self.place));
        let watched = watch.beginning_with(&prefix);
        let watched = watched.iter().filter_map(|(key, version)| {
            Some((key.name.strip_prefix(prefix.name.as_str())?.parse().ok()?, version.as_str()))
        });
        let known = known.iter().map(|it| (it.number, it.resource_version.as_str()));
        BTreeMap::<u64, _>::from_iter(watched) == BTreeMap::from_iter(known)
    }

    async fn read_all(&self) -> Result<Vec<Revision>, Error> {
        let filter = Filter::labelled(format!("owner=helm,name={}", self.place.name));
        let secrets =
            self.client.list(&Resource::SECRET, &filter.within(&self.place.namespace)).await?;
        let revision =
            |secret| decode(secret).map(|(record, meta)| Revision::of(&record, &meta, Utc::now()));
        let mut all = secrets.iter().map(revision).collect::<Result<Vec<_>, _>>()?;
        all.sort_by_key(|revision| revision.number);
        Ok(all)
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub async fn read(&self, revision: &Revision) -> Result<Record, Error> {
        Ok(self.read_secret(revision).await?.0)
    }

    async fn read_secret(&self, revision: &Revision) -> Result<(Record, Meta), Error> {
        let address = record_address(&self.place, revision.number);
        let secret = self.client.get(&address).await?;
        let secret =
            secret.filter(|it| it["metadata"]["resourceVersion"] == *revision.resource_version);
        decode(
            &secret.ok_or_else(|| {
                Error::Stale(format!("{} was changed by someone else", address.id()))
            })?,
        )
    }

    pub async fn create(
        &mut self,
        record: &Record,
        stamp: Option<&Stamp>,
        owner: &NamespacedName,
    ) -> Result<(), Error> {
        let annotations = [(OWNER.into(), owner.to_string())].into();
        let secret = self.encode(record, stamp, Meta { annotations, ..Meta::default() })?;
        let namespace = &self.place.namespace;
        let answer = self.client.create(&Resource::SECRET, namespace, &secret, Mode::Write).await?;
        self.take_in(record, &answer)
    }

    pub async fn update(
        &mut self,
        revision: &Revision,
        change: impl FnOnce(&mut Record, &mut Option<Stamp>),
    ) -> Result<(), Error> {
        let ((mut record, meta), mut stamp) =
            (self.read_secret(revision).await?, revision.stamp.clone());
        change(&mut record, &mut stamp);
        let secret = self.encode(&record, stamp.as_ref(), meta)?;
        let answer =
            self.client.replace(&record_address(&self.place, revision.number), &secret).await?;
        self.take_in(&record, &answer)
    }

    /// Leaves at most the latest revision as deployed, and the others fit for `helm rollback`.
    pub async fn supersede(&mut self) -> Result<(), Error> {
        let earlier = self
            .revisions
            .iter()
            .rev()
            .skip(1)
            .filter(|it| it.status == Status::Deployed || it.has_apply_method);
        for revision in Vec::from_iter(earlier.cloned()) {
            let supersede = |record: &mut Record, _: &mut _| {
                record.rest.remove(APPLY_METHOD);
                if record.info.status == Status::Deployed {
                    record.info.status = Status::Superseded;
                }
            };
            self.update(&revision, supersede).await?;
        }
        Ok(())
    }

    /// Oldest first, so that the latest stands for the release until the end.
    pub async fn delete(&mut self, is_chosen: impl Fn(&Revision) -> bool) -> Result<(), Error> {
        let chosen = self.revisions.iter().filter(|it| is_chosen(it));
        for (number, permit) in
            Vec::from_iter(chosen.filter_map(|it| Some((it.number, it.permit.clone()?))))
        {
            let address = record_address(&self.place, number);
            self.client.delete(&address, &permit).await?;
            self.watch.inspect(|watch| watch.forget(&address.id().namespaced_name()));
            self.revisions.retain(|it| it.number != number);
        }
        Ok(())
    }

    fn encode(&self, record: &Record, stamp: Option<&Stamp>, meta: Meta) -> Result<Value, Error> {
        let Meta { mut labels, annotations, resource_version, .. } = meta;
        let own = [
            ("name", self.place.name.to_string()),
            ("owner", "helm".into()),
            ("status", record.info.status.to_string()),
            ("version", record.version.to_string()),
        ];
        labels.extend(own.map(|(key, value)| (key.into(), value)));
        Stamp::write(stamp, record.version, &mut labels);
        Ok(json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {
                "name": record_address(&self.place, record.version).name,
                "labels": labels, "annotations": annotations, "resourceVersion": resource_version,
            },
            "data": {"release": BASE64_STANDARD.encode(packed(record, 0)?)},
        }))
    }

    fn take_in(&mut self, record: &Record, secret: &Value) -> Result<(), Error> {
        self.watch.inspect(|watch| watch.note(secret));
        let revision = Revision::of(record, &Meta::deserialize(&secret["metadata"])?, Utc::now());
        self.revisions.retain(|it| it.number != revision.number);
        // They are kept between runs, and most releases have few.
        self.revisions.reserve_exact(1);
        self.revisions.push(revision);
        self.revisions.sort_by_key(|it| it.number);
        Ok(())
    }
}

/// Fails unless the record fits a Secret, and still will with the description of a failure.
pub fn check_size(record: &Record) -> Result<(), Error> {
    packed(record, 16 << 10).map(drop)
}

fn packed(record: &Record, spare: usize) -> Result<String, Error> {
    let text = BASE64_STANDARD.encode(pack(record)?);
    if text.len() + spare <= MOST_BYTES {
        return Ok(text);
    }
    Err(Error::Invalid(format!(
        "Helm's record of the release would take {} KiB, and a Secret holds {} KiB: split the chart, or move large objects to a Kustomization",
        (text.len() + spare) >> 10,
        MOST_BYTES >> 10
    )))
}

fn decode(secret: &Value) -> Result<(Record, Meta), Error> {
    let meta = Meta::deserialize(&secret["metadata"])?;
    let corrupt = |why| {
        Error::Invalid(format!(
            "the release Secret {} is corrupt: {why}; restore it, or delete it",
            meta.key()
        ))
    };
    Ok((unpack(secret).map_err(corrupt)?, meta))
}

//! A Bucket: from a listing to the objects that it names.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use url::Url;

use super::cache::{Attempt, Made};
use super::inputs::Within;
use super::package::Package;
use super::spec::{check_provider, given, invalid, needs_workload_identity};
use super::{Cause, Fault, Fetched, Fetcher, Timing, Wanted};
use crate::api::bucket::Spec;
use crate::api::source::{Observed, Provider, Status};
use crate::artifact::{Blob, Files, MOST_MIB_UNPACKED, Node, Store, clean_path};
use crate::manifest::{Digest, yaml};
use crate::net::{self, Access};
use crate::s3::{self, Entry, Listing};
use crate::tree::EntryKind;
use crate::tree::ignore::{self, Rules};

const DOWNLOADS_IN_FLIGHT: usize = 16;

type Objects = BTreeMap<String, Entry>;

pub struct BucketFetcher {
    bucket: s3::Bucket,
    prefix: String,
    ignore: Option<String>,
    wanted: Wanted,
}

pub fn check(spec: &Spec) -> Result<Timing, Fault> {
    if let Some(provider @ (Provider::Gcp | Provider::Azure)) = spec.provider {
        let name = if provider == Provider::Gcp { "gcp" } else { "azure" };
        return Err(invalid(format!(
            "spec.provider: {name} is not supported: holdfast speaks only S3, with the provider generic or aws"
        )));
    }
    if spec.sts.is_some() {
        return Err(invalid("spec.sts is not supported: use spec.secretRef"));
    }
    if spec.service_account_name.is_some() {
        return Err(needs_workload_identity("spec.serviceAccountName"));
    }
    check_provider(spec.provider, spec.secret_ref.as_ref())?;
    endpoint(spec)?;
    for (field, name) in [("bucketName", Some(&*spec.bucket_name)), ("region", given(&spec.region))]
    {
        if let Some(name) = name.filter(|name| !s3::is_name(name)) {
            return Err(invalid(format!(
                "spec.{field}: {name:?} has more than letters, digits and -_."
            )));
        }
    }
    Timing::parse(&spec.interval, spec.timeout.as_ref())
}

fn endpoint(spec: &Spec) -> Result<Url, Fault> {
    let (scheme, host) =
        (if spec.insecure { "http" } else { "https" }, spec.endpoint.trim().trim_end_matches('/'));
    let url = Url::parse(&format!("{scheme}://{host}"))
        .ok()
        .filter(|_| !host.contains(['/', '@', '?', '#']));
    url.ok_or_else(|| {
        invalid("spec.endpoint must be a host and a port, with no scheme, login or path")
    })
}

impl BucketFetcher {
    pub async fn new(
        spec: &Spec,
        status: &Status,
        within: Within<'_>,
        wanted: Wanted,
    ) -> Result<Self, Fault> {
        check(spec)?;
        let keys = match within.login(spec.secret_ref.as_ref()).await? {
            Some(secret) => Some((
                secret.required("accesskey")?.trim().into(),
                secret.required("secretkey")?.trim().into(),
            )),
            None => None,
        };
        let access = Access {
            tls: within.tls(spec.cert_secret_ref.as_ref()).await?.unwrap_or_default(),
            proxy: within.proxy(spec.proxy_secret_ref.as_ref()).await?,
            ..Access::default()
        };
        let (name, region) = (spec.bucket_name.clone(), given(&spec.region).map(String::from));
        Ok(Self {
            bucket: s3::Bucket { endpoint: endpoint(spec)?, name, region, keys, access },
            prefix: spec.prefix.clone().unwrap_or_default(),
            ignore: wanted
                .pinned()
                .map_or(&spec.ignore, |_| &status.observed.observed_ignore)
                .clone(),
            wanted,
        })
    }

    /// The bucket's region, and the objects that make up its revision.
    fn look(&self, attempt: &Attempt) -> Result<(String, Objects), Fault> {
        let listing = attempt.sharing.recent(
            (&self.bucket, &self.prefix),
            |before: Option<&Arc<Listing>>| {
                Ok(Arc::new(self.bucket.list(
                    &self.prefix,
                    before.map(|it| &*it.region),
                    attempt.deadline,
                )?))
            },
        )?;
        let patterns = format!(
            "{}\n{}",
            self.ignore_file(&listing, attempt)?,
            self.ignore.as_deref().unwrap_or_default()
        );
        let rules = Rules::of(&patterns).map_err(|error| Cause::Content.because(error))?;
        let counts = |key: &str| {
            !key.ends_with('/')
                && key != ignore::FILE_NAME
                && !rules.exclude(key.trim_start_matches('/'), EntryKind::File)
        };
        let objects = listing.objects.iter().filter(|(key, _)| counts(key));
        Ok((
            listing.region.clone(),
            objects.map(|(key, entry)| (key.clone(), entry.clone())).collect(),
        ))
    }

    /// It costs a request at each poll only where the prefix hides it from the listing.
    fn ignore_file(&self, listing: &Listing, attempt: &Attempt) -> Result<String, Fault> {
        let Attempt { sharing, folder, deadline, .. } = attempt;
        let read = |listed| match self.bucket.get(
            ignore::FILE_NAME,
            listed,
            &listing.region,
            folder,
            deadline,
        ) {
            Err(net::Error::NotFound) if listed.is_none() => Ok(String::new()),
            blob => {
                blob.and_then(text_of).map_err(|error| Fault::from(error).within(ignore::FILE_NAME))
            }
        };
        match listing.objects.get(ignore::FILE_NAME) {
            Some(entry) => sharing.lasting((&self.bucket, &entry.etag), || read(Some(entry))),
            None if ignore::FILE_NAME.starts_with(&self.prefix) => Ok(String::new()),
            None => sharing.recent(&self.bucket, |_| read(None)),
        }
    }

    /// Takes from `before` each object whose ETag is the same.
    fn download(
        &self,
        objects: &Objects,
        region: &str,
        before: Option<&(Arc<Objects>, Package)>,
        Attempt { folder, deadline, .. }: &Attempt,
    ) -> Result<Package, Fault> {
        let (mut files, mut missing, mut store) =
            (Files::default(), Vec::new(), Store::temporary(folder)?);
        for (path, (key, entry)) in paths(objects)? {
            let before = before.filter(|(listed, _)| listed.get(key) == Some(entry));
            match before.and_then(|(_, package)| package.content.files().ok()?.get(&path)) {
                Some(node) => files.insert(&path, node),
                None => missing.push((path, key, entry)),
            }
        }
        let (bucket, folder, deadline) = (&self.bucket, *folder, *deadline);
        for some in missing.chunks(DOWNLOADS_IN_FLIGHT) {
            std::thread::scope(|scope| -> Result<(), net::Error> {
                let mut downloads = Vec::new();
                for (path, key, entry) in some {
                    let get = move || bucket.get(key, Some(entry), region, folder, deadline);
                    downloads.push((
                        path,
                        key,
                        std::thread::Builder::new().spawn_scoped(scope, get)?,
                    ));
                }
                for (path, key, download) in downloads {
                    let blob = download
                        .join()
                        .unwrap_or_else(|_| Err(net::Error::Server("it was not read".into())));
                    let blob = blob.map_err(|error| error.within(&format!("{key:?}")))?;
                    files.insert(
                        path,
                        Node::File(store.write_blob(blob.size, blob.open(), deadline)?),
                    );
                }
                Ok(())
            })?;
        }
        Package::of_files(&files, folder, deadline)
    }

    fn fetch_unnamed(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let (region, objects) = self.look(attempt)?;
        let revision = revision(&objects);
        self.wanted.require(|artifact| artifact.revision == revision)?;
        if let Some(current) = attempt.current(&revision, "") {
            return Ok(current);
        }
        let (_, package) = attempt.sharing.fitting(
            (&self.bucket, &self.prefix, &self.ignore),
            |(listed, _): &(Arc<Objects>, Package)| **listed == objects,
            |before| {
                Ok((Arc::new(objects.clone()), self.download(&objects, &region, before, attempt)?))
            },
        )?;
        let observed = Observed { observed_ignore: self.ignore.clone(), ..Observed::default() };
        Ok(match self.wanted.pinned() {
            Some(artifact) => attempt.keep_stored(artifact, package),
            None => attempt.keep(Made {
                revision,
                origin: String::new(),
                package,
                metadata: None,
                observed,
            }),
        })
    }
}

impl Fetcher for BucketFetcher {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        self.fetch_unnamed(attempt).map_err(|fault| fault.within(&self.bucket))
    }

    fn resolve(&self, attempt: &mut Attempt) -> Result<String, Fault> {
        Ok(revision(&self.look(attempt).map_err(|fault| fault.within(&self.bucket))?.1))
    }
}

fn revision(objects: &Objects) -> String {
    let lines: String =
        objects.iter().map(|(key, entry)| format!("{key} {}\n", entry.etag)).collect();
    Digest::of(lines).to_string()
}

/// Where each object goes. None may replace another, since its objects would then be pruned.
fn paths(objects: &Objects) -> Result<BTreeMap<String, (&String, &Entry)>, Fault> {
    if objects.values().fold(0_u64, |sum, entry| sum.saturating_add(entry.size))
        > MOST_MIB_UNPACKED << 20
    {
        return Err(net::Error::too_large("the bucket", MOST_MIB_UNPACKED).into());
    }
    let clash = |one: &str, other: &str| {
        Cause::Content.because(format!(
            "the keys {one:?} and {other:?} cannot both be files: remove or ignore one"
        ))
    };
    let mut paths = BTreeMap::new();
    for (key, entry) in objects {
        if let Some((other, _)) = paths.insert(clean_path(key)?, (key, entry)) {
            return Err(clash(other, key));
        }
    }
    for (path, (key, _)) in &paths {
        if let Some((other, _)) =
            path.match_indices('/').find_map(|(end, _)| paths.get(&path[..end]))
        {
            return Err(clash(other, key));
        }
    }
    Ok(paths)
}

fn text_of(blob: Blob) -> Result<String, net::Error> {
    if blob.size > ignore::MAX_FILE_SIZE {
        return Err(net::Error::too_large("it", ignore::MAX_FILE_SIZE >> 20));
    }
    let mut bytes = Vec::new();
    blob.open().read_to_end(&mut bytes)?;
    Ok(yaml::decode(&bytes).map_err(net::Error::damaged)?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_leave_the_folder_or_replace_each_other_are_refused() {
        for (keys, refusal) in [
            (&["a/b", "a/c", "a.b"][..], None),
            (&["a/../../b"], Some("must not contain")),
            (&["a/b", "a//b"], Some("cannot both be files")),
            (&["a", "a/b/c"], Some("cannot both be files")),
        ] {
            let objects = keys
                .iter()
                .map(|key| (key.to_string(), Entry { etag: "1".into(), size: 1 }))
                .collect();
            let message = paths(&objects).err().map(|fault| fault.message);
            assert_eq!(message.is_some(), refusal.is_some(), "{keys:?}");
            assert!(message.unwrap_or_default().contains(refusal.unwrap_or_default()), "{keys:?}");
        }
    }
}

//! The requests to one repository, and the login that they need.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LINK, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Login, Name, is_digest};
use crate::artifact::{Blob, check_digest};
use crate::manifest::Digest;
use crate::net::http::{self, Answer};
use crate::net::{Access, Credentials, Deadline, Error, Proxy, Remote, Tls};

/// A registry answers 404 for a manifest of a type that is not named.
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
const MOST_MIB_OF_JSON: u64 = 4;
const MOST_TAGS: usize = 200_000;

/// A repository, and all that it takes to reach it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: Name,
    pub login: Login,
    pub tls: Tls,
    pub proxy: Option<Proxy>,
    pub may_use_http: bool,
}

pub struct Registry {
    target: Target,
    session: Mutex<Session>,
}

/// What earlier requests have found out, which spares the next one a round trip.
#[derive(Clone, Default)]
struct Session {
    uses_http: bool,
    challenge: Option<Challenge>,
    credentials: Credentials,
    expires: Option<Instant>,
}

#[derive(Clone)]
enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

/// Of an image, or an index of others.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    pub annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

impl Manifest {
    /// The first, or the first of that type.
    pub fn layer(&self, media_type: Option<&str>) -> Option<&Descriptor> {
        self.layers
            .iter()
            .flatten()
            .find(|it| media_type.is_none_or(|wanted| it.media_type == wanted))
    }
}

impl Registry {
    pub fn new(target: Target) -> Self {
        Self { target, session: Mutex::default() }
    }

    /// In the order that the registry gives them.
    pub fn tags(&self, deadline: &Deadline) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut query) = (Vec::new(), Some("n=1000".to_owned()));
        while let Some(page) = query {
            let answer = self.send(Method::GET, &format!("tags/list?{page}"), deadline);
            let answer = answer.map_err(|error| absent(error, "such repository"))?;
            // Only its query is taken, so it cannot lead to another host.
            query = answer
                .header(LINK)
                .and_then(|link| Some(link.split_once('>')?.0.split_once('?')?.1.into()));
            let page: Page =
                parse("the list of tags", &answer.bytes("a page of tags", 4 * MOST_MIB_OF_JSON)?)?;
            tags.extend(page.tags.into_iter().flatten().filter(|tag| super::is_tag(tag)));
            if tags.len() > MOST_TAGS {
                return Err(Error::TooLarge(format!("there are more than {MOST_TAGS} tags")));
            }
        }
        Ok(tags)
    }

    /// The digest of the manifest that a tag names.
    pub fn resolve(&self, tag: &str, deadline: &Deadline) -> Result<String, Error> {
        let path = format!("manifests/{tag}");
        let stated = match self.send(Method::HEAD, &path, deadline) {
            Ok(answer) => answer.header("docker-content-digest").map(String::from),
            // Some registries have no HEAD.
            Err(Error::Server(_)) => None,
            Err(error) => return Err(absent(error, &format!("tag {tag:?}"))),
        };
        match stated.filter(|digest| is_digest(digest)) {
            Some(digest) => Ok(digest),
            None => {
                let manifest = self.json_at(&path, deadline);
                Ok(Digest::of(manifest.map_err(|error| absent(error, &format!("tag {tag:?}")))?)
                    .to_string())
            }
        }
    }

    /// Of an index, it gives the manifest for Linux on amd64, as Flux does.
    pub fn manifest(&self, digest: &str, deadline: &Deadline) -> Result<Manifest, Error> {
        let manifest = self.manifest_or_index(digest, deadline)?;
        let Some(members) = &manifest.manifests else { return Ok(manifest) };
        let is_usual = |it: &Platform| (&*it.os, &*it.architecture) == ("linux", "amd64");
        let member = members.iter().find(|member| member.platform.as_ref().is_none_or(is_usual));
        let member = member.ok_or_else(|| {
            Error::Server(format!("the index {digest} has nothing for linux/amd64"))
        })?;
        self.manifest_or_index(&member.digest, deadline)
    }

    pub(super) fn manifest_or_index(
        &self,
        digest: &str,
        deadline: &Deadline,
    ) -> Result<Manifest, Error> {
        let bytes = self.json_at(&path_of("manifests", digest)?, deadline);
        let bytes = bytes.map_err(|error| absent(error, &format!("manifest {digest}")))?;
        check_digest(&*bytes, "the manifest", digest)?;
        parse("the manifest", &bytes)
    }

    /// What is at a path that may not exist, where signatures are kept.
    pub(super) fn find(&self, path: &str, deadline: &Deadline) -> Result<Option<Manifest>, Error> {
        match self.json_at(path, deadline) {
            Err(Error::NotFound) => Ok(None),
            bytes => parse("the manifest of a signature", &bytes?).map(Some),
        }
    }

    pub fn layer(
        &self,
        layer: &Descriptor,
        most_mib: u64,
        folder: &Path,
        deadline: &Deadline,
    ) -> Result<Blob, Error> {
        if layer.size > most_mib << 20 {
            return Err(Error::too_large("the layer", most_mib));
        }
        let answer = self.send(Method::GET, &path_of("blobs", &layer.digest)?, deadline);
        let answer = answer.map_err(|error| absent(error, &format!("layer {}", layer.digest)))?;
        match Blob::copy(answer, "the layer", most_mib, folder)? {
            blob if blob.size < layer.size => Err(Error::damaged("the layer ends too early")),
            blob => blob.checked("the layer", &layer.digest),
        }
    }

    pub(super) fn small_layer(
        &self,
        layer: &Descriptor,
        deadline: &Deadline,
    ) -> Result<Vec<u8>, Error> {
        let bytes = self.json_at(&path_of("blobs", &layer.digest)?, deadline)?;
        check_digest(&*bytes, "a signature", &layer.digest).map(|()| bytes)
    }

    fn json_at(&self, path: &str, deadline: &Deadline) -> Result<Vec<u8>, Error> {
        self.send(Method::GET, path, deadline)?.bytes("a manifest or signature", MOST_MIB_OF_JSON)
    }

    /// Starts afresh after a failure, so that a registry may change its scheme or its login.
    fn send(&self, method: Method, path: &str, deadline: &Deadline) -> Result<Answer, Error> {
        let mut session = self.session.lock().clone();
        let answer = self.send_in(&mut session, method, path, deadline);
        let is_sound = matches!(answer, Ok(_) | Err(Error::NotFound | Error::Throttled(..)));
        *self.session.lock() = if is_sound { session } else { Session::default() };
        answer
    }

    fn send_in(
        &self,
        session: &mut Session,
        method: Method,
        path: &str,
        deadline: &Deadline,
    ) -> Result<Answer, Error> {
        let exchange = |session: &Session| {
            let request =
                |at: &Remote| Ok(http::request(at, method.clone(), "")?.header(ACCEPT, MANIFESTS));
            http::exchange(&self.remote(session, path)?, request, Ok, deadline)
        };
        if session.expires.is_some_and(|time| time <= Instant::now()) {
            self.log_in(session, deadline)?;
        }
        let (mut at, mut answer) = match exchange(session) {
            Err(Error::Unreachable(why))
                if self.target.may_use_http
                    && !session.uses_http
                    && !why.contains("certificate") =>
            {
                session.uses_http = true;
                exchange(session)?
            }
            Err(Error::Unreachable(why)) if why.contains("InvalidContentType") => {
                return Err(Error::Unreachable(
                    "it speaks plain HTTP, which needs spec.insecure".into(),
                ));
            }
            outcome => outcome?,
        };
        // A host that we were redirected to could name any place for the password to go.
        let is_own = at.url().origin() == self.remote(session, "")?.url().origin();
        let is_refused = answer.status() == StatusCode::UNAUTHORIZED
            || (answer.status() == StatusCode::FORBIDDEN && session.challenge.is_some());
        if is_own && is_refused {
            session.challenge =
                answer.header(WWW_AUTHENTICATE).and_then(challenge).or(session.challenge.take());
            self.log_in(session, deadline)?;
            (at, answer) = exchange(session)?;
        }
        // A token that was given to nobody in particular is no credential to its user.
        answer.successful(&if is_own {
            at.with_credentials(self.target.login.credentials.clone())
        } else {
            at
        })
    }

    fn remote(&self, session: &Session, path: &str) -> Result<Remote, Error> {
        let Target { name, tls, proxy, .. } = &self.target;
        let scheme = if session.uses_http { "http" } else { "https" };
        let access = Access {
            credentials: session.credentials.clone(),
            tls: tls.clone(),
            proxy: proxy.clone(),
        };
        Remote::new(&format!("{scheme}://{}/v2/{}/{path}", name.host, name.path), access)
    }

    fn log_in(&self, session: &mut Session, deadline: &Deadline) -> Result<(), Error> {
        (session.credentials, session.expires) =
            match (&session.challenge, &self.target.login.credentials) {
                (_, token @ Credentials::Bearer(_)) => (token.clone(), None),
                (Some(Challenge::Bearer { realm, service }), _) => self
                    .token(session, realm, service.as_deref(), deadline)
                    .map_err(|error| error.within("its token service"))?,
                (_, credentials) => (credentials.clone(), None),
            };
        Ok(())
    }

    fn token(
        &self,
        session: &Session,
        realm: &str,
        service: Option<&str>,
        deadline: &Deadline,
    ) -> Result<(Credentials, Option<Instant>), Error> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
            expires_in: Option<u32>,
        }
        let Target { name, login, may_use_http, .. } = &self.target;
        let is_safe =
            |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && *may_use_http);
        let realm = Url::parse(realm).ok().filter(is_safe);
        let realm = realm
            .ok_or_else(|| Error::Authentication("its address is not an https:// URL".into()))?;
        let realm =
            self.remote(session, "")?.at(realm)?.with_credentials(login.credentials.clone());
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("scope", &format!("repository:{}:pull", name.path));
        form.extend_pairs(service.map(|service| ("service", service)));
        let answer = match &login.refresh_token {
            Some(token) => {
                form.extend_pairs([
                    ("grant_type", "refresh_token"),
                    ("client_id", "holdfast"),
                    ("refresh_token", token),
                ]);
                let request =
                    http::request(&realm.with_credentials(Credentials::None), Method::POST, "")?;
                let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
                Answer::to(request.body(form.finish()), deadline)?.successful(&realm)?
            }
            None => {
                let mut url = realm.url().clone();
                url.query_pairs_mut()
                    .extend_pairs(url::form_urlencoded::parse(form.finish().as_bytes()));
                http::download(&realm.at(url)?, deadline)?
            }
        };
        let grant: Grant = parse("the answer", &answer.bytes("the token", 1)?)?;
        let token = grant.token.filter(|it| !it.is_empty()).or(grant.access_token);
        let token = token.ok_or_else(|| Error::Authentication("it gave no token".into()))?;
        let expires =
            grant.expires_in.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
        Ok((Credentials::Bearer(token), expires))
    }
}

fn challenge(header: &str) -> Option<Challenge> {
    let all = http_auth::ChallengeParser::new(header).map_while(Result::ok);
    let known = all.filter_map(|it| {
        let value = |key: &str| {
            it.params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(key))
                .map(|(_, it)| it.to_unescaped())
        };
        match it.scheme.to_lowercase().as_str() {
            "basic" => Some(Challenge::Basic),
            "bearer" => {
                Some(Challenge::Bearer { realm: value("realm")?, service: value("service") })
            }
            _ => None,
        }
    });
    known.min_by_key(|it| matches!(it, Challenge::Basic))
}

/// A manifest may name any text as a digest.
fn path_of(sort: &str, digest: &str) -> Result<String, Error> {
    match is_digest(digest) {
        true => Ok(format!("{sort}/{digest}")),
        false => Err(Error::damaged("a digest is not sha256, sha384 or sha512")),
    }
}

fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes)
        .map_err(|_| Error::Server(format!("{what} is not the JSON of a registry")))
}

fn absent(error: Error, what: &str) -> Error {
    if let Error::NotFound = error { Error::Server(format!("there is no {what}")) } else { error }
}

//! Lists and reads the objects of a bucket. Every call blocks.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use reqwest::header::ETAG;
use reqwest::{Method, StatusCode};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use url::Url;

use crate::artifact::{Blob, Budget, MOST_MIB_PACKED};
use crate::net::http::{self, Answer};
use crate::net::{Access, Deadline, Error, Remote};

const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);
const MOST_MIB_OF_A_PAGE: u64 = 16;
const USUAL_REGION: &str = "us-east-1";

/// A bucket, and all that it takes to reach it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bucket {
    pub endpoint: Url,
    pub name: String,
    /// Without one, the server is asked.
    pub region: Option<String>,
    /// The access key and the secret key.
    pub keys: Option<(String, String)>,
    pub access: Access,
}

pub struct Listing {
    pub region: String,
    pub objects: BTreeMap<String, Entry>,
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    /// Without its quotes.
    pub etag: String,
    pub size: u64,
}

impl Bucket {
    /// `region` is what an earlier listing found.
    pub fn list(
        &self,
        prefix: &str,
        region: Option<&str>,
        deadline: &Deadline,
    ) -> Result<Listing, Error> {
        let region = self.region.as_deref().or(region).unwrap_or(USUAL_REGION).into();
        let (mut listing, mut budget) =
            (Listing { region, objects: BTreeMap::new() }, Budget::default());
        let (credentials, mut next, mut may_move) =
            (self.credentials(), None::<String>, self.region.is_none());
        loop {
            let bucket = self.in_region(&listing.region)?;
            let mut action = bucket.list_objects_v2(credentials.as_ref());
            action.with_prefix(prefix);
            next.iter().for_each(|token| action.with_continuation_token(token.clone()));
            let answer = self.send(action.sign(SIGNATURE_LIFETIME), deadline)?;
            let elsewhere = answer.header("x-amz-bucket-region").filter(|it| *it != listing.region);
            if let Some(region) =
                elsewhere.filter(|it| may_move && is_name(it) && !answer.status().is_success())
            {
                (listing.region, may_move) = (region.into(), false);
                continue;
            }
            let page =
                self.successful(answer)?.bytes("a page of the listing", MOST_MIB_OF_A_PAGE)?;
            // Any other XML would be read as an empty bucket.
            let page =
                Some(String::from_utf8_lossy(&page)).filter(|it| it.contains("<ListBucketResult"));
            let is_partial = page.as_ref().is_some_and(|it| it.contains("<IsTruncated>true"));
            let page = page.and_then(|it| ListObjectsV2::parse_response(&it).ok());
            let page = page.filter(|it| !is_partial || it.next_continuation_token.is_some());
            let page =
                page.ok_or_else(|| Error::Server("the answer is not a listing of S3".into()))?;
            for object in page.contents {
                budget.spend("")?;
                let etag =
                    object.etag.ok_or_else(|| Error::Server("the listing has no ETags".into()))?;
                let entry = Entry {
                    etag: etag.trim_matches('"').into(),
                    size: object.size.unwrap_or_default(),
                };
                listing.objects.insert(object.key, entry);
            }
            next = page.next_continuation_token;
            if next.is_none() {
                return Ok(listing);
            }
        }
    }

    /// It fails if the object is not as it was `listed`.
    pub fn get(
        &self,
        key: &str,
        listed: Option<&Entry>,
        region: &str,
        folder: &Path,
        deadline: &Deadline,
    ) -> Result<Blob, Error> {
        let url = self
            .in_region(region)?
            .get_object(self.credentials().as_ref(), key)
            .sign(SIGNATURE_LIFETIME);
        let answer = self.successful(self.send(url, deadline)?)?;
        let sent = answer.header(ETAG).map(|it| it.trim_start_matches("W/").trim_matches('"'));
        if listed.zip(sent).is_some_and(|(listed, sent)| listed.etag != sent) {
            return Err(Error::Server("it changed while the bucket was being read".into()));
        }
        match Blob::copy(answer, "it", MOST_MIB_PACKED, folder)? {
            blob if listed.is_some_and(|it| blob.size < it.size) => {
                Err(Error::damaged("it does not have the size that the listing gives"))
            }
            blob => Ok(blob),
        }
    }

    fn credentials(&self) -> Option<Credentials> {
        self.keys.as_ref().map(|(access, secret)| Credentials::new(access, secret))
    }

    fn in_region(&self, region: &str) -> Result<rusty_s3::Bucket, Error> {
        let invalid = |error: &dyn fmt::Display| {
            Error::Invalid(format!("the endpoint is not valid: {error}"))
        };
        let (mut endpoint, host) =
            (self.endpoint.clone(), self.endpoint.host_str().unwrap_or_default());
        if host == "s3.amazonaws.com" && region != USUAL_REGION {
            endpoint
                .set_host(Some(&format!("s3.{region}.amazonaws.com")))
                .map_err(|it| invalid(&it))?;
        }
        let is_by_host = [".amazonaws.com", ".aliyuncs.com"].iter().any(|it| host.ends_with(it));
        let style = if is_by_host && !self.name.contains('.') {
            UrlStyle::VirtualHost
        } else {
            UrlStyle::Path
        };
        rusty_s3::Bucket::new(endpoint, style, self.name.clone(), region.to_owned())
            .map_err(|it| invalid(&it))
    }

    fn send(&self, url: Url, deadline: &Deadline) -> Result<Answer, Error> {
        let (remote, get) = (Remote::new(url.as_str(), self.access.clone())?, |at: &Remote| {
            http::request(at, Method::GET, "")
        });
        Ok(http::exchange(&remote, get, Ok, deadline)?.1)
    }

    /// Of a refusal only the code is quoted: the rest repeats the request.
    fn successful(&self, answer: Answer) -> Result<Answer, Error> {
        let status = answer.status();
        if status.is_success() || status == StatusCode::TOO_MANY_REQUESTS {
            return answer.successful(&Remote::new(self.endpoint.as_str(), Access::default())?);
        }
        let body = String::from_utf8_lossy(&answer.bytes("the answer", 1)?).into_owned();
        let code = body
            .split_once("<Code>")
            .and_then(|(_, rest)| rest.split_once('<'))
            .map(|(code, _)| code);
        let code = code.filter(|code| is_name(code)).map_or(status.to_string(), String::from);
        Err(match (status, &self.keys) {
            (StatusCode::FORBIDDEN, None) => {
                Error::Authentication(format!("the server wants credentials ({code})"))
            }
            (StatusCode::FORBIDDEN, _) => {
                Error::Authentication(format!("the server refused the credentials ({code})"))
            }
            _ if code == "NoSuchKey" => Error::NotFound,
            _ => Error::Server(format!("the server answered {code}")),
        })
    }
}

/// Whether it can be a bucket's or a region's, and so changes nothing else in a URL.
pub fn is_name(text: &str) -> bool {
    text.len() <= 255
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.endpoint, self.name)
    }
}

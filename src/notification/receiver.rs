//! Whether a request to a Receiver is genuine, and which objects it is for.

use aws_lc_rs::{constant_time, hmac};
use http::HeaderMap;
use serde_json::{Value, json};

use crate::api::receiver::Spec;
use crate::health::Expression;
use crate::manifest::{Digest, NamespacedName};

pub const PATH_PREFIX: &str = "/hook/";

/// How a type of sender shows who it is, beyond knowing the path.
#[derive(Clone, Copy)]
enum Proof {
    None,
    /// The body is JSON.
    Json,
    CdEvent,
    /// The token itself, in this header.
    Token(&'static str),
    /// An HMAC of the body, in the first of these headers that is there.
    Signature(&'static [&'static str]),
}

const HUB: Proof = Proof::Signature(&["X-Hub-Signature-256", "X-Hub-Signature"]);

/// Each type, with the header that names its event.
const TYPES: [(&str, Proof, Option<&str>); 11] = [
    ("generic", Proof::None, None),
    ("generic-hmac", Proof::Signature(&["X-Signature"]), None),
    ("github", HUB, Some("X-GitHub-Event")),
    ("bitbucket", HUB, Some("X-Event-Key")),
    ("gitlab", Proof::Token("X-Gitlab-Token"), Some("X-Gitlab-Event")),
    ("harbor", Proof::Token("Authorization"), None),
    ("nexus", Proof::Signature(&["X-Nexus-Webhook-Signature"]), None),
    ("dockerhub", Proof::Json, None),
    ("quay", Proof::Json, None),
    ("acr", Proof::Json, None),
    ("cdevents", Proof::CdEvent, Some("Ce-Type")),
];

/// A Receiver's spec, checked.
pub struct Rules<'a> {
    spec: &'a Spec,
    proof: Proof,
    event_header: Option<&'static str>,
    common_filter: Option<Expression>,
    /// One for each of its resources.
    filters: Vec<Option<Expression>>,
}

/// The token is as the Secret has it, with any line break, or the address would not be Flux's.
pub fn path(token: &[u8], key: &NamespacedName) -> String {
    format!(
        "{PATH_PREFIX}{}",
        Digest::of([token, key.name.as_bytes(), key.namespace.as_bytes()].concat()).hex()
    )
}

impl<'a> Rules<'a> {
    pub fn new(spec: &'a Spec) -> Result<Self, String> {
        let &(_, proof, event_header) = TYPES.iter().find(|(name, ..)| *name == spec.kind).ok_or_else(|| {
            format!("spec.type: {} is not supported: use one of {}, or keep notification-controller", spec.kind, TYPES.map(|it| it.0).join(", "))
        })?;
        let compile = |field: String, text: &Option<String>| {
            let given = text.as_deref().filter(|it| !it.trim().is_empty());
            given.map(Expression::compile).transpose().map_err(|why| format!("spec.{field}: {why}"))
        };
        let filters = spec
            .resources
            .iter()
            .enumerate()
            .map(|(index, it)| compile(format!("resources[{index}].filter"), &it.filter));
        let filters = filters.collect::<Result<_, _>>()?;
        Ok(Self {
            spec,
            proof,
            event_header,
            common_filter: compile("resourceFilter".into(), &spec.resource_filter)?,
            filters,
        })
    }

    /// The error is for the sender, and quotes nothing.
    pub fn admit(&self, headers: &HeaderMap, body: &[u8], token: &[u8]) -> Result<(), String> {
        let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok());
        // A sender is often given the token without the line break that a file adds.
        let tokens = [token, token.trim_ascii()];
        let (holds, complaint) = match self.proof {
            Proof::None => (true, String::new()),
            Proof::Json => (payload(body).is_object(), "the body is not a JSON object".into()),
            Proof::CdEvent => (is_cd_event(&payload(body)), "the body is not a CDEvent".into()),
            Proof::Token(name) => (
                header(name).is_some_and(|sent| tokens.iter().any(|token| is_token(sent, token))),
                format!("{name} is not the Receiver's token"),
            ),
            Proof::Signature(names) => (
                names
                    .iter()
                    .find_map(|name| header(name))
                    .is_some_and(|sent| tokens.iter().any(|token| is_signature(sent, body, token))),
                format!(
                    "{} is not a signature of the body with the Receiver's token",
                    names.join(" or ")
                ),
            ),
        };
        let is_listed = |name: &&str| {
            self.spec
                .events
                .iter()
                .any(|it| header(name).is_some_and(|sent| sent.eq_ignore_ascii_case(it)))
        };
        match self.event_header.filter(|name| !self.spec.events.is_empty() && !is_listed(name)) {
            _ if !holds => Err(complaint),
            Some(name) => {
                Err(format!("the event in {name} is not among the Receiver's spec.events"))
            }
            None => Ok(()),
        }
    }

    /// Whether `object`, which the resource at `index` names, passes the filters.
    pub fn chooses(&self, index: usize, request: &Value, object: &Value) -> Result<bool, String> {
        for filter in self.common_filter.iter().chain(self.filters.get(index).into_iter().flatten())
        {
            if !filter
                .holds(&json!({"req": request, "res": object}))
                .map_err(|why| format!("its filter failed: {why}"))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// GitHub sends its JSON as the field of a form, unless it is told otherwise. Null for any other body.
pub fn payload(body: &[u8]) -> Value {
    let in_form =
        || url::form_urlencoded::parse(body).find(|(key, _)| key == "payload")?.1.parse().ok();
    serde_json::from_slice(body).ok().or_else(in_form).unwrap_or_default()
}

pub fn is_token(sent: &str, token: &[u8]) -> bool {
    !token.is_empty() && constant_time::verify_slices_are_equal(sent.as_bytes(), token).is_ok()
}

/// `ALGORITHM=HEX`, or the bare digits, whose number then tells the algorithm.
pub fn is_signature(sent: &str, body: &[u8], token: &[u8]) -> bool {
    let (name, digits) = sent.split_once('=').unwrap_or(("", sent));
    let algorithm = match (name, digits.len()) {
        ("sha1" | "", 40) => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        ("sha256" | "", 64) => hmac::HMAC_SHA256,
        ("sha512", 128) => hmac::HMAC_SHA512,
        _ => return false,
    };
    !token.is_empty()
        && hex::decode(digits)
            .is_ok_and(|it| hmac::verify(&hmac::Key::new(algorithm, token), body, &it).is_ok())
}

fn is_cd_event(body: &Value) -> bool {
    let context = &body["context"];
    ["id", "source", "timestamp"].iter().all(|field| context[field].is_string())
        && context["type"].as_str().is_some_and(|it| it.starts_with("dev.cdevents"))
        && body["subject"]["id"].is_string()
}

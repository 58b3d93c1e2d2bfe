//! Whether holdfast can serve each Alert, Provider and Receiver.

use std::sync::Arc;

use serde_json::Value;

use super::{Finding, Verdict};
use crate::api::{Alert, Kind, Object, Provider, Receiver};
use crate::cluster::{Client, Error, Filter, Resource};
use crate::manifest::text;
use crate::notification::receiver::Rules;
use crate::notification::{Matcher, Settings};
use crate::view::notifications::kinds;

/// Also gives the kinds for which notification-controller must stay.
pub async fn check(client: &Client) -> Result<(Vec<Finding>, Vec<Resource>), Error> {
    let (mut findings, mut unserved) = (Vec::new(), Vec::new());
    for resource in kinds() {
        let listed = match client.list(&resource, &Filter::default()).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => None,
            listed => Some(listed?),
        };
        let mut serves_all = listed.is_some();
        for object in listed.iter().flatten() {
            let (meta, fault) = (&object["metadata"], fault(&resource.kind, object)?);
            let id = resource.at(text(&meta["namespace"]), text(&meta["name"])).id();
            serves_all &= fault.is_none();
            let verdict = if fault.is_none() { Verdict::Supported } else { Verdict::Stays };
            findings.push(Finding { id, verdict, details: fault.into_iter().collect() });
        }
        unserved.extend((!serves_all).then_some(resource));
    }
    Ok((findings, unserved))
}

fn fault(kind: &str, object: &Value) -> Result<Option<String>, Error> {
    Ok(match kind {
        Alert::KIND => {
            let alert = Arc::new(Object::<Alert>::decode(object)?);
            let mut sources = alert.spec.iter().flat_map(|it| &it.event_sources);
            let image = sources.find(|it| it.kind.starts_with("Image"));
            let unheard = image.map(|it| format!("holdfast gets no events of an {}", it.kind));
            Matcher::new(&alert, false).err().or(unheard)
        }
        Provider::KIND => Settings::new(&Arc::new(Object::decode(object)?)).err(),
        _ => Object::<Receiver>::decode(object)?
            .spec
            .and_then(|spec| Rules::new(&spec).map(drop))
            .err(),
    })
}

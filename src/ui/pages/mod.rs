//! A file for each screen. `render` reads, and the rest make HTML of what it has read.

mod dependencies;
mod fleet;
mod migrations;
mod overview;
mod owner;
mod plans;
mod sources;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::layout::{Fault, Page};
use super::route::{Kind, Route, Screen, Section, Subject};
use super::viewer::Session;
use crate::api::Plan;
use crate::changeset::Owner;
use crate::cluster::{Address, Client, Filter, Resource};
use crate::delivery::OwnerObject;
use crate::diagnosis::{events_about, unread};
use crate::node_upgrade::PLAN_LABEL;
use crate::sync::record;
use crate::view::View;
use crate::view::live::{Live, Snapshot};
use crate::view::sources::Source;

/// Each owner in a tree takes several requests. The others have a link to their own page.
const MOST_CHILDREN: usize = 10;

/// What a page was made of, so that a change to it is heard of.
#[derive(Default)]
pub struct Inputs {
    pub overview: Option<(Arc<Live>, watch::Receiver<u64>)>,
    /// The most important first.
    pub watches: Vec<(Resource, Filter)>,
}

impl Inputs {
    fn watch(&mut self, address: &Address) {
        self.watches.push((
            address.resource.clone(),
            Filter::named(&address.name).within(&address.namespace),
        ));
    }
}

pub async fn render(session: &Session, route: &Route) -> (Result<Page, Fault>, Inputs) {
    let (mut inputs, unread) = (Inputs::default(), Mutex::new(BTreeSet::new()));
    let view =
        View { client: &session.client, warn: &|line| _ = unread.lock().insert(line.to_owned()) };
    let page = read(session, &view, route, &mut inputs).await;
    (page.map(|page| Page { unread: unread.into_inner(), ..page }), inputs)
}

async fn read(
    session: &Session,
    view: &View<'_>,
    route: &Route,
    inputs: &mut Inputs,
) -> Result<Page, Fault> {
    let scope = session.scope(route.namespace());
    let of_overview = |snapshot: &Snapshot| match &route.screen {
        Screen::Section(Section::Dependencies) => {
            Ok(dependencies::page(&snapshot.overview, route, &scope))
        }
        Screen::Section(Section::Fleets) => Ok(fleet::all(&snapshot.overview, route)),
        Screen::Section(Section::Sources) => Ok(sources::all(&snapshot.overview, route)),
        Screen::Section(Section::Migrations) => Ok(migrations::page(&snapshot.migrations, route)),
        Screen::One(set) => fleet::one(&snapshot.overview, set).ok_or_else(|| absent(set)),
        _ => Ok(overview::page(snapshot, route, &scope)),
    };
    match &route.screen {
        Screen::Section(Section::Plans) => read_plans(view, &scope, inputs).await,
        Screen::One(subject @ Subject { kind: Kind::Owner(kind), key }) => {
            read_owner(view, subject, Owner { kind: *kind, key: key.clone() }, inputs).await
        }
        Screen::One(subject @ Subject { kind: Kind::Source(kind), .. }) => {
            let object = watched(view, subject, inputs).await?;
            Ok(sources::one(subject, &Source::of(*kind, &object), &view.events(&object).await))
        }
        _ => {
            let live = session.live(&scope)?;
            inputs.overview = Some((live.clone(), live.changes()));
            match live.snapshot(route.screen != Screen::Section(Section::Overview)).await {
                Ok(snapshot) => {
                    snapshot.unread.iter().for_each(|line| (view.warn)(line));
                    of_overview(&snapshot)
                }
                Err(error) if error.is_not_found() => Ok(overview::not_installed()),
                Err(error) if error.is_forbidden() => Ok(overview::ask_for_a_namespace(&scope)),
                Err(error) => Err(error.into()),
            }
        }
    }
}

pub async fn find(client: &Client, subject: &Subject) -> Result<Value, Fault> {
    client.get(&subject.address()).await?.ok_or_else(|| absent(subject))
}

fn absent(subject: &Subject) -> Fault {
    let title = format!("There is no {} {}", subject.kind.name(), subject.key);
    Fault::new(StatusCode::NOT_FOUND, title, "It has been deleted, or has yet to be created.")
        .with_link(
            "Go to the overview",
            Section::Overview.route().with("ns", &subject.key.namespace).href(),
        )
}

async fn watched(view: &View<'_>, subject: &Subject, inputs: &mut Inputs) -> Result<Value, Fault> {
    inputs.watch(&subject.address());
    let object = find(view.client, subject).await?;
    inputs.watches.push((Resource::EVENT, events_about(&object)));
    Ok(object)
}

async fn read_owner(
    view: &View<'_>,
    subject: &Subject,
    owner: Owner,
    inputs: &mut Inputs,
) -> Result<Page, Fault> {
    let value = watched(view, subject, inputs).await?;
    let (object, id) = (OwnerObject::decode_as(owner.kind, &value)?, owner.id());
    let opened = Cell::new(0);
    let descends = |_: &_| opened.replace(opened.get() + 1) < MOST_CHILDREN;
    let (summary, tree, events, history, watches) = tokio::join!(
        view.owner(owner.clone()),
        view.tree_through(&id, &value, &descends),
        view.events(&value),
        view.history(&object),
        view.watches_of(&object)
    );
    let summary = summary?.ok_or_else(|| absent(subject))?;
    inputs.watch(&record::address(&owner));
    object.source().iter().for_each(|source| inputs.watch(&source.address()));
    let root = summary.root_cause.as_ref().and_then(|it| it.owners.last());
    root.iter().for_each(|it| inputs.watch(&Resource::from(it.kind).named(&it.key)));
    inputs.watches.extend(watches);
    let history = history.inspect_err(|error| {
        (view.warn)(&unread("Histories, which are Secrets,", &id.namespace, error))
    });
    summary.causes.iter().flat_map(|it| &it.unread).for_each(|line| (view.warn)(line));
    Ok(owner::page(&summary, &tree, &events, history.ok().as_deref()))
}

async fn read_plans(view: &View<'_>, scope: &str, inputs: &mut Inputs) -> Result<Page, Fault> {
    inputs.watches = vec![
        (Resource::of::<Plan>(), Filter::default().within(scope)),
        (Resource::JOB, Filter::labelled(PLAN_LABEL).within(scope)),
        (Resource::NODE, Filter::default()),
    ];
    let plans = view.plans(scope, None).await?;
    plans.iter().flat_map(|it| &it.causes.unread).for_each(|line| (view.warn)(line));
    Ok(plans::page(&plans))
}

//! The addresses of the page, read and written.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::form_urlencoded;

use crate::api::{KustomizationSet, SourceKind};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::{Address, Resource};
use crate::manifest::{NamespacedName, ObjectId};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub screen: Screen,
    pub query: Fields,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Screen {
    Section(Section),
    One(Subject),
    Action(Subject, Action),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Overview,
    Dependencies,
    Fleets,
    Sources,
    Migrations,
    Plans,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Reconcile,
    Pause,
    Resume,
    Approve,
    Rollback,
}

/// What has a page of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub kind: Kind,
    pub key: NamespacedName,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Owner(OwnerKind),
    Set,
    Source(SourceKind),
}

/// Of a query or a form. An empty one is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(BTreeMap<String, String>);

impl Section {
    pub const ALL: [Self; 6] = [
        Self::Overview,
        Self::Dependencies,
        Self::Fleets,
        Self::Sources,
        Self::Migrations,
        Self::Plans,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Dependencies => "Dependencies",
            Self::Fleets => "Fleets",
            Self::Sources => "Sources",
            Self::Migrations => "Migrations",
            Self::Plans => "Plans",
        }
    }

    fn segment(self) -> String {
        if self == Self::Overview { String::new() } else { self.title().to_lowercase() }
    }

    pub fn route(self) -> Route {
        Route { screen: Screen::Section(self), query: Fields::default() }
    }
}

impl Action {
    const ALL: [Self; 5] =
        [Self::Reconcile, Self::Pause, Self::Resume, Self::Approve, Self::Rollback];

    /// That of its command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reconcile => "reconcile",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Approve => "approve",
            Self::Rollback => "rollback",
        }
    }
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        OwnerKind::ALL
            .map(Self::Owner)
            .into_iter()
            .chain([Self::Set])
            .chain(SourceKind::ALL.map(Self::Source))
    }

    pub fn resource(self) -> Resource {
        match self {
            Self::Owner(kind) => kind.into(),
            Self::Set => Resource::of::<KustomizationSet>(),
            Self::Source(kind) => kind.into(),
        }
    }

    pub fn name(self) -> String {
        self.resource().kind.into()
    }
}

impl Subject {
    pub fn of(id: &ObjectId) -> Option<Self> {
        let kind = Kind::all().find(|kind| {
            let resource = kind.resource();
            id.is(&resource.group, &resource.kind)
        })?;
        Some(Self { kind, key: id.namespaced_name() })
    }

    pub fn address(&self) -> Address {
        self.kind.resource().named(&self.key)
    }

    pub fn href(&self) -> String {
        Route::of(self).href()
    }

    pub fn action(&self, action: Action) -> Route {
        Route { screen: Screen::Action(self.clone(), action), query: Fields::default() }
    }

    /// As a command takes it.
    pub fn argument(&self) -> String {
        self.kind.resource().argument(&self.key.name)
    }

    pub fn command(&self, verb: &str) -> String {
        format!("holdfast {verb} {} -n {}", self.argument(), self.key.namespace)
    }

    fn path(&self) -> String {
        let [namespace, name] =
            [&self.key.namespace, &self.key.name].map(|it| utf8_percent_encode(it, ESCAPED));
        format!("{}/{namespace}/{name}", self.kind.name().to_lowercase())
    }
}

impl From<Owner> for Subject {
    fn from(Owner { kind, key }: Owner) -> Self {
        Self { kind: Kind::Owner(kind), key }
    }
}

impl Route {
    pub fn of(subject: &Subject) -> Self {
        Self { screen: Screen::One(subject.clone()), query: Fields::default() }
    }

    pub fn parse(href: &str) -> Option<Self> {
        let (path, query) = href.split_once('?').unwrap_or((href, ""));
        let subject = |kind: &str, namespace, name| {
            let kind = Kind::all().find(|it| it.name().eq_ignore_ascii_case(kind))?;
            let [namespace, name] =
                [namespace, name].map(|it| percent_decode_str(it).decode_utf8_lossy());
            (!namespace.is_empty() && !name.is_empty())
                .then(|| Subject { kind, key: NamespacedName::new(&namespace, &name) })
        };
        let screen =
            match Vec::from_iter(path.trim_start_matches("./").trim_matches('/').split('/'))[..] {
                [section] => {
                    Screen::Section(Section::ALL.into_iter().find(|it| it.segment() == section)?)
                }
                [kind, namespace, name] => Screen::One(subject(kind, namespace, name)?),
                [kind, namespace, name, action] => Screen::Action(
                    subject(kind, namespace, name)?,
                    Action::ALL.into_iter().find(|it| it.name() == action)?,
                ),
                _ => return None,
            };
        Some(Self { screen, query: Fields::parse(query.as_bytes()) })
    }

    /// Relative to the page's base.
    pub fn href(&self) -> String {
        let path = match &self.screen {
            Screen::Section(section) => section.segment(),
            Screen::One(subject) => subject.path(),
            Screen::Action(subject, action) => format!("{}/{}", subject.path(), action.name()),
        };
        match form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query.0).finish() {
            query if query.is_empty() => format!("./{path}"),
            query => format!("./{path}?{query}"),
        }
    }

    /// The same with another value of one field, from the first page on.
    pub fn with(&self, field: &str, value: &str) -> Self {
        let mut route = self.clone();
        route.query.0.retain(|name, _| name != "page" && name != field);
        route.query.0.extend((!value.is_empty()).then(|| (field.into(), value.into())));
        route
    }

    /// The one that it is about.
    pub fn namespace(&self) -> Option<&str> {
        match &self.screen {
            Screen::Section(_) => self.query.get("ns"),
            Screen::One(subject) | Screen::Action(subject, _) => Some(&subject.key.namespace),
        }
    }

    pub fn section(&self) -> Section {
        match &self.screen {
            Screen::Section(section) => *section,
            Screen::One(subject) | Screen::Action(subject, _) => match subject.kind {
                Kind::Owner(_) => Section::Overview,
                Kind::Set => Section::Fleets,
                Kind::Source(_) => Section::Sources,
            },
        }
    }
}

impl Fields {
    pub fn parse(text: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(text)
            .map(|(name, value)| (name.into(), value.trim().to_owned()));
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_it_was_written_whatever_the_name() {
        let subjects = Kind::all()
            .map(|kind| Subject { kind, key: NamespacedName::new("a", "b/../\"<c>?#%") });
        let of_subjects = subjects.flat_map(|it| {
            Action::ALL.map(|action| it.action(action)).into_iter().chain([Route::of(&it)])
        });
        for route in
            of_subjects.chain(Section::ALL.map(Section::route)).map(|it| it.with("q", "a&b=c d"))
        {
            assert_eq!(Route::parse(&route.href()), Some(route));
        }
        for path in ["/nothing", "/secret/a/b", "/kustomization//b", "/kustomization/a/b/delete"] {
            assert_eq!(Route::parse(path), None, "{path}");
        }
    }
}

//! The client's side of `git upload-pack`, in version 2 of the protocol and in the original one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, Cursor, Read, Write};
use std::iter::empty;
use std::rc::Rc;

use gix_protocol::Command;
use gix_protocol::fetch::Arguments;
use gix_protocol::handshake::{Ref, refs};
use gix_protocol::transport::client::blocking_io::{Transport as _, TransportV2Ext as _};
use gix_protocol::transport::client::{Capabilities, git};
use gix_protocol::transport::packetline::blocking_io::StreamingPeekableIter;
use gix_protocol::transport::packetline::{self, BandRef};
use gix_protocol::transport::{Protocol, Service};

use super::transport::{self, Transport};
use super::{Deadline, Error, Id, Remote};

const MOST_LISTED_BYTES: usize = 128_000_000;
/// What a fetch asks for, where the server offers it.
const FEATURES: [&str; 7] = [
    "thin-pack",
    "ofs-delta",
    "shallow",
    "side-band",
    "side-band-64k",
    "multi_ack",
    "multi_ack_detailed",
];

/// Where a reference points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tip {
    pub id: Id,
    /// The commit, if `id` is an annotated tag.
    pub peeled: Option<Id>,
}

pub type Refs = BTreeMap<String, Tip>;

pub enum History {
    /// Only the wanted commits, less what they share with one that is here already.
    Latest {
        have: Option<Id>,
    },
    Whole,
}

/// Connects when it is first needed, so that a poll and the fetch after it share a connection.
pub struct Session<'a> {
    pub(super) remote: &'a Remote,
    pub(super) deadline: &'a Deadline,
    connection: Option<Connection>,
}

impl<'a> Session<'a> {
    pub fn new(remote: &'a Remote, deadline: &'a Deadline) -> Self {
        Self { remote, deadline, connection: None }
    }

    fn connection(&mut self) -> Result<Connection, Error> {
        match self.connection.take() {
            Some(connection) => Ok(connection),
            None => Connection::greet(transport::connect(self.remote, self.deadline)?),
        }
    }

    /// The references whose names begin with one of `prefixes`.
    pub(super) fn refs(&mut self, prefixes: &[String]) -> Result<Refs, Error> {
        let mut connection = self.connection()?;
        let mut refs = match &connection.greeted_with {
            Some(refs) => refs.clone(),
            None if prefixes.is_empty() => Refs::new(),
            None => connection.list(prefixes)?,
        };
        refs.retain(|name, _| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self.connection = Some(connection);
        Ok(refs)
    }

    /// The branches and tags whose history may hold `commit`, if the server gives it out no other
    /// way. That is so only in the original protocol, and there by default.
    pub(super) fn detour_to(&mut self, commit: Id) -> Result<Option<Vec<Id>>, Error> {
        let connection = self.connection()?;
        let connection = self.connection.insert(connection);
        let Some(refs) = &connection.greeted_with else { return Ok(None) };
        if connection.capabilities.contains("allow-reachable-sha1-in-want")
            || refs.values().any(|tip| tip.id == commit)
        {
            return Ok(None);
        }
        let is_plain =
            |name: &str| name.starts_with("refs/heads/") || name.starts_with("refs/tags/");
        let tips: Vec<Id> =
            refs.iter().filter(|(name, _)| is_plain(name)).map(|(_, tip)| tip.id).collect();
        Ok(Some(tips).filter(|tips| !tips.is_empty()))
    }

    /// Asks for objects, and returns the pack that holds them.
    pub(super) fn fetch(&mut self, wants: &[Id], history: History) -> Result<Pack, Error> {
        self.connection()?.fetch(wants, history)
    }
}

struct Connection {
    client: git::blocking_io::Connection<Wire, Wire>,
    wire: Wire,
    version: Protocol,
    capabilities: Capabilities,
    /// The original protocol lists every reference in its greeting, and version 2 none.
    greeted_with: Option<Refs>,
}

impl Connection {
    fn greet(transport: Box<dyn Transport>) -> Result<Self, Error> {
        let wire = Wire::over(transport);
        let mut client = git::blocking_io::Connection::new(
            wire.clone(),
            wire.clone(),
            Protocol::V2,
            "",
            None::<(&str, _)>,
            git::ConnectMode::Process,
            false,
        );
        let (version, capabilities, greeted_with) = {
            let greeting =
                client.handshake(Service::UploadPack, &[]).map_err(|error| wire.explain(error))?;
            let format = greeting.capabilities.capability("object-format");
            if format.and_then(|format| format.value()).is_some_and(|name| name == "sha256") {
                return Err(Error::Server("SHA-256 repositories are not supported".into()));
            }
            // Given the capabilities, as by its own `handshake`, gix panics if `HEAD` is hidden.
            let listed = greeting.refs.map(|mut lines| {
                refs::from_v1_refs_received_as_part_of_handshake_and_capabilities(
                    &mut lines,
                    empty(),
                )
            });
            let listed = listed.transpose().map_err(|error| wire.explain(error))?;
            (greeting.actual_protocol, greeting.capabilities, listed.map(|(refs, _)| by_name(refs)))
        };
        Ok(Self { client, wire, version, capabilities, greeted_with })
    }

    fn list(&mut self, prefixes: &[String]) -> Result<Refs, Error> {
        let prefixes = prefixes.iter().map(|prefix| format!("ref-prefix {prefix}").into());
        let arguments = ["peel".into()].into_iter().chain(prefixes);
        let mut lines = self
            .client
            .invoke("ls-refs", empty::<(_, Option<&str>)>(), Some(arguments), false)
            .map_err(|error| self.wire.explain(error))?;
        refs::from_v2_refs(&mut lines).map(by_name).map_err(|error| self.wire.explain(error))
    }

    /// One round is enough: there is at most one commit to offer as common.
    fn fetch(mut self, wants: &[Id], history: History) -> Result<Pack, Error> {
        let offers = |feature| self.capabilities.contains(feature);
        let is_version_2 = self.version == Protocol::V2;
        if !(is_version_2 || offers("side-band-64k") || offers("side-band")) {
            return Err(Error::Server("the server lacks Git's capability side-band".into()));
        }
        let mut features = Command::Fetch.default_features(self.version, &self.capabilities);
        features.retain(|(name, _)| FEATURES.contains(name));
        let mut arguments = Arguments::new(self.version, features, false);
        if is_version_2 || offers("no-progress") {
            arguments.add_feature("no-progress");
        }
        wants.iter().for_each(|id| arguments.want(id));
        if let (History::Latest { have }, true) = (history, arguments.can_use_shallow()) {
            if let Some(have) = have {
                arguments.shallow(have);
                arguments.have(have);
            }
            arguments.deepen(1);
        }
        arguments
            .send(&mut self.client, true)
            .map(drop)
            .map_err(|error| self.wire.explain(error))?;
        // The pack has limits of its own.
        self.wire.0.borrow_mut().allowance = usize::MAX;
        let mut packets = StreamingPeekableIter::new(self.wire.clone(), &[], false);
        packets.fail_on_err_lines(true);
        Ok(Pack { packets, wire: self.wire, data: Cursor::default() })
    }
}

fn by_name(refs: Vec<Ref>) -> Refs {
    let tip = |reference: Ref| {
        let (name, id, peeled) = reference.unpack();
        Some((name.to_string(), Tip { id: id?.to_owned(), peeled: peeled.map(ToOwned::to_owned) }))
    };
    refs.into_iter().filter_map(tip).collect()
}

/// A transport as the reader and the writer that gix wants.
#[derive(Clone)]
struct Wire(Rc<RefCell<WireState>>);

struct WireState {
    transport: Box<dyn Transport>,
    request: Vec<u8>,
    /// How much more may be read of this answer, which gix would hold in memory at any size.
    allowance: usize,
    /// Kept here, since an error of gix does not give its cause back.
    failure: Option<Error>,
}

impl Wire {
    fn over(transport: Box<dyn Transport>) -> Self {
        let state = WireState {
            transport,
            request: Vec::new(),
            allowance: MOST_LISTED_BYTES,
            failure: None,
        };
        Self(Rc::new(RefCell::new(state)))
    }

    fn with<T>(&self, step: impl FnOnce(&mut WireState) -> Result<T, Error>) -> io::Result<T> {
        let mut state = self.0.borrow_mut();
        step(&mut state).map_err(|error| {
            state.failure = Some(error);
            io::ErrorKind::Other.into()
        })
    }

    /// Why a step of gix failed. Its own messages would quote the server at any length.
    fn explain(&self, error: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.0.borrow_mut().failure.take().unwrap_or_else(|| {
            match gix_error::Error::from_error(error).downcast_any_ref::<packetline::read::Error>()
            {
                Some(refusal) => Error::reported(&refusal.message),
                None => Error::Server("the server does not speak Git".into()),
            }
        })
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with(|state| {
            let length = state.transport.read(buffer)?;
            // A list of tags that was cut short would select an older version.
            if length == 0 && !buffer.is_empty() {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            // A line takes two reads, and a short one still takes its room in the list.
            state.allowance = state.allowance.checked_sub(length.max(64)).ok_or_else(|| {
                Error::TooLarge("the server lists more than 128 MB of references".into())
            })?;
            Ok(length)
        })
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().request.write(bytes)
    }

    /// gix flushes once, at the end of a request.
    fn flush(&mut self) -> io::Result<()> {
        self.with(|state| {
            state.allowance = MOST_LISTED_BYTES;
            state.transport.send(std::mem::take(&mut state.request))
        })
    }
}

/// The first side band of the answer to a fetch. What comes before it only acknowledges.
pub struct Pack {
    packets: StreamingPeekableIter<Wire>,
    wire: Wire,
    data: Cursor<Vec<u8>>,
}

impl BufRead for Pack {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.data.fill_buf()?.is_empty() {
            let packet = self.packets.read_line().ok_or(io::ErrorKind::UnexpectedEof)?;
            let packet = packet.map_err(|error| self.wire.explain(error))?;
            match packet.map_err(|error| self.wire.explain(error))?.decode_band() {
                Ok(BandRef::Data(data)) => self.data = Cursor::new(data.into()),
                Ok(BandRef::Error(words)) => return Err(Error::reported(words).into()),
                _ => {}
            }
        }
        self.data.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.data.consume(amount);
    }
}

impl Read for Pack {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "000eversion 2\n0000";
    const TAG: &str = "003a1111111111111111111111111111111111111111 refs/tags/v1\n";

    /// Answers with its text, whatever it is asked.
    impl Transport for Cursor<String> {
        fn send(&mut self, _: Vec<u8>) -> Result<(), Error> {
            Ok(())
        }
    }

    fn greet(text: String) -> Result<Connection, Error> {
        Connection::greet(Box::new(Cursor::new(text)))
    }

    #[test]
    fn a_bad_list_of_references_is_refused_with_its_cause() {
        let long = format!("ea60{} {}", "1".repeat(40), "n".repeat(59_955));
        for (text, cause) in [
            ("<html>".into(), "the server does not speak Git"),
            ("000cERR away".into(), "the server says: away"),
            (format!("{V2}000cERR away"), "the server says: away"),
            (format!("{V2}{TAG}"), "it ends too early"),
            (format!("{V2}{}", long.repeat(2200)), "more than 128 MB"),
            ("000eversion 2\n0019object-format=sha256\n0000".into(), "SHA-256"),
        ] {
            let error = greet(text).and_then(|mut it| it.list(&[])).unwrap_err().to_string();
            assert!(error.contains(cause), "{error} is not {cause}");
        }
    }

    #[test]
    fn a_fetch_that_the_server_gives_up_says_why() {
        for answer in ["000cERR away", "000dpackfile\n0006\x01P0009\x03away"] {
            let pack = greet(format!("{V2}{answer}")).unwrap().fetch(&[], History::Whole);
            let error = Error::from(io::copy(&mut pack.unwrap(), &mut io::sink()).unwrap_err());
            assert_eq!(error.to_string(), "the server says: away");
        }
    }
}

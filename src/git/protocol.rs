//! The client's side of `git upload-pack`, in version 2 of the protocol and in the original one.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Read};

use super::transport::{self, Transport};
use super::{Deadline, Error, Id, Remote};

const MOST_REFS: usize = 1_000_000;
const FLUSH: &[u8] = b"0000";
const DELIMITER: &[u8] = b"0001";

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
        let mut connection = self.connection()?;
        let request = connection.fetch_request(wants, history)?;
        connection.packets.transport.send(request)?;
        Ok(Pack { packets: connection.packets, position: usize::MAX })
    }
}

struct Connection {
    packets: Packets,
    capabilities: HashSet<String>,
    /// The original protocol lists every reference in its greeting, and version 2 none.
    greeted_with: Option<Refs>,
}

impl Connection {
    fn greet(transport: Box<dyn Transport>) -> Result<Self, Error> {
        let mut packets = Packets { transport, data: Vec::new() };
        let mut lines = packets.lines()?;
        if lines.first().is_some_and(|line| line.starts_with("# service=")) {
            lines = packets.lines()?;
        }
        let is_version_2 = lines.first().is_some_and(|line| line == "version 2");
        let capabilities: HashSet<String> = match is_version_2 {
            true => lines
                .iter()
                .flat_map(|line| line.trim_start_matches("fetch=").split(' '))
                .map(String::from)
                .collect(),
            false => lines
                .iter()
                .filter_map(|line| line.split_once('\0'))
                .flat_map(|(_, all)| all.split(' '))
                .map(String::from)
                .collect(),
        };
        if capabilities.contains("object-format=sha256") {
            return Err(Error::Server("SHA-256 repositories are not supported".into()));
        }
        Ok(Self {
            packets,
            capabilities,
            greeted_with: (!is_version_2).then(|| parse_refs(&lines)),
        })
    }

    fn list(&mut self, prefixes: &[String]) -> Result<Refs, Error> {
        let prefixes = prefixes.iter().map(|prefix| format!("ref-prefix {prefix}"));
        self.packets
            .transport
            .send(command("ls-refs", ["peel".into()].into_iter().chain(prefixes)))?;
        Ok(parse_refs(&self.packets.lines()?))
    }

    /// One round is enough: there is at most one commit to offer as common.
    fn fetch_request(&self, wants: &[Id], history: History) -> Result<Vec<u8>, Error> {
        let mut asks: Vec<String> = wants.iter().map(|id| format!("want {id}")).collect();
        let mut offers = Vec::new();
        if let (History::Latest { have }, true) = (history, self.capabilities.contains("shallow")) {
            asks.extend(have.map(|id| format!("shallow {id}")));
            asks.push("deepen 1".into());
            offers.extend(have.map(|id| format!("have {id}")));
        }
        offers.push("done".into());
        let options = ["thin-pack", "ofs-delta", "no-progress"];
        if self.greeted_with.is_none() {
            return Ok(command(
                "fetch",
                options.map(String::from).into_iter().chain(asks).chain(offers),
            ));
        }
        let offered = |option: &&str| self.capabilities.contains(*option);
        let bands = ["side-band-64k", "side-band"].into_iter().find(offered);
        let bands = bands.ok_or_else(|| Error::Server("the server lacks side-band".into()))?;
        let acknowledgements = ["multi_ack_detailed", "multi_ack"].into_iter().find(offered);
        let options = options.into_iter().chain([bands, "shallow"]).chain(acknowledgements);
        if let Some(first) = asks.first_mut() {
            first.extend(options.filter(offered).flat_map(|option| [" ", option]));
        }
        Ok([&encode(asks), FLUSH, &encode(offers)].concat())
    }
}

/// Passes over lines that name no object, such as the version and shallow boundaries.
fn parse_refs(lines: &[String]) -> Refs {
    let id = |hex: &str| Id::from_hex(hex.as_bytes()).ok();
    let mut refs = Refs::new();
    for line in lines {
        let mut words = line.split('\0').next().unwrap_or_default().split(' ');
        let (Some(object), Some(name)) = (words.next().and_then(id), words.next()) else {
            continue;
        };
        if let Some(tag) = name.strip_suffix("^{}") {
            refs.entry(tag.into()).and_modify(|tip| tip.peeled = Some(object));
        } else {
            let peeled = words.find_map(|word| id(word.strip_prefix("peeled:")?));
            refs.insert(name.into(), Tip { id: object, peeled });
        }
    }
    refs
}

fn encode(lines: impl IntoIterator<Item = String>) -> Vec<u8> {
    lines
        .into_iter()
        .flat_map(|line| format!("{:04x}{line}\n", line.len() + 5).into_bytes())
        .collect()
}

fn command(name: &str, arguments: impl Iterator<Item = String>) -> Vec<u8> {
    [&encode([format!("command={name}")]), DELIMITER, &encode(arguments), FLUSH].concat()
}

struct Packets {
    transport: Box<dyn Transport>,
    /// The content of the latest packet.
    data: Vec<u8>,
}

impl Packets {
    /// Reads a packet, and tells whether it has content or ends a section. The end of the stream
    /// is an error: a list of tags that was cut short would select an older version.
    fn advance(&mut self) -> Result<bool, Error> {
        let mut prefix = [0; 4];
        self.transport.read_exact(&mut prefix)?;
        let length =
            str::from_utf8(&prefix).ok().and_then(|hex| usize::from_str_radix(hex, 16).ok());
        let length = length.ok_or_else(|| Error::Server("the server does not speak Git".into()))?;
        self.data.resize(length.saturating_sub(prefix.len()), 0);
        self.transport.read_exact(&mut self.data)?;
        match self.data.strip_prefix(b"ERR ").or(self.data.strip_prefix(b"\x03")) {
            Some(words) => Err(Error::reported(words)),
            None => Ok(length >= prefix.len()),
        }
    }

    /// The lines up to the end of the section.
    fn lines(&mut self) -> Result<Vec<String>, Error> {
        let (mut lines, mut size) = (Vec::new(), 0);
        while self.advance()? {
            size += self.data.len().max(128);
            if size > MOST_REFS * 128 {
                return Err(Error::TooLarge(
                    "the server lists more than 128 MB of references".into(),
                ));
            }
            lines.push(String::from_utf8_lossy(&self.data).trim_end().to_owned());
        }
        Ok(lines)
    }
}

/// The first side band of the answer to a fetch. What comes before it only acknowledges.
pub struct Pack {
    packets: Packets,
    position: usize,
}

impl BufRead for Pack {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position >= self.packets.data.len() {
            self.packets.advance()?;
            self.position = if self.packets.data.starts_with(&[1]) { 1 } else { usize::MAX };
        }
        Ok(&self.packets.data[self.position..])
    }

    fn consume(&mut self, amount: usize) {
        self.position = self.position.saturating_add(amount);
    }
}

impl Read for Pack {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

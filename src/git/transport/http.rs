use std::io::{self, Cursor, Read};

use gix_protocol::transport::packetline::PacketLineRef;
use gix_protocol::transport::packetline::blocking_io::StreamingPeekableIter;
use reqwest::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use url::Url;

use super::Transport;
use crate::net::http::{self, Answer};
use crate::net::{Deadline, Error, Remote};

/// Some forges serve Git only to an agent whose name begins so.
const AGENT: &str = concat!("git/holdfast-", env!("CARGO_PKG_VERSION"));
const GREETING: &str = "info/refs";
const SERVICE: &str = "git-upload-pack";

fn request(remote: &Remote, method: Method, path: &str) -> Result<RequestBuilder, Error> {
    Ok(http::request(remote, method, path)?.header(USER_AGENT, AGENT))
}

/// The repository whose greeting is at `url`.
fn repository_at(mut url: Url) -> Result<Url, Error> {
    let path = url.path().strip_suffix(GREETING).map(str::to_owned).ok_or_else(|| {
        Error::Server("the server redirects to a page that is not a repository".into())
    })?;
    url.set_path(&path);
    url.set_query(None);
    Ok(url)
}

/// Most servers put a section `# service=…` before the greeting. Returns what was read if not.
fn skip_heading(answer: &mut Answer) -> Result<Vec<u8>, Error> {
    let mut start = Vec::new();
    answer.take("0000# service=".len() as u64).read_to_end(&mut start)?;
    if !start.ends_with(b"# service=") {
        return Ok(start);
    }
    let mut lines = StreamingPeekableIter::new(start.chain(answer), &[PacketLineRef::Flush], false);
    while let Some(line) = lines.read_line() {
        line?.map_err(|_| Error::Server("the server does not speak Git".into()))?;
    }
    Ok(Vec::new())
}

pub struct SmartHttp {
    remote: Remote,
    /// What was read of the answer to look for a heading that it lacks.
    start: Cursor<Vec<u8>>,
    answer: Answer,
    deadline: Deadline,
}

impl SmartHttp {
    pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Self, Error> {
        let path = format!("{GREETING}?service={SERVICE}");
        let greet = |remote: &Remote| {
            Ok(request(remote, Method::GET, &path)?.header("Git-Protocol", "version=2"))
        };
        let (remote, mut answer) = http::follow(remote, greet, repository_at, deadline)?;
        let kind = answer.header(CONTENT_TYPE).unwrap_or_default();
        if !kind.starts_with("application/x-git-upload-pack-advertisement") {
            return Err(Error::Server("the server does not speak Git's smart HTTP there".into()));
        }
        let start = Cursor::new(skip_heading(&mut answer)?);
        Ok(Self { remote, start, answer, deadline: deadline.clone() })
    }
}

impl Transport for SmartHttp {
    fn send(&mut self, body: Vec<u8>) -> Result<(), Error> {
        // Only a connection whose answer was read to its end is used again.
        io::copy(&mut self.answer, &mut io::sink())?;
        let mut request = request(&self.remote, Method::POST, SERVICE)?
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(ACCEPT, "application/x-git-upload-pack-result");
        if body.get(4..).is_some_and(|line| line.starts_with(b"command=")) {
            request = request.header("Git-Protocol", "version=2");
        }
        let answer = Answer::to(request.body(body), &self.deadline)?;
        self.answer = answer.successful(&self.remote)?;
        Ok(())
    }
}

impl Read for SmartHttp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.start).chain(&mut self.answer).read(buffer)
    }
}

//! The addresses of remote bases, such as `https://host/org/repo//folder?ref=v1`.

use super::Remote;

#[derive(Debug, PartialEq)]
pub struct Base {
    pub url: String,
    pub reference: String,
    pub folder: String,
    submodules: bool,
    /// Nothing but a repository is written this way; otherwise the address may be a file's.
    pub certain: bool,
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

pub fn is_http(location: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| strip_prefix(location, scheme).is_some())
}

pub fn names_a_document(url: &str) -> bool {
    let address = url.split('?').next().unwrap_or_default();
    [".yaml", ".yml", ".json"].iter().any(|ending| address.ends_with(ending))
}

pub fn without_secrets(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    format!(
        "{scheme}://{}",
        match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
            Some(at) => &rest[at + 1..],
            None => rest,
        }
    )
}

impl Base {
    pub fn parse(location: &str) -> Option<Self> {
        let (address, query) = location.split_once('?').unwrap_or((location, ""));
        let (host, path) = split_host(strip_prefix(address, "git::").unwrap_or(address))?;
        let marked = split_at_marker(path);
        let (repository, folder) = match marked {
            Some(parts) => parts,
            None if host == "file://" => (path, ""),
            None => {
                path.split_at(path.match_indices('/').map(|(at, _)| at).chain([path.len()]).nth(1)?)
            }
        };
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs
                .find(|(key, value)| key == name && !value.is_empty())
                .map(|(_, value)| value.into_owned())
        };
        let off =
            |text: String| matches!(text.as_str(), "0" | "f" | "F" | "false" | "False" | "FALSE");
        (!repository.is_empty()).then(|| Self {
            url: format!("{host}{repository}"),
            reference: parameter("ref").or_else(|| parameter("version")).unwrap_or_default(),
            folder: folder.trim_start_matches('/').to_owned(),
            submodules: !parameter("submodules").is_some_and(off),
            certain: !is_http(location) || (marked.is_some() && !names_a_document(location)),
        })
    }

    pub fn remote(&self) -> Remote {
        Remote::Repository {
            url: self.url.clone(),
            reference: self.reference.clone(),
            submodules: self.submodules,
        }
    }
}

/// The start of the URL up to the repository's path, and the rest.
fn split_host(address: &str) -> Option<(String, &str)> {
    let schemes = ["ssh://", "https://", "http://", "file://"];
    let found =
        schemes.into_iter().find_map(|scheme| Some((scheme, strip_prefix(address, scheme)?)));
    let (scheme, rest) = found.unwrap_or(("", address));
    if scheme == "file://" {
        return Some((scheme.to_owned(), rest));
    }
    let is_user = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let (user, rest) =
        rest.split_at(rest.find('@').filter(|at| is_user(&rest[..*at])).map_or(0, |at| at + 1));
    if let Some(path) =
        ["github.com/", "github.com:"].iter().find_map(|host| strip_prefix(rest, host))
    {
        let over_ssh = scheme == "ssh://" || !user.is_empty();
        return Some((
            if over_ssh { format!("{user}github.com:") } else { "https://github.com/".to_owned() },
            path,
        ));
    }
    let end = match scheme {
        "" if user.is_empty() => return None,
        "" => rest.find([':', '/'])?,
        _ => rest.find('/')?,
    };
    let (host, path) = rest.split_at(end + 1);
    Some((format!("{scheme}{user}{host}"), path))
}

fn split_at_marker(path: &str) -> Option<(&str, &str)> {
    let after = |marker: &str| path.find(marker).map(|at| at + marker.len());
    let azure =
        after("_git/").map(|start| path[start..].find('/').map_or(path.len(), |end| start + end));
    Some(path.split_at(azure.or_else(|| path.find("//")).or_else(|| after(".git"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_splits_into_repository_folder_and_reference() {
        for (address, expected) in [
            ("https://h.test/o/r//a/b?ref=v1", ["https://h.test/o/r", "a/b", "v1"]),
            ("https://h.test/o/r/a?version=a%2Fb&timeout=9", ["https://h.test/o/r", "a", "a/b"]),
            ("git::https://h.test/g/o/r.git/a", ["https://h.test/g/o/r.git", "a", ""]),
            ("https://h.test/o/p/_git/r/a", ["https://h.test/o/p/_git/r", "a", ""]),
            ("github.com/o/r/a?ref=main", ["https://github.com/o/r", "a", "main"]),
            ("ssh://git@github.com/o/r", ["git@github.com:o/r", "", ""]),
            ("git@h.test:o/r.git//a", ["git@h.test:o/r.git", "a", ""]),
            ("ssh://git@h.test:22/r//a", ["ssh://git@h.test:22/r", "a", ""]),
        ] {
            let base = Base::parse(address).unwrap();
            assert_eq!([base.url, base.folder, base.reference], expected);
        }
        for local in ["../base", "a/b/c", "/a//b", "https://h.test/file.yaml"] {
            assert_eq!(Base::parse(local), None);
        }
    }

    #[test]
    fn a_shown_address_has_no_credentials() {
        assert_eq!(without_secrets("https://me:pw@h.test/a@b?token=x"), "https://h.test/a@b");
    }
}

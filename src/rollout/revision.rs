//! The names of revisions: `main@sha1:COMMIT`, `v1@sha256:DIGEST`, or a release's `VERSION@DIGEST`.

/// The fewest digits that stand for a commit or a digest.
const SHORTEST_PREFIX: usize = 7;

fn digits(revision: &str) -> &str {
    revision.rsplit([':', '@']).next().unwrap_or_default()
}

/// Whether both name the same content, whatever branch or tag they mention.
pub fn is_same(a: &str, b: &str) -> bool {
    digits(a) == digits(b)
}

/// Whether a person's `text` stands for the revision: by its first digits, or by its tag or version.
pub fn stands_for(text: &str, revision: &str) -> bool {
    let given = digits(text);
    (given.len() >= SHORTEST_PREFIX && digits(revision).starts_with(given))
        || revision.rsplit_once('@').is_some_and(|(label, _)| label == text)
}

/// As a source can be asked for it. A bare commit gets its `sha1:`.
pub fn in_full(text: &str) -> Result<String, String> {
    let is_hex = digits(text).bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    let has = |algorithm: &str| text.rsplit('@').next().is_some_and(|it| it.starts_with(algorithm));
    match digits(text).len() {
        40 if is_hex && text.len() == 40 => Ok(format!("sha1:{text}")),
        40 if is_hex && has("sha1:") => Ok(text.into()),
        64 if is_hex && has("sha256:") => Ok(text.into()),
        _ => Err(format!(
            "{text:?} is not a revision: give all 40 digits of a commit, or sha256:DIGEST"
        )),
    }
}

pub fn commit(revision: &str) -> Option<&str> {
    Some(revision.rsplit_once("sha1:")?.1).filter(|it| in_full(it).is_ok() && it.len() == 40)
}

/// Flux's short form: the name of the reference, and eight digits of the commit.
pub fn short(revision: &str) -> String {
    let short = revision
        .rsplit_once(':')
        .and_then(|(name, hash)| Some(format!("{name}:{}", hash.get(..8)?)));
    short.unwrap_or(revision.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMIT: &str = "5d1c0a7e5d1c0a7e5d1c0a7e5d1c0a7e5d1c0a7e";

    #[test]
    fn a_revision_is_known_by_what_people_copy() {
        let revision = format!("v1.2@sha1:{COMMIT}");
        for (text, expected) in [
            (revision.as_str(), true),
            (&short(&revision), true),
            (COMMIT, true),
            ("5d1c0a7", true),
            ("v1.2", true),
            ("5d1c0a", false),
            ("v1", false),
            ("", false),
        ] {
            assert_eq!(stands_for(text, &revision), expected, "{text}");
        }
    }

    #[test]
    fn only_a_whole_commit_or_digest_is_asked_of_a_server() {
        assert_eq!(in_full(COMMIT), Ok(format!("sha1:{COMMIT}")));
        for text in [format!("main@sha1:{COMMIT}"), format!("v1@sha256:{}", "a".repeat(64))] {
            assert_eq!(in_full(&text), Ok(text));
        }
        for text in [
            "",
            "main",
            "5d1c0a7e",
            &format!("sha256:{COMMIT}"),
            &format!("sha256:../{}", "a".repeat(61)),
        ] {
            assert!(in_full(text).is_err(), "{text}");
        }
    }
}

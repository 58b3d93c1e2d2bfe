//! The part of bash's parameter expansion that Flux has.

use super::Substitution;
use crate::kustomize::error::{Problem, invalid};
use crate::kustomize::{Error, Result};

const MAX_NESTING: usize = 32;
const MAX_MIB: usize = 16;

/// Longer ones first. Flux treats `:?` and `:+` as defaults too.
const OPERATORS: [&str; 18] = [
    ":=", ":-", ":?", ":+", "=", ":", "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%",
    "/",
];

pub fn expand(template: &str, substitution: &Substitution) -> Result<String> {
    with_secrets(template, substitution).map(|(text, _)| text)
}

/// With the text, what each reference to a secret variable has become.
pub fn with_secrets(template: &str, substitution: &Substitution) -> Result<(String, Vec<String>)> {
    let mut expander = Expander { rest: template, substitution, depth: 0, secrets: Vec::new() };
    Ok((expander.text(&[], &["$$"])?, expander.secrets))
}

struct Expander<'a> {
    rest: &'a str,
    substitution: &'a Substitution,
    depth: usize,
    secrets: Vec<String>,
}

fn malformed() -> Error {
    invalid!("a variable reference is malformed: write $${{ for a literal ${{")
}

fn require_size(bytes: usize) -> Result<()> {
    if bytes > MAX_MIB << 20 {
        Err(Problem::Limit(MAX_MIB, "MiB in a substituted value").into())
    } else {
        Ok(())
    }
}

impl Expander<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Expands up to one of `ends`. Each of `escapes` stands for its second character.
    fn text(&mut self, ends: &[char], escapes: &[&str]) -> Result<String> {
        let mut out = String::new();
        loop {
            if let Some(escape) = escapes.iter().find(|escape| self.eat(escape)) {
                out.extend(escape.chars().skip(1));
            } else if self.eat("${") {
                out += &self.reference()?;
                require_size(out.len())?;
            } else {
                let mut characters = self.rest.chars();
                let Some(next) = characters.next().filter(|next| !ends.contains(next)) else {
                    return Ok(out);
                };
                out.push(next);
                self.rest = characters.as_str();
            }
        }
    }

    /// What follows `${`.
    fn reference(&mut self) -> Result<String> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(Problem::Limit(MAX_NESTING, "nested variable references").into());
        }
        let wants_length = self.eat("#");
        let name;
        (name, self.rest) = self.rest.split_at(
            self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len()),
        );
        let operator = OPERATORS
            .into_iter()
            .find(|operator| !wants_length && self.eat(operator))
            .unwrap_or_default();
        let set = self.substitution.variables.get(name);
        let value =
            set.map_or_else(String::new, |value| value.replace("\r\n", "").replace('\n', ""));
        let is_secret =
            !wants_length && !value.is_empty() && self.substitution.secret.contains(name);
        let result =
            if wants_length { value.len().to_string() } else { self.operate(operator, value)? };
        if name.is_empty() || !self.eat("}") {
            return Err(malformed());
        }
        if set.is_none() && self.substitution.strict && !OPERATORS[..5].contains(&operator) {
            return Err(invalid!("the variable {name} is not set"));
        }
        self.depth -= 1;
        if is_secret && !self.secrets.contains(&result) {
            self.secrets.push(result.clone());
            require_size(self.secrets.iter().map(String::len).sum())?;
        }
        Ok(result)
    }

    fn operate(&mut self, operator: &str, value: String) -> Result<String> {
        let (first, others) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
        Ok(match operator {
            "" => value,
            "^^" => value.to_uppercase(),
            ",," => value.to_lowercase(),
            "^" => first.to_uppercase() + others,
            "," => first.to_lowercase() + others,
            ":" => {
                let start = self.text(&[':', '}'], &[])?;
                let length = self.eat(":").then(|| self.text(&['}'], &[])).transpose()?;
                substring(&value, &start, length.as_deref()).unwrap_or(value)
            }
            "#" | "##" | "%" | "%%" => trim(&value, operator, &self.text(&['}'], &[])?).to_owned(),
            "/" | "//" | "/#" | "/%" => self.replace(operator, value)?,
            _ => {
                let default = self.text(&['}'], &[])?;
                if value.is_empty() { default } else { value }
            }
        })
    }

    fn replace(&mut self, operator: &str, value: String) -> Result<String> {
        let escapes = ["$$", r"\/", r"\\"];
        let old = self.text(&['/'], &escapes)?;
        if old.is_empty() || !self.eat("/") {
            return Err(malformed());
        }
        let new = self.text(&['}'], &escapes)?;
        require_size(value.matches(&old).count().saturating_mul(new.len()))?;
        let replaced = match operator {
            "/" => Some(value.replacen(&old, &new, 1)),
            "//" => Some(value.replace(&old, &new)),
            _ if new.is_empty() => None,
            "/#" => value.strip_prefix(&old).map(|rest| new + rest),
            _ => value.strip_suffix(&old).map(|rest| rest.to_owned() + &new),
        };
        Ok(replaced.unwrap_or(value))
    }
}

/// `None` where the numbers are not numbers.
fn substring(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let start: isize = start.parse().ok()?;
    let start =
        if start < 0 { value.len().saturating_add_signed(start) } else { start.unsigned_abs() };
    let end = match length.map(str::parse::<isize>).transpose().ok()? {
        None => value.len(),
        Some(length @ ..0) => value.len().saturating_add_signed(length),
        Some(length) => start.saturating_add_signed(length).min(value.len()),
    };
    Some(String::from_utf8_lossy(value.as_bytes().get(start..end).unwrap_or_default()).into_owned())
}

/// Removes the shortest or the longest start or end that matches a glob.
fn trim<'v>(value: &'v str, operator: &str, glob: &str) -> &'v str {
    let Some(glob) = glob_source(glob) else { return value };
    // The group is what stays, and `U` makes every star of the glob take as little as it can.
    let source = match operator {
        "#" => format!("(?U:{glob})(.*)"),
        "##" => format!("{glob}(.*)"),
        "%" => format!("(.*){glob}"),
        _ => format!("(.*?){glob}"),
    };
    let found = regex::Regex::new(&format!("(?s)^{source}$"))
        .ok()
        .and_then(|regex| regex.captures(value)?.get(1));
    found.map_or(value, |kept| kept.as_str())
}

fn glob_source(glob: &str) -> Option<String> {
    let (mut source, mut characters) = (String::new(), glob.chars());
    while let Some(character) = characters.next() {
        source += &match character {
            '*' => ".*".to_owned(),
            '?' => ".".to_owned(),
            '[' => {
                format!("[{}]", characters.by_ref().take_while(|c| *c != ']').collect::<String>())
            }
            '\\' => regex::escape(&characters.next()?.to_string()),
            other => regex::escape(&other.to_string()),
        };
    }
    Some(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(value: &str, strict: bool) -> Substitution {
        Substitution {
            variables: [("V".into(), value.into()), ("EMPTY".into(), String::new())].into(),
            strict,
            ..Substitution::default()
        }
    }

    #[test]
    fn only_strict_substitution_refuses_an_unset_variable_and_a_default_excuses_it() {
        assert_eq!(expand("a${X}b", &with("", false)).unwrap(), "ab");
        assert_eq!(expand("${X:=d}${EMPTY}", &with("", true)).unwrap(), "d");
        assert_eq!(
            expand("${X^^}", &with("", true)).unwrap_err().to_string(),
            "the variable X is not set"
        );
    }

    #[test]
    fn random_templates_never_panic_and_escaping_gives_any_text_back() {
        let pieces = [
            "$", "${", "}", "V", "X", ":", "=", "-", "#", "%", "/", "\\", "^", ",", "*", "[", "é",
            "1", " ",
        ];
        for seed in 0..20_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = || {
                (0..random.usize(..9))
                    .map(|_| pieces[random.usize(..pieces.len())])
                    .collect::<String>()
            };
            let (template, value) = (text(), text());
            let variables = with(&value, true);
            let _ = expand(&format!("${{V{template}}}"), &variables);
            let escaped = template.replace('$', "$$");
            assert_eq!(expand(&escaped, &variables).unwrap(), template, "seed {seed}");
            let around = expand(&format!("{escaped}${{X:-${{V}}}}{escaped}"), &variables).unwrap();
            assert_eq!(around, format!("{template}{value}{template}"), "seed {seed}");
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| format!("{}x{}", "${X:=".repeat(depth), "}".repeat(depth));
        assert_eq!(expand(&nested(MAX_NESTING), &with("", true)).unwrap(), "x");
        assert!(expand(&nested(100_000), &with("", true)).is_err());
    }
}

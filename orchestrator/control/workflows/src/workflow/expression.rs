//! The `${{ … }}` language, as far as it can be evaluated without a run.

use super::yaml::Node;
use healhost_protocol::layout::CHECKOUT;
use std::cmp::Ordering;
use std::collections::BTreeMap;

const MAX_EXPRESSION: usize = 2048;
const MAX_DEPTH: usize = 16;
const MAX_TEXT: usize = 32 << 10;
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"]];

#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    Secret,
    /// The token that CI gives every job. Most steps that are handed it work without it.
    Token,
    Expression(String),
}

impl std::fmt::Display for Unknown {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Secret | Self::Token => write!(f, "it needs a secret"),
            Self::Expression(text) => write!(f, "`{text}` is known only in CI"),
        }
    }
}

pub type Value = Result<Node, Unknown>;

#[derive(Clone, Default)]
pub struct Scope {
    pub event: &'static str,
    pub matrix: Node,
    /// The `job` context: the ports of its services.
    pub job: Node,
    /// The host name of the database, if the job reaches it over a container network.
    pub database: Option<String>,
    pub env: BTreeMap<String, Value>,
    /// Those of a composite action.
    pub inputs: BTreeMap<String, Value>,
}

impl Scope {
    /// A value with its expressions replaced.
    pub fn text(&self, node: &Node) -> Result<String, Unknown> {
        let mut text = String::new();
        let mut rest = node.text();
        while let Some((before, after)) = rest.split_once("${{") {
            let (expression, after) = after.split_once("}}").ok_or_else(|| unknown(after))?;
            text = text + before + self.evaluate(expression)?.text();
            if text.len() > MAX_TEXT {
                return Err(unknown(expression));
            }
            rest = after;
        }
        Ok(text + rest)
    }

    /// A variable's value, with loopback in place of the database's host name.
    pub fn localised(&self, name: &str, value: &str) -> String {
        match &self.database {
            Some(host) if value == host && name.to_uppercase().contains("HOST") => {
                "127.0.0.1".to_owned()
            }
            Some(host) => [":", "/"].iter().fold(value.to_owned(), |value, end| {
                value.replace(&format!("@{host}{end}"), &format!("@127.0.0.1{end}"))
            }),
            None => value.to_owned(),
        }
    }

    /// Whether an `if` holds in a run that is going well.
    pub fn holds(&self, condition: &Node) -> Result<bool, Unknown> {
        let text = condition.text().trim();
        let bare = text.strip_prefix("${{").and_then(|t| t.strip_suffix("}}"));
        Ok(text.is_empty() || is_true(&self.evaluate(bare.unwrap_or(text))?))
    }

    fn evaluate(&self, expression: &str) -> Value {
        let mut parser = Parser {
            scope: self,
            rest: expression,
        };
        let value = (expression.len() <= MAX_EXPRESSION).then(|| parser.binary(0, 0));
        let value = value.flatten().filter(|_| parser.rest.trim().is_empty());
        value.unwrap_or_else(|| Err(unknown(expression)))
    }

    fn look_up(&self, path: &[String]) -> Value {
        let names: Vec<_> = path.iter().map(String::as_str).collect();
        let within = |node: &Node, keys: &[&str]| keys.iter().fold(node.clone(), |n, k| n.get(k));
        Ok(match names[..] {
            ["secrets", "GITHUB_TOKEN"] | ["github", "token"] => return Err(Unknown::Token),
            ["secrets", ..] => return Err(Unknown::Secret),
            ["matrix", ref keys @ ..] => match within(&self.matrix, keys) {
                value if value.text().contains("${{") => return Err(unknown(&names.join("."))),
                value => value,
            },
            ["job", "services", ..] => within(&self.job, &names[1..]),
            ["env", name] if self.env.contains_key(name) => return self.env[name].clone(),
            ["inputs", name] if self.inputs.contains_key(name) => return self.inputs[name].clone(),
            // A push has no inputs, and the guest has none of CI's caches.
            ["inputs", _]
            | ["github", "event", "inputs", _]
            | ["steps", _, "outputs", "cache-hit"] => Node::Null,
            ["github", "event_name"] => self.event.into(),
            ["github", "workspace"] => CHECKOUT.into(),
            ["runner", "os"] => "Linux".into(),
            ["runner", "arch"] => "X64".into(),
            ["runner", "temp"] => "/tmp".into(),
            ["true"] => Node::Bool(true),
            ["false"] => Node::Bool(false),
            ["null"] => Node::Null,
            _ => return Err(unknown(&names.join("."))),
        })
    }
}

fn unknown(expression: &str) -> Unknown {
    Unknown::Expression(healhost_base::text::one_line(expression, 80))
}

fn is_true(node: &Node) -> bool {
    !matches!(node, Node::Null | Node::Bool(false)) && *node != "".into()
}

/// Each method gives nothing for bad syntax, and an error for a value that is not known.
struct Parser<'a> {
    scope: &'a Scope,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take(&mut self, also: &str) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !also.contains(c));
        let taken;
        (taken, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(taken).filter(|taken| !taken.is_empty())
    }

    fn binary(&mut self, level: usize, depth: usize) -> Option<Value> {
        let Some(operators) = OPERATORS.get(level) else {
            return self.operand(depth + 1);
        };
        let mut left = self.binary(level + 1, depth)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = apply(operator, left, self.binary(level + 1, depth)?);
        }
        Some(left)
    }

    fn operand(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        } else if self.eat("!") {
            return Some(
                self.operand(depth + 1)?
                    .map(|node| Node::Bool(!is_true(&node))),
            );
        } else if self.eat("(") {
            return self.binary(0, depth).filter(|_| self.eat(")"));
        } else if self.eat("'") {
            let mut parts = Vec::new();
            loop {
                let (part, rest) = self.rest.split_once('\'')?;
                parts.push(part);
                self.rest = rest.strip_prefix('\'').unwrap_or(rest);
                if !rest.starts_with('\'') {
                    return Some(Ok(parts.join("'").as_str().into()));
                }
            }
        } else if self
            .rest
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit())
        {
            return Some(Ok(self.take(".")?.into()));
        }
        let name = self.take("_-")?;
        if self.eat("(") {
            let mut arguments = Vec::new();
            while !self.eat(")") {
                arguments.push(self.binary(0, depth)?);
                self.eat(",");
            }
            let arguments: Result<Vec<_>, _> = arguments.into_iter().collect();
            return Some(arguments.and_then(|arguments| call(name, &arguments)));
        }
        let mut path = vec![Ok(name.to_owned())];
        loop {
            if self.eat(".") {
                path.push(Ok(self.take("_-*")?.to_owned()));
            } else if self.eat("[") {
                let key = self.binary(0, depth).filter(|_| self.eat("]"))?;
                path.push(key.map(|key| key.text().to_owned()));
            } else {
                let path: Result<Vec<_>, _> = path.into_iter().collect();
                return Some(path.and_then(|path| self.scope.look_up(&path)));
            }
        }
    }
}

fn apply(operator: &str, left: Value, right: Value) -> Value {
    match (operator, left, right) {
        ("||", Ok(left), _) if is_true(&left) => Ok(left),
        ("&&", Ok(left), _) if !is_true(&left) => Ok(left),
        ("||" | "&&", Ok(_), right) => right,
        ("&&", Err(_), Ok(Node::Bool(false))) => Ok(Node::Bool(false)),
        ("||", Err(_), Ok(Node::Bool(true))) => Ok(Node::Bool(true)),
        (_, left, right) => {
            let left = left?.text().to_lowercase();
            let right = right?.text().to_lowercase();
            let numbers = left.parse::<f64>().ok().zip(right.parse::<f64>().ok());
            let order = numbers.and_then(|(left, right)| left.partial_cmp(&right));
            Ok(Node::Bool(match operator {
                "==" => left == right,
                "!=" => left != right,
                "<" => order.is_some_and(Ordering::is_lt),
                "<=" => order.is_some_and(Ordering::is_le),
                ">" => order.is_some_and(Ordering::is_gt),
                _ => order.is_some_and(Ordering::is_ge),
            }))
        }
    }
}

fn call(name: &str, arguments: &[Node]) -> Value {
    let lower = |node: &Node| node.text().to_lowercase();
    Ok(Node::Bool(match (&*name.to_lowercase(), arguments) {
        ("success" | "always", []) => true,
        ("failure" | "cancelled", []) => false,
        ("contains", [Node::List(items), item]) => {
            items.iter().any(|own| lower(own) == lower(item))
        }
        ("contains", [text, part]) => lower(text).contains(&lower(part)),
        ("startswith", [text, part]) => lower(text).starts_with(&lower(part)),
        ("endswith", [text, part]) => lower(text).ends_with(&lower(part)),
        ("fromjson", [json]) => return super::yaml::parse(json.text()).map_err(|_| unknown(name)),
        ("format", [pattern, values @ ..]) => {
            let mut text = pattern.text().to_owned();
            for (index, value) in values.iter().enumerate() {
                let mark = format!("{{{index}}}");
                if text.len() + text.matches(&mark).count() * value.text().len() > MAX_TEXT {
                    return Err(unknown(name));
                }
                text = text.replace(&mark, value.text());
            }
            return Ok(text.as_str().into());
        }
        _ => return Err(unknown(&format!("{name}()"))),
    }))
}

//! The `${{ … }}` language, as far as naming and choosing a job needs it. act evaluates the rest.

use crate::yaml::{self, Node};
use regex::Regex;
use std::cmp::Ordering;
use std::sync::LazyLock;

const MAX_EXPRESSION: usize = 2048;
const MAX_DEPTH: usize = 16;
const MAX_TEXT: usize = 32 << 10;
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"]];

static IS_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let test = r"(?:startsWith|contains)\( *github\.(?:event\.)?ref, *'/?refs/tags[^']*' *\)";
    Regex::new(&format!(r"{test}|github\.ref_type *== *'tag'")).expect("the pattern is valid")
});

/// Only a run would show the value.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown;

type Value = Result<Node, Unknown>;

/// The contexts that are known. A value in them that still holds an expression is not.
#[derive(Clone, Default)]
pub struct Scope {
    pub event: &'static str,
    pub matrix: Node,
    pub env: Node,
    pub inputs: Node,
    pub needs: Option<Node>,
}

impl Scope {
    /// A value with its expressions replaced.
    pub fn text(&self, node: &Node) -> Result<String, Unknown> {
        self.interpolate(node, None)
    }

    /// As [`Scope::text`], with `mark` in place of each unknown part.
    pub fn text_or(&self, node: &Node, mark: &str) -> String {
        (self.interpolate(node, Some(mark))).unwrap_or_else(|_| mark.to_owned())
    }

    /// A copy in which all that can be evaluated has been.
    pub fn resolve(&self, node: &Node) -> Node {
        let room = std::cell::Cell::new(MAX_TEXT);
        node.map_texts(&|node| {
            let value = match sole_expression(node.text()) {
                Some(expression) => self.evaluate(expression),
                None if node.has_expression() => self.text(node).map(|it| it.as_str().into()),
                None => Err(Unknown),
            };
            let fits = |value: &Node| {
                let size: usize = value.scalars().iter().map(|text| text.len() + 1).sum();
                room.update(|room| room.saturating_sub(size));
                room.get() > 0
            };
            let value = value.ok().filter(|value| room.get() > 0 && fits(value));
            value.unwrap_or_else(|| node.clone())
        })
    }

    /// Whether an `if` could hold in a run for a branch that is going well.
    pub fn may_hold(&self, condition: &Node) -> bool {
        let text = IS_TAG.replace_all(condition.text().trim(), "false");
        let value = self.evaluate(sole_expression(&text).unwrap_or(&text));
        !value.is_ok_and(|value| !is_true(&value))
    }

    fn interpolate(&self, node: &Node, mark: Option<&str>) -> Result<String, Unknown> {
        let mut text = String::new();
        let mut rest = node.text();
        while let Some((before, after)) = rest.split_once("${{") {
            let (expression, after) = after.split_once("}}").ok_or(Unknown)?;
            let value = (self.evaluate(expression)).or(mark.map(Node::from).ok_or(Unknown))?;
            text = text + before + value.text();
            if text.len() > MAX_TEXT {
                return Err(Unknown);
            }
            rest = after;
        }
        Ok(text + rest)
    }

    fn evaluate(&self, expression: &str) -> Value {
        let mut parser = Parser {
            scope: self,
            rest: expression,
        };
        let value = (expression.len() <= MAX_EXPRESSION).then(|| parser.binary(0, 0));
        let value = value.flatten().filter(|_| parser.rest.trim().is_empty());
        value.unwrap_or(Err(Unknown))
    }

    fn context(&self, name: &str) -> Value {
        // Some are known in part, so a key that they lack is unknown, and not null.
        let partly = |key, value: &str| Node::map([(PARTLY, Node::Null), (key, value.into())]);
        Ok(match name {
            "matrix" => self.matrix.clone(),
            "inputs" => self.inputs.clone(),
            "needs" => self.needs.clone().ok_or(Unknown)?,
            "env" => self.env.with(PARTLY, Node::Null),
            "github" => partly("event_name", self.event),
            "runner" => partly("os", "Linux").with("arch", "X64"),
            "true" => Node::Bool(true),
            "false" => Node::Bool(false),
            "null" => Node::Null,
            _ => return Err(Unknown),
        })
    }
}

/// The key that marks a context as incomplete.
const PARTLY: &str = "\0";

fn property(of: &Node, key: &str) -> Value {
    let item = || of.items().get(key.parse::<usize>().ok()?);
    match of.find(key).or_else(item) {
        Some(value) if !value.text().contains("${{") => Ok(value.clone()),
        None if key != "*" && of.find(PARTLY).is_none() && !of.text().contains("${{") => {
            Ok(Node::Null)
        }
        _ => Err(Unknown),
    }
}

fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("${{")?.strip_suffix("}}")?;
    Some(inner).filter(|inner| !inner.contains("${{"))
}

fn is_true(node: &Node) -> bool {
    match node {
        Node::Number(number) => &**number != "0",
        Node::Text(text) => !text.is_empty(),
        _ => !matches!(node, Node::Null | Node::Bool(false)),
    }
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
            return yaml::number(self.take(".")?).map(Ok);
        }
        let name = self.take("_-")?;
        let mut value = if self.eat("(") {
            let mut arguments = Vec::new();
            while !self.eat(")") {
                arguments.push(self.binary(0, depth)?);
                self.eat(",");
            }
            let arguments: Result<Vec<_>, _> = arguments.into_iter().collect();
            arguments.and_then(|arguments| call(name, &arguments))
        } else {
            self.scope.context(name)
        };
        loop {
            let key = if self.eat(".") {
                Ok(self.take("_-*")?.into())
            } else if self.eat("[") {
                self.binary(0, depth).filter(|_| self.eat("]"))?
            } else {
                return Some(value);
            };
            value = value.and_then(|value| property(&value, key?.text()));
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
        ("fromjson", [json]) => return yaml::parse(json.text()).map_err(|_| Unknown),
        ("join", [Node::List(items), separator]) if separator.text().len() < 8 => {
            let texts: Vec<_> = items.iter().map(Node::text).collect();
            return Ok(texts.join(separator.text()).as_str().into());
        }
        ("format", [pattern, values @ ..]) => {
            let mut text = pattern.text().to_owned();
            for (index, value) in values.iter().enumerate() {
                let mark = format!("{{{index}}}");
                if text.len() + text.matches(&mark).count() * value.text().len() > MAX_TEXT {
                    return Err(Unknown);
                }
                text = text.replace(&mark, value.text());
            }
            return Ok(text.as_str().into());
        }
        _ => return Err(Unknown),
    }))
}

//! A file's code outside its tests, as a flat tree with no comments, layout or punctuation.
//!
//! A node's parent, enclosing function and text cost nothing to find, and nothing recurses.

mod node;

pub use self::node::Node;
use super::literal;
use super::roles::{Role, is_one_of};
use crate::syntax::{Language, Source};
use healhost_gate::test_lines;
use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;

/// Names that only convert or print a value. An expression with no other name is a constant.
const CONVERSIONS: &str = ": BigDecimal Decimal Fraction List None Ok Some String echo false float
    float64 from int into nil of printf return string to_owned to_string true undefined valueOf
    vec";

pub struct Code {
    pub path: Vec<u8>,
    pub language: Language,
    pub content: Vec<u8>,
    pub has_errors: bool,
    /// Every leaf, between single spaces. Strings are in double quotes, and hold no space.
    pub tokens: String,
    nodes: Vec<Data>,
    /// The value of each name that is assigned only once.
    values: HashMap<String, Option<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Name,
    Body,
    Other,
}

struct Data {
    role: Role,
    field: Field,
    parent: usize,
    /// The index after the last descendant.
    end: usize,
    span: Range<usize>,
    line: usize,
    has_variable: bool,
    in_function: bool,
    /// The leaf that names this function, class or binding.
    name: Option<usize>,
    /// The nearest named function around the node.
    function: Option<usize>,
    /// The nearest named function, class or binding around the node.
    owner: Option<usize>,
}

impl Code {
    /// `None` if the file cannot be parsed.
    pub fn parse(path: &[u8], content: &[u8]) -> Option<Code> {
        let source = Source::parse(path, content)?;
        let mut code = Code {
            path: path.to_vec(),
            language: source.language,
            content: content.to_vec(),
            has_errors: source.root().has_error(),
            tokens: " ".to_owned(),
            nodes: Vec::new(),
            values: HashMap::new(),
        };
        code.flatten(&source);
        code.link();
        Some(code)
    }

    fn flatten(&mut self, source: &Source) {
        let tests = test_lines(&self.path, &self.content);
        let is_test = |node: tree_sitter::Node| {
            let first = node.start_position().row;
            let range = tests.get(tests.partition_point(|range| range.end <= first));
            range.is_some_and(|range| range.start <= first && node.end_position().row < range.end)
        };
        let mut cursor = source.root().walk();
        // For each ancestor of the cursor: the node that takes its children, and a wrapper's field.
        let mut open = vec![(0, None)];
        self.push(Role::Block, Field::Other, 0, 0, None);
        let mut is_done = !cursor.goto_first_child();
        while let (false, Some(&(parent, inherited))) = (is_done, open.last()) {
            let node = cursor.node();
            let field = inherited.unwrap_or(match cursor.field_name() {
                Some("name" | "declarator") => Field::Name,
                Some("type") if self.nodes[parent].role == Role::Class => Field::Name,
                Some("body" | "handler") => Field::Body,
                _ => Field::Other,
            });
            let role = self.role(node, field, parent);
            let line = node.start_position().row;
            let is_leaf = node.child_count() == 0 || matches!(role, Role::Text | Role::Number);
            // A `#[cfg(test)]` inside a function is no test: it changes what the function does.
            let in_function = self.at(parent).holds_statements();
            let is_skipped = role == Role::Comment
                || (!in_function && is_test(node))
                || (role == Role::Token && is_punctuation(source.text(node)));
            if !is_skipped && !is_leaf {
                if role == Role::Wrapper {
                    open.push((parent, Some(field)));
                } else {
                    open.push((self.nodes.len(), None));
                    self.push(role, field, parent, line, None);
                }
                cursor.goto_first_child();
                continue;
            }
            if !is_skipped && role != Role::Wrapper {
                self.push(role, field, parent, line, Some(source.text(node)));
            }
            while !is_done && !cursor.goto_next_sibling() {
                is_done = !cursor.goto_parent();
                open.pop();
            }
        }
    }

    /// The role of a node's kind, corrected for where it stands.
    fn role(&self, node: tree_sitter::Node, field: Field, parent: usize) -> Role {
        let around = self.nodes[parent].role;
        let is_first = parent + 1 == self.nodes.len();
        let interpolates = || {
            let mut cursor = node.walk();
            let mut kinds = node.named_children(&mut cursor).map(|child| child.kind());
            kinds.any(|kind| {
                let marks = ["interpolation", "substitution", "expansion", "variable"];
                !kind.starts_with("escape") && marks.iter().any(|mark| kind.contains(mark))
            })
        };
        match (Role::of(node), self.language) {
            (Role::Text, Language::Python) if around == Role::Block => Role::Comment,
            (Role::Text, _) if interpolates() => Role::Other,
            (Role::Text, Language::Shell) if field == Field::Name => Role::Name,
            (_, Language::Shell) if node.kind() == "command_name" => Role::Wrapper,
            (_, Language::Shell) if node.kind() == "list" => Role::Branch,
            (_, Language::Shell) if node.kind() == "case_statement" => Role::Other,
            (Role::Name, _) if node.kind() == "property_identifier" => {
                let is_key = around == Role::Entry && is_first;
                if is_key { Role::Text } else { Role::Name }
            }
            (Role::Name, _) if node.child_count() > 0 => Role::Other,
            (role, _) => role,
        }
    }

    fn push(&mut self, role: Role, field: Field, parent: usize, line: usize, leaf: Option<&str>) {
        let start = self.tokens.len();
        let token = match (role, leaf.unwrap_or_default().trim()) {
            (_, "") => String::new(),
            (Role::Text, text) => format!("\"{}\" ", literal::value(text)),
            (Role::Number, text) => literal::value(text) + " ",
            (_, text) => text.replace(char::is_whitespace, "·") + " ",
        };
        self.tokens += &token;
        self.nodes.push(Data {
            role,
            field,
            parent,
            end: self.nodes.len() + 1,
            span: start..self.tokens.len(),
            line,
            has_variable: role == Role::Name && !is_one_of(token.trim_end(), CONVERSIONS),
            in_function: !self.nodes.is_empty() && self.at(parent).holds_statements(),
            name: None,
            function: None,
            owner: None,
        });
    }

    /// Passes extents up the tree, then names down it.
    fn link(&mut self) {
        for index in (1..self.nodes.len()).rev() {
            let (before, after) = self.nodes.split_at_mut(index);
            let child = &after[0];
            let parent = &mut before[child.parent];
            parent.end = parent.end.max(child.end);
            parent.span.end = parent.span.end.max(child.span.end);
            parent.has_variable |= child.has_variable;
        }
        for index in 1..self.nodes.len() {
            let node = self.at(index);
            let name = node.find_name();
            let target = node.parts().next();
            if let (Role::Binding, Some(target)) = (node.role(), target) {
                let value = node.children().last().map(|value| value.index);
                let known = self.values.entry(target.key().to_owned());
                known.and_modify(|value| *value = None).or_insert(value);
            }
            let (before, after) = self.nodes.split_at_mut(index);
            let data = &mut after[0];
            let parent = &before[data.parent];
            let named = parent.name.map(|_| data.parent);
            data.name = name;
            data.owner = named.or(parent.owner);
            data.function = (named.filter(|_| parent.role == Role::Function)).or(parent.function);
        }
    }

    fn at(&self, index: usize) -> Node<'_> {
        Node { code: self, index }
    }

    pub fn root(&self) -> Node<'_> {
        self.at(0)
    }

    /// Every node, in the order of the text.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.nodes.len()).map(|index| self.at(index))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = Node<'_>> {
        self.nodes().filter(move |node| node.role() == role)
    }

    /// The first leaf of each match of a [`token_pattern`].
    pub fn matches<'a>(&'a self, pattern: &'a Regex) -> impl Iterator<Item = Node<'a>> {
        pattern.find_iter(&self.tokens).map(|found| {
            let is_before = |data: &Data| data.span.start <= found.start() + 1;
            self.at(self.nodes.partition_point(is_before) - 1)
        })
    }

    pub fn is_javascript(&self) -> bool {
        use Language::{JavaScript, Tsx, TypeScript};
        matches!(self.language, JavaScript | TypeScript | Tsx)
    }
}

fn is_punctuation(text: &str) -> bool {
    text.chars().all(|c| "()[]{},;:.!\"'`\n".contains(c))
}

/// Compiles a pattern that matches whole tokens, in which `~` is the space between two.
pub fn token_pattern(pattern: &str) -> Regex {
    let pattern = pattern.replace('~', r"\x20").replace(r"\w", "[[:word:]]");
    Regex::new(&format!(r"(?x)\x20(?:{pattern})\x20")).expect("the patterns are fixed")
}

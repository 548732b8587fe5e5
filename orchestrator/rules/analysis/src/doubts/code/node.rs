//! One node of a [`Code`], and what the rules ask of it.

use super::{Code, Data, Field};
use crate::doubts::literal;
use crate::doubts::roles::Role;

/// A rule that looks below a node stops after this many, so that nesting cannot make it quadratic.
const MAX_DESCENDANTS: usize = 300;
/// Nodes are told apart by this much of their text.
const MAX_KEY_BYTES: usize = 400;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub code: &'a Code,
    pub index: usize,
}

impl<'a> Node<'a> {
    fn data(self) -> &'a Data {
        &self.code.nodes[self.index]
    }

    pub fn role(self) -> Role {
        self.data().role
    }

    /// Counted from zero.
    pub fn line(self) -> usize {
        self.data().line
    }

    /// The node's tokens.
    pub fn text(self) -> &'a str {
        self.code.tokens[self.data().span.clone()].trim_end()
    }

    /// The start of the text, short enough to hash or search at every node.
    pub fn key(self) -> &'a str {
        let text = self.text();
        &text[..text.floor_char_boundary(MAX_KEY_BYTES)]
    }

    /// The tokens around the node's start.
    pub fn surroundings(self) -> &'a str {
        let tokens = &self.code.tokens;
        let start = self.data().span.start;
        let from = tokens.floor_char_boundary(start.saturating_sub(MAX_KEY_BYTES / 2));
        &tokens[from..tokens.floor_char_boundary(start + MAX_KEY_BYTES / 2)]
    }

    pub fn has_variable(self) -> bool {
        self.data().has_variable
    }

    pub fn in_function(self) -> bool {
        self.data().in_function
    }

    pub(super) fn holds_statements(self) -> bool {
        self.in_function() || self.role() == Role::Function
    }

    /// The root is its own parent.
    pub fn parent(self) -> Node<'a> {
        self.code.at(self.data().parent)
    }

    /// The node and its nearest ancestors.
    pub fn ancestors(self) -> impl Iterator<Item = Node<'a>> {
        let parent = |node: &Node<'a>| (node.index > 0).then(|| node.parent());
        std::iter::successors(Some(self), parent).take(12)
    }

    /// The statement that holds the node.
    pub fn statement(self) -> Node<'a> {
        let is_statement = |node: &Node| node.parent().role() == Role::Block;
        self.ancestors().find(is_statement).unwrap_or(self)
    }

    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        let within = move |index| (index < self.data().end).then(|| self.code.at(index));
        std::iter::successors(within(self.index + 1), move |node| within(node.data().end))
    }

    /// The children that are not keywords or operators.
    pub fn parts(self) -> impl Iterator<Item = Node<'a>> {
        // Stops in a long run of them, which only hostile text has, and each search would pass.
        let mut run = 0;
        let children = self.children().take_while(move |node| {
            run = if node.role() == Role::Token {
                run + 1
            } else {
                0
            };
            run < MAX_DESCENDANTS
        });
        children.filter(|node| node.role() != Role::Token)
    }

    /// The node and the first few hundred below it.
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        let indices = (self.index..self.data().end).take(MAX_DESCENDANTS);
        indices.map(move |index| self.code.at(index))
    }

    pub fn is_last_child(self) -> bool {
        self.data().end == self.parent().data().end
    }

    pub fn is_body(self) -> bool {
        self.data().field == Field::Body
    }

    /// The body of a function or a handler.
    pub fn body(self) -> Option<Node<'a>> {
        let block = || self.children().find(|node| node.role() == Role::Block);
        self.children().find(|node| node.is_body()).or_else(block)
    }

    /// For a list of arguments, the last name of what is called.
    pub fn callee(self) -> Option<&'a str> {
        let before = self.code.at(self.index.checked_sub(1)?);
        (self.role() == Role::Arguments && before.role() == Role::Name).then(|| before.key())
    }

    pub(super) fn find_name(self) -> Option<usize> {
        let named = |node: &Node<'a>| node.children().find(|c| c.data().field == Field::Name);
        let holder = match self.role() {
            Role::Binding => match self.parts().next()? {
                target if target.role() == Role::Subscript => target.parts().next()?,
                target => target,
            },
            // In C, the name lies under several declarators.
            Role::Function | Role::Class => {
                match std::iter::successors(named(&self), named).take(5).last() {
                    Some(name) => name,
                    None if matches!(self.parent().role(), Role::Binding | Role::Entry) => {
                        let target = self.parent().parts().next();
                        target.filter(|target| target.index != self.index)?
                    }
                    None => return None,
                }
            }
            _ => return None,
        };
        Some(holder.data().end - 1)
    }

    /// The name of a function, class or binding, or else nothing.
    pub fn name(self) -> &'a str {
        let name = self.data().name.map(|index| self.code.at(index).key());
        name.unwrap_or_default().trim_matches('"')
    }

    /// The name of the function around the node, or else nothing.
    pub fn scope(self) -> &'a str {
        let function = self.data().function.map(|index| self.code.at(index));
        function.map_or("", Node::name)
    }

    /// The name of the function, class or binding around the node, or else nothing.
    pub fn owner(self) -> &'a str {
        let owner = self.data().owner.map(|index| self.code.at(index));
        owner.map_or("", Node::name)
    }

    pub fn literal(self) -> Option<&'a str> {
        matches!(self.role(), Role::Text | Role::Number).then(|| self.key().trim_matches('"'))
    }

    /// The literals of a constant expression, or of the constant that the node names.
    pub fn constants(self) -> Vec<String> {
        let value = self.code.values.get(self.key()).copied().flatten();
        let node = value.map_or(self, |index| self.code.at(index));
        if node.has_variable() {
            return Vec::new();
        }
        if let Some(number) = node.arithmetic() {
            return vec![number.abs().to_string()];
        }
        let literals = node.descendants().filter_map(Node::literal);
        literals.map(str::to_owned).collect()
    }

    /// The result of one operation on two numbers.
    fn arithmetic(self) -> Option<f64> {
        let tokens: Vec<_> = self.key().splitn(4, ' ').collect();
        let (Role::Binary, [left, operator, right]) = (self.role(), &tokens[..]) else {
            return None;
        };
        let left = literal::number(left)?;
        let right = literal::number(right)?;
        match *operator {
            "+" => Some(left + right),
            "-" => Some(left - right),
            "*" => Some(left * right),
            _ => None,
        }
    }
}
